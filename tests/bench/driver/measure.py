"""Measures one job: interleaved repeats, reduced to medians."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from http.client import HTTPException
from statistics import median

from .model import BenchError, Delays, Job, Outcome, Sample, Sampler, Settings, Trial
from .system import say

# The last two are what a reply of the wrong shape raises.
FAILURES = (BenchError, OSError, HTTPException, LookupError, ValueError)


def measure(job: Job, servers: Sequence[str], settings: Settings) -> Outcome:
    """All servers stay up and take turns, so that drift hits them alike."""
    samplers: dict[str, Sampler] = {}
    samples: dict[str, list[Sample]] = {server: [] for server in servers}
    failures: dict[str, str] = {}

    @contextmanager
    def noting_failure(server: str) -> Iterator[None]:
        try:
            yield
        except FAILURES as error:
            reason = str(error) if isinstance(error, BenchError) else repr(error)
            say(f"{job.name}: {server} failed: {reason}")
            failures[server] = reason
            del samples[server]

    with ExitStack() as stack:
        for server in servers:
            with noting_failure(server):
                prepared = job.work.prepare(Trial(settings, job, server))
                samplers[server] = stack.enter_context(prepared)
        for _ in range(settings.repeats if job.work.repeatable else 1):
            for server in list(samples):
                with noting_failure(server):
                    samples[server].append(samplers[server]())
    medians = {server: _medians(taken) for server, taken in samples.items()}
    return Outcome(job, medians, failures)


def _medians(samples: Sequence[Sample]) -> Sample:
    middle = sorted(samples, key=lambda sample: sample.value)[len(samples) // 2]
    return Sample(
        value=median(sample.value for sample in samples),
        cpu_us=_median(sample.cpu_us for sample in samples),
        p99_ms=_median(sample.p99_ms for sample in samples),
        rss_mib=_median(sample.rss_mib for sample in samples),
        note=middle.note,
        longest_delays=_longest(sample.longest_delays for sample in samples),
    )


def _longest(delays: Iterable[Delays | None]) -> Delays | None:
    """Of all repeats, since a median would hide the delay that broke a bound."""
    known = [delay for delay in delays if delay]
    if not known:
        return None
    first_ms = max(delay.first_ms for delay in known)
    return Delays(first_ms, max(delay.later_ms for delay in known))


def _median(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return median(known) if known else None
