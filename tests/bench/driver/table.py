"""The results as Markdown tables, in the form that docs/performance.md has them."""

from collections.abc import Iterator, Sequence

from .builds import LABELS
from .model import OURS, Delays, Outcome

SUMMARY = """\
| Job | a2a-runtime | Best peer | Lead |
|---|--:|---|--:|"""

DETAILS = """\
| Job | Server | Result | CPU each, µs | p99, ms | RSS, MiB | Note |
|---|---|--:|--:|--:|--:|---|"""


def figure(value: float | None) -> str:
    """Three significant digits."""
    if value is None:
        return ""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if rounded >= 100 else f"{rounded:g}"


def summary(outcomes: Sequence[Outcome]) -> str:
    """Our figure in each job, beside that of the best peer."""
    lines = [SUMMARY]
    for outcome in outcomes:
        lines += map(_line, _summary_rows(outcome))
    return "\n".join(lines)


def details(outcomes: Sequence[Outcome]) -> str:
    """Every server in each job."""
    lines = [DETAILS]
    for outcome in outcomes:
        for index, cells in enumerate(_detail_rows(outcome)):
            lines.append(_line(["" if index else outcome.job.title, *cells]))
    return "\n".join(lines)


def _line(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _summary_rows(outcome: Outcome) -> Iterator[list[str]]:
    ours = outcome.medians.get(OURS)
    if not ours:
        return
    result = f"{figure(ours.value)} {outcome.job.work.unit}"
    peer_delays = ""
    if lead := outcome.lead():
        ratio, name = lead
        peer = outcome.medians[name]
        best = f"{LABELS[name]}, {figure(peer.value)}"
        yield [outcome.job.title, result, best, f"{figure(ratio)}x"]
        peer_delays = _delays(peer.longest_delays)
    else:
        yield [outcome.job.title, result, "", ""]
    if ours.longest_delays:
        title = "↳ longest delay of a first token; of a later one"
        yield [title, _delays(ours.longest_delays), peer_delays, ""]


def _delays(delays: Delays | None) -> str:
    return f"{delays.first_ms:.1f}; {delays.later_ms:.1f} ms" if delays else ""


def _detail_rows(outcome: Outcome) -> Iterator[list[str]]:
    for server, sample in outcome.medians.items():
        yield [
            LABELS[server],
            f"{figure(sample.value)} {outcome.job.work.unit}",
            *map(figure, (sample.cpu_us, sample.p99_ms, sample.rss_mib)),
            sample.note,
        ]
    for server, reason in outcome.failures.items():
        note = " ".join(reason.replace("|", "/").split())[:120]
        yield [LABELS[server], "failed", "", "", "", note]
