"""Model turns, with the stand-in for a model on the core of the load."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import ClassVar

from . import builds, client, processes, system
from .load import COMPLETED, Load
from .model import OURS, RIG, Sample, Sampler, Trial

TOKENS = 100
QUESTION = "Which rooms are free this week?"
# An event may hold one token or many, so each is looked for by itself.
ANSWER = tuple(f"{index} " for index in range(TOKENS))

LOADS = {
    OURS: Load(client.send(QUESTION, "SendStreamingMessage"), (*ANSWER, COMPLETED)),
    RIG: Load(client.Request(QUESTION, path="/turn"), (*ANSWER, "[DONE]")),
}


class ModelTurns:
    """A question, three tool calls, and an answer that is streamed to the caller."""

    unit: ClassVar[str] = "turns/s"
    more_is_better: ClassVar[bool] = True
    repeatable: ClassVar[bool] = True

    @contextmanager
    def prepare(self, trial: Trial) -> Iterator[Sampler]:
        def sample() -> Sample:
            before = system.cpu_seconds(model)
            turns = measure()
            busy = (system.cpu_seconds(model) - before) / trial.settings.seconds
            notes = (f"the stand-in took {busy:.0%} of a core", turns.note)
            return replace(turns, note="; ".join(filter(None, notes)))

        port = system.free_port()
        address = f"{system.HOST}:{port}"
        program = builds.command("stand-in", trial.settings)
        command = [*system.taskset(trial.client_cores), *program]
        job = replace(trial.job, env={"BENCH_MODEL_URL": f"http://{address}/v1"})
        with (
            processes.start(
                command, trial.settings.target, {"A2A_ADDR": address}, port
            ) as model,
            LOADS[trial.server].prepare(replace(trial, job=job)) as measure,
        ):
            yield sample
