"""Benchmarks a2a-runtime beside its peers, and prints the tables of docs/performance.md.

With no arguments it runs the group `main`, and also draws that page's chart.
Needs Linux with two cores, cargo, wrk and taskset; some jobs need npm or PostgreSQL.
"""

import argparse
import os
import resource
import signal
import sys
import time
from pathlib import Path

from driver import builds, chart, table, width
from driver.jobs import GROUPS, JOBS
from driver.measure import measure
from driver.model import ROOT, Settings
from driver.system import say

CHART = ROOT.parent.parent / "docs" / "performance.svg"


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse_arguments() -> argparse.Namespace:
    lines = []
    for group, jobs in GROUPS.items():
        lines.append(f"{group}:")
        lines += [f"  {job.name:17}{job.title}" for job in jobs]
    lines.append(f"{width.NAME}: each feature at two sizes")
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="\n".join(lines),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("jobs", nargs="*", metavar="job", help="jobs or groups; see below")
    add("--seconds", type=positive, default=2, help="length of a repeat (%(default)s)")
    add("--repeats", type=positive, default=5, help="repeats of a job (%(default)s)")
    add(
        "--servers",
        type=lambda text: text.split(","),
        default=",".join(builds.LABELS),
        help="which to compare (%(default)s)",
    )
    add("--case", default="", metavar="WORD", help="only the width's cases with this")
    add("--python", type=Path, metavar="PATH", help="an interpreter that has a2a-sdk")
    arguments = parser.parse_args()
    known = {*GROUPS, *(job.name for job in JOBS), width.NAME}
    if unknown := set(arguments.jobs) - known:
        parser.error(f"no such job: {', '.join(sorted(unknown))}")
    if unknown := set(arguments.servers) - set(builds.LABELS):
        parser.error(f"no such server: {', '.join(sorted(unknown))}")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    settings = Settings(
        seconds=arguments.seconds,
        repeats=arguments.repeats,
        python=arguments.python and arguments.python.absolute(),
        target=Path(os.environ.get("CARGO_TARGET_DIR") or ROOT / "target").absolute(),
    )
    settings.target.mkdir(parents=True, exist_ok=True)
    if len(settings.cores) < 2:
        say("only one core: servers will share it with their load")
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    # Unwind on SIGTERM as on Ctrl-C, so that no server or database is left behind.
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    names = set(arguments.jobs or ["main"])
    for group in names & GROUPS.keys():
        names |= {job.name for job in GROUPS[group]}

    outcomes = []
    for job in JOBS:
        servers = [server for server in job.servers if server in arguments.servers]
        if job.name in names and servers:
            start = time.monotonic()
            outcomes.append(measure(job, servers, settings))
            say(f"{job.name} took {time.monotonic() - start:.0f} s")

    if outcomes:
        print(f"{table.summary(outcomes)}\n\n{table.details(outcomes)}\n")
    if width.NAME in names:
        print(width.table(settings, arguments.case))
    if any(outcome.failures for outcome in outcomes):
        return 1
    if len(sys.argv) == 1:
        CHART.write_text(chart.render(outcomes), encoding="utf-8")
    return 0


if __name__ == "__main__":
    sys.exit(main())
