"""Work on a Rust package itself: how many crates it takes, and how long they build.

Peers are compared by turning the package's default features off, and `features` on.
"""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from tempfile import TemporaryDirectory
from typing import ClassVar

from .model import ROOT, Sample, Sampler, Trial
from .system import run

MANIFEST = """
package = { name = "many-skills", edition = "2024" }
dependencies = { a2a-runtime = { path = %s, default-features = false } }
profile.dev.incremental = false
[workspace]
"""
PROGRAM = """
use a2a_runtime::prelude::*;
struct Many;
#[a2a_agent] impl Many { %s }
fn main() { println!("{}", Many.card().skills.len()); }
"""
METHOD = """
/// A skill.
#[skill] async fn skill%d(&self, city: &str, days: Option<u8>) -> Result<Json<usize>> {
    Ok(Json(city.len() + usize::from(days.unwrap_or(3))))
}
"""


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


@dataclass(frozen=True)
class ManySkills:
    """A debug build of only a crate whose agent has this many typed skills."""

    unit: ClassVar[str] = "s"
    more_is_better: ClassVar[bool] = False
    repeatable: ClassVar[bool] = True

    skills: int

    @contextmanager
    def prepare(self, trial: Trial) -> Iterator[Sampler]:
        folder = trial.settings.target / "many-skills"
        (folder / "src").mkdir(parents=True, exist_ok=True)
        runtime = json.dumps(str(ROOT.parent.parent / "a2a-runtime"))
        (folder / "Cargo.toml").write_text(MANIFEST % runtime)
        methods = "".join(METHOD % index for index in range(self.skills))

        def sample() -> Sample:
            (folder / "src" / "main.rs").write_text(PROGRAM % methods)
            start = time.perf_counter()
            run("cargo", "build", "--target-dir", trial.settings.target, cwd=folder)
            return Sample(time.perf_counter() - start)

        sample()
        yield sample


def _package(trial: Trial, features: str) -> list[str]:
    return ["-p", trial.server, "--no-default-features", f"--features={features}"]
