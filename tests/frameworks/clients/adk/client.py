"""Saves a streamed answer as Google ADK keeps it: client.py URL MESSAGE FILE."""

import asyncio
import sys
from pathlib import Path

from google.adk.agents.remote_a2a_agent import RemoteA2aAgent
from google.adk.runners import InMemoryRunner
from google.genai.types import Content, Part


async def main(url: str, message: str, file: str) -> None:
    runner = InMemoryRunner(agent=RemoteA2aAgent(name="remote", agent_card=url))
    ids = {"user_id": "user", "session_id": "session"}
    await runner.session_service.create_session(app_name=runner.app_name, **ids)
    content = Content(role="user", parts=[Part(text=message)])
    events = [event async for event in runner.run_async(new_message=content, **ids)]
    assert any(event.partial for event in events), "the answer was not streamed"
    answer = ""
    for event in events:
        if event.content and not event.partial:
            parts = [part for part in event.content.parts if not part.thought]
            answer += "".join(part.text or "" for part in parts)
    Path(file).write_text(answer)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
