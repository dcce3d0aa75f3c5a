"""Flows of ten steps, on servers that each start one in their own way."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import ClassVar

from .client import Request, send
from .load import COMPLETED, Load
from .model import DBOS, OURS, RESTATE, Sample, Sampler, Trial

STEPS = 10
ANSWER = f"The total is {sum(range(1, STEPS + 1))}."

LOADS = {
    OURS: Load(send("go", metadata={"skillId": "steps"}), (COMPLETED, ANSWER)),
    DBOS: Load(Request("go", path="/steps"), (ANSWER,)),
    RESTATE: Load(Request("", headers={}, path="/Flow/steps"), (ANSWER,)),
}


class Steps:
    """Each caller waits for its flow to end. CPU is for a step, and p99 for a flow."""

    unit: ClassVar[str] = "steps/s"
    more_is_better: ClassVar[bool] = True
    repeatable: ClassVar[bool] = True

    @contextmanager
    def prepare(self, trial: Trial) -> Iterator[Sampler]:
        with LOADS[trial.server].prepare(trial) as flows:
            yield lambda: _by_step(flows())


def _by_step(flows: Sample) -> Sample:
    cpu_us = flows.cpu_us and flows.cpu_us / STEPS
    return replace(flows, value=flows.value * STEPS, cpu_us=cpu_us)
