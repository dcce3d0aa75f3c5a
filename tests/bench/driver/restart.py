"""Work on a store that is already large: the time and memory of a restart."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import ClassVar

from . import servers
from .load import Fill
from .model import Sample, Sampler, Trial


@dataclass(frozen=True)
class Restart:
    """From starting a process until it serves its card, after `kill -9`."""

    unit: ClassVar[str] = "ms"
    more_is_better: ClassVar[bool] = False
    repeatable: ClassVar[bool] = True

    fill: Fill

    @contextmanager
    def prepare(self, trial: Trial) -> Iterator[Sampler]:
        def sample() -> Sample:
            start = time.perf_counter()
            with servers.start_on(trial, *place) as server:
                millis = (time.perf_counter() - start) * 1e3
                return Sample(millis, rss_mib=server.rss_mib())

        with servers.fresh_store(trial) as place:
            with servers.start_on(trial, *place) as filling:
                self.fill.into(filling, trial)
            yield sample
