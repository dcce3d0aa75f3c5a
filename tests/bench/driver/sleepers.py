"""Many sleeping flows in our SQLite file, and many of them falling due at once."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from statistics import median, quantiles
from typing import ClassVar

from . import client, servers, system
from .load import COMPLETED, Fill
from .model import BenchError, Sample, Sampler, Trial
from .processes import Running

WAKE_SECONDS = 120
CALM_SENDS = 500
# The copies share the time that begins the original's id, so start-up reads their keys.
COPY_ID = "substr(:id, 1, 24) || printf('%012x', n)"


@dataclass(frozen=True)
class Sleepers(Fill):
    """Only the first flow is sent; its rows are copied, which takes far less time.

    `due` of them, spread evenly, have a timer that has already ended.
    """

    due: int = 0

    def into(self, server: Running, trial: Trial) -> Sample:
        start = time.perf_counter()
        task = client.call(server.ports[0], self.request)["task"]["id"]
        with closing(sqlite3.connect(server.store)) as database:
            _wait_for_row(database, "SELECT 1 FROM a2a_tasks WHERE wake_at > 0")
            # It would wake the copies that are due while they are being made.
            system.kill(server.pids[0])
            self._copy(database, task)
        return Sample(self.tasks / (time.perf_counter() - start))

    def _copy(self, database: sqlite3.Connection, task: str) -> None:
        until, now = database.execute(
            "SELECT wake_at, created FROM a2a_tasks"
        ).fetchone()
        values = {"id": task, "until": until, "now": now}
        values |= {"tasks": self.tasks, "due": self.due}
        timer = "iif((n + 1) * :due % :tasks < :due, :now, :until)"
        tasks = {
            "id": COPY_ID,
            "context_id": COPY_ID,
            "tape": f"'a2a_' || {COPY_ID}",
            "retry_key": "lower(hex(randomblob(16)))",
            "wake_at": timer,
            "due_at": timer,
        }
        entries = {"task_id": COPY_ID, "body": f"replace(body, :until, {timer})"}
        database.execute("PRAGMA journal_mode = OFF")
        with database:
            _copy_rows(database, "a2a_tasks", tasks, values)
            _copy_rows(database, "a2a_entries", entries, values)
        database.execute("PRAGMA journal_mode = WAL")


def _copy_rows(
    database: sqlite3.Connection,
    table: str,
    changed: dict[str, str],
    values: dict[str, object],
) -> None:
    names = [row[1] for row in database.execute(f"PRAGMA table_info({table})")]
    columns = ", ".join(changed.get(name, name) for name in names)
    database.execute(f"CREATE TEMP TABLE original AS SELECT * FROM {table}")
    database.execute(
        f"""WITH RECURSIVE numbers(n) AS (
                SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n + 1 < :tasks)
            INSERT INTO {table} SELECT {columns} FROM numbers CROSS JOIN original""",
        values,
    )
    database.execute("DROP TABLE original")


def _wait_for_row(database: sqlite3.Connection, query: str) -> None:
    deadline = time.monotonic() + WAKE_SECONDS
    while not database.execute(query).fetchall():
        if time.monotonic() > deadline:
            raise BenchError(f"no row came for: {query}")
        time.sleep(0.01)


@dataclass(frozen=True)
class WakeUp:
    """The rate at which due flows wake and end, while one caller sends without pause.

    The latency is that caller's, and the memory is the most that the server held.
    """

    unit: ClassVar[str] = "flows/s"
    more_is_better: ClassVar[bool] = True
    repeatable: ClassVar[bool] = False

    sleepers: Sleepers
    request: client.Request

    @contextmanager
    def prepare(self, trial: Trial) -> Iterator[Sampler]:
        def sample() -> Sample:
            with (
                servers.start_on(trial, *place) as server,
                closing(sqlite3.connect(server.store)) as database,
                system.confined(trial.client_cores),
            ):
                return self._measure(server, database)

        with servers.fresh_store(trial) as place:
            with servers.start_on(trial, *place) as filling:
                self.sleepers.into(filling, trial)
            yield sample

    def _measure(self, server: Running, database: sqlite3.Connection) -> Sample:
        start = time.perf_counter()
        millis: list[float] = []
        while _has_due_flows(database):
            if time.perf_counter() - start > WAKE_SECONDS:
                raise BenchError(f"flows were still due after {WAKE_SECONDS} s")
            millis += [self._time_send(server) for _ in range(10)]
        seconds = time.perf_counter() - start
        calm = [self._time_send(server) for _ in range(CALM_SENDS)]

        ended = "SELECT count(*) FROM a2a_tasks WHERE skill <> 'run' AND state = ?"
        (woken,) = database.execute(ended, ["completed"]).fetchone()
        if woken != self.sleepers.due:
            raise BenchError(f"{woken:,} flows ended, of {self.sleepers.due:,} due")
        return Sample(
            woken / seconds,
            p99_ms=quantiles(millis, n=100, method="inclusive")[-1],
            rss_mib=system.peak_rss_mib(server.pids[0]),
            note=f"{len(millis):,} sends: median {median(millis):.1f} ms, "
            f"slowest {max(millis):.0f} ms; afterwards median {median(calm):.1f} ms",
        )

    def _time_send(self, server: Running) -> float:
        start = time.perf_counter()
        task = client.call(server.ports[0], self.request)["task"]
        if task["status"]["state"] != COMPLETED:
            raise BenchError(f"wrong reply: {str(task)[:300]}")
        return (time.perf_counter() - start) * 1e3


def _has_due_flows(database: sqlite3.Connection) -> bool:
    query = """SELECT 1 FROM a2a_tasks WHERE agent = 'echo' AND due_at <= ?
        UNION ALL SELECT 1 FROM a2a_tasks WHERE agent = 'echo' AND running = 1 LIMIT 1"""
    return bool(database.execute(query, [time.time_ns() // 1000]).fetchall())
