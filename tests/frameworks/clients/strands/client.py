"""Saves a streamed answer as Strands reads it: client.py URL MESSAGE FILE."""

import asyncio
import sys
from pathlib import Path

from strands.agent.a2a_agent import A2AAgent


async def main(url: str, message: str, file: str) -> None:
    events = [event async for event in A2AAgent(url).stream_async(message)]
    assert len(events) > 2, "the answer was not streamed"
    Path(file).write_text(str(events[-1]["result"]))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
