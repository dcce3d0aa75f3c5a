"""Runs named checks and reports them. Shared by every Python client script."""

import asyncio
import os
import sys
import traceback
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

CHECK_TIMEOUT_SECONDS = 30

Subject = TypeVar("Subject")


def auth_headers() -> dict[str, str]:
    token = os.environ.get("A2A_BEARER_TOKEN")
    return {"Authorization": f"Bearer {token}"} if token else {}


def expect(actual: object, expected: object) -> None:
    if actual != expected:
        raise AssertionError(f"expected {expected!r}, got {actual!r}")


async def run_checks(
    subject: Subject, checks: Iterable[Callable[[Subject], Awaitable[None]]]
) -> bool:
    """Runs the checks concurrently and tells whether all of them passed.

    `A2A_INTEROP_SKIP` holds comma-separated names of checks to leave out.
    """
    skipped = os.environ.get("A2A_INTEROP_SKIP", "").split(",")

    async def run(check: Callable[[Subject], Awaitable[None]]) -> bool:
        name = check.__name__
        if name in skipped:
            print(f"skip {name}")
            return True
        try:
            await asyncio.wait_for(check(subject), CHECK_TIMEOUT_SECONDS)
        except Exception:  # noqa: BLE001 - one failure must not hide the others
            print(f"FAIL {name}\n{traceback.format_exc()}", file=sys.stderr)
            return False
        print(f"ok   {name}")
        return True

    return all(await asyncio.gather(*map(run, checks)))
