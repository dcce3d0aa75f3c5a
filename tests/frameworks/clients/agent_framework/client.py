"""Saves a streamed answer as Agent Framework reads it: client.py URL MESSAGE FILE."""

import asyncio
import sys
from pathlib import Path

from agent_framework.a2a import A2AAgent


async def main(url: str, message: str, file: str) -> None:
    async with A2AAgent(url=url) as agent:
        stream = agent.run(message, stream=True)
        shown = "".join([update.text async for update in stream])
        final = await stream.get_final_response()
    assert final.text == shown, (final.text, shown)
    Path(file).write_text(shown)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
