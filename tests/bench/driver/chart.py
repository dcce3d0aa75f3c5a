"""The results as an SVG bar chart: a panel for each job that compares servers."""

from collections.abc import Iterator, Sequence
from html import escape

from .builds import LABELS
from .model import FLOOR, OURS, Outcome
from .table import figure

MARGIN, GAP = 28, 32
PANEL_WIDTH, LABEL_WIDTH, BAR_WIDTH = 500, 138, 296
HEADING_HEIGHT, ROW_HEIGHT, BAR_HEIGHT = 44, 22, 14

STYLE = """
text { font: 12px system-ui, "Segoe UI", Helvetica, Arial, sans-serif; fill: #424a53 }
.page { fill: #fff; stroke: #d8dee4 }
.title { font-size: 14px; font-weight: 600; fill: #1f2328 }
.unit { font-size: 11px; fill: #6e7781 }
text.ours { font-weight: 600; fill: #0b62d6 }
rect.ours { fill: #1f7aec }
rect.peer { fill: #9aa5b1 }
rect.floor { fill: #dde2e8 }
"""


def render(outcomes: Sequence[Outcome]) -> str:
    panels = [outcome for outcome in outcomes if len(outcome.medians) > 1]
    columns = 2 if len(panels) > 1 else 1
    width = 2 * MARGIN + columns * (PANEL_WIDTH + GAP) - GAP
    shapes: list[str] = []
    top = MARGIN
    for first in range(0, len(panels), columns):
        row = panels[first : first + columns]
        for column, outcome in enumerate(row):
            left = MARGIN + column * (PANEL_WIDTH + GAP)
            shapes += [f'<g transform="translate({left} {top})">', *_panel(outcome)]
            shapes.append("</g>")
        bars = max(len(outcome.medians) for outcome in row)
        top += HEADING_HEIGHT + bars * ROW_HEIGHT + MARGIN
    size = f'width="{width}" height="{top}" viewBox="0 0 {width} {top}"'
    page = f'x="0.5" y="0.5" width="{width - 1}" height="{top - 1}" rx="8"'
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} role="img">',
        "<title>a2a-runtime beside its peers</title>",
        f"<style>{STYLE}</style>",
        f'<rect class="page" {page}/>',
        *shapes,
        "</svg>\n",
    ]
    return "\n".join(lines)


def _panel(outcome: Outcome) -> Iterator[str]:
    work = outcome.job.work
    better = "more" if work.more_is_better else "less"
    yield _text(0, 12, "title", outcome.job.title.replace("`", ""))
    yield _text(0, 30, "unit", f"{work.unit}, {better} is better")
    if lead := outcome.lead():
        ratio = f"{figure(lead[0])}x against the best peer"
        yield _text(LABEL_WIDTH + BAR_WIDTH, 30, "ours", ratio, anchor="end")
    longest = max(sample.value for sample in outcome.medians.values()) or 1
    for index, (server, sample) in enumerate(outcome.medians.items()):
        kind = server if server in (OURS, FLOOR) else "peer"
        top = HEADING_HEIGHT + index * ROW_HEIGHT
        length = max(2, round(BAR_WIDTH * sample.value / longest))
        yield _text(0, top + 11, kind, LABELS[server])
        yield (
            f'<rect class="{kind}" x="{LABEL_WIDTH}" y="{top}" '
            f'width="{length}" height="{BAR_HEIGHT}" rx="2"/>'
        )
        yield _text(LABEL_WIDTH + length + 6, top + 11, kind, figure(sample.value))


def _text(x: int, y: int, kind: str, words: str, anchor: str = "start") -> str:
    place = f'x="{x}" y="{y}" text-anchor="{anchor}"'
    return f'<text class="{kind}" {place}>{escape(words)}</text>'
