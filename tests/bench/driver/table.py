"""The results as a Markdown table."""

from collections.abc import Iterator, Sequence

from .builds import LABELS
from .model import OURS, Outcome

HEADER = """\
| Job | Server | Result | CPU each, µs | p99, ms | RSS, MiB | Against best peer | Note |
|---|---|--:|--:|--:|--:|---|---|"""


def figure(value: float | None) -> str:
    """Three significant digits, or all the digits before the point."""
    if value is None:
        return ""
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def render(outcomes: Sequence[Outcome]) -> str:
    lines = [HEADER]
    for outcome in outcomes:
        for index, cells in enumerate(_rows(outcome)):
            title = "" if index else outcome.job.title
            lines.append(f"| {' | '.join([title, *cells])} |")
    return "\n".join(lines)


def _rows(outcome: Outcome) -> Iterator[list[str]]:
    lead = outcome.lead()
    for server, sample in outcome.medians.items():
        ratio = ""
        if lead and server == OURS:
            ratio = f"**{figure(lead[0])}x** {LABELS[lead[1]]}"
        yield [
            LABELS[server],
            f"{figure(sample.value)} {outcome.job.work.unit}",
            *map(figure, (sample.cpu_us, sample.p99_ms, sample.rss_mib)),
            ratio,
            sample.note,
        ]
    for server, reason in outcome.failures.items():
        note = " ".join(reason.replace("|", "/").split())[:120]
        yield [LABELS[server], "failed", "", "", "", "", note]
