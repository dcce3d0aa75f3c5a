"""A quicker way to one very large context in a2a-protocol-server's SQLite file.

Each send there takes time in proportion to the tasks already in its context, so
sending 100,000 would take about an hour. Only the first is sent; its row is copied.
"""

import sqlite3
import time
import uuid
from contextlib import closing

from . import client
from .load import Fill
from .model import Sample, Trial
from .processes import Running


class OneContext(Fill):
    """A fill whose request names a context."""

    def into(self, server: Running, trial: Trial) -> Sample:
        if (trial.server, trial.job.store) != ("protocol", "sqlite"):
            return super().into(server, trial)
        start = time.perf_counter()
        task_id = client.call(server.ports[0], self.request)["task"]["id"]
        _copy_task(server.store, task_id, self.tasks - 1)
        return Sample(self.tasks / (time.perf_counter() - start))


def _copy_task(path: str, task_id: str, copies: int) -> None:
    """Give each copy its own id, and a time a millisecond before the last one's."""
    changed = {
        "id": ":new",
        "data": "replace(data, :old, :new)",
        "updated_at": "strftime('%Y-%m-%d %H:%M:%f', updated_at, :shift)",
    }
    rows = (
        {"old": task_id, "new": str(uuid.uuid4()), "shift": f"{-age / 1000} seconds"}
        for age in range(copies, 0, -1)
    )
    with closing(sqlite3.connect(path)) as database:
        columns = [row[1] for row in database.execute("PRAGMA table_info(tasks)")]
        values = ", ".join(changed.get(column, column) for column in columns)
        with database:
            database.executemany(
                f"INSERT INTO tasks SELECT {values} FROM tasks WHERE id = :old", rows
            )
        database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
