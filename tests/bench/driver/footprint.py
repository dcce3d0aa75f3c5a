"""Work on a Rust package itself: how many crates it takes, and how long they build.

Both turn the package's default features off, and then those in `features` on.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from tempfile import TemporaryDirectory
from typing import ClassVar

from .model import Sample, Sampler, Trial
from .system import run


@dataclass(frozen=True)
class Crates:
    """Every crate that is compiled, other than the benchmark's own."""

    unit: ClassVar[str] = "crates"
    more_is_better: ClassVar[bool] = False
    repeatable: ClassVar[bool] = False

    features: str = ""

    @contextmanager
    def prepare(self, trial: Trial) -> Iterator[Sampler]:
        note = f"{self._count(trial, 'normal')} without those of build scripts"
        yield lambda: Sample(self._count(trial, "normal,build"), note=note)

    def _count(self, trial: Trial, edges: str) -> int:
        package = _package(trial, self.features)
        tree = run("cargo", "tree", f"--edges={edges}", "--prefix=none", *package)
        crates = {tuple(line.split()[:2]) for line in tree.splitlines()}
        return sum(name not in (trial.server, "contract") for name, _version in crates)


@dataclass(frozen=True)
class ColdBuild:
    """A release build into an empty folder, on all cores, with nothing to download."""

    unit: ClassVar[str] = "s"
    more_is_better: ClassVar[bool] = False
    repeatable: ClassVar[bool] = False

    features: str = ""

    @contextmanager
    def prepare(self, trial: Trial) -> Iterator[Sampler]:
        def sample() -> Sample:
            with TemporaryDirectory(prefix="cold-", dir=trial.settings.target) as empty:
                start = time.perf_counter()
                run("cargo", "build", "--release", "--target-dir", empty, *package)
                return Sample(time.perf_counter() - start)

        package = _package(trial, self.features)
        run("cargo", "fetch")
        yield sample


def _package(trial: Trial, features: str) -> list[str]:
    return ["-p", trial.server, "--no-default-features", f"--features={features}"]
