"""Checks an agent with Google ADK's RemoteA2aAgent: adk_client.py URL [BINDING]."""

import argparse
import asyncio
import sys
import warnings
from uuid import uuid4

import httpx
from a2a.client import ClientConfig, ClientFactory
from google.adk.agents.remote_a2a_agent import RemoteA2aAgent
from google.adk.events import Event
from google.adk.runners import InMemoryRunner
from google.genai.types import Content, FunctionResponse, Part

from harness import auth_headers, expect, run_checks

USER = "user"


class Chat:
    """One ADK session with the remote agent."""

    def __init__(self, runner: InMemoryRunner) -> None:
        self.runner = runner
        self.ids = {"user_id": USER, "session_id": str(uuid4())}
        self.seen = 0

    async def say(self, part: Part) -> list[Event]:
        """Runs one turn and returns the agent's events that the session saved."""
        sessions, app_name = self.runner.session_service, self.runner.app_name
        if self.seen == 0:
            await sessions.create_session(app_name=app_name, **self.ids)
        message = Content(role="user", parts=[part])
        async for event in self.runner.run_async(new_message=message, **self.ids):
            # ADK reports a failed call as an event instead of raising.
            expect(event.error_message, None)
        session = await sessions.get_session(app_name=app_name, **self.ids)
        saved, self.seen = session.events[self.seen :], len(session.events)
        return [event for event in saved if event.author != USER]


def answers(events: list[Event]) -> list[str]:
    parts = [part for e in events if e.content for part in e.content.parts or []]
    return [part.text for part in parts if part.text and not part.thought]


async def streamed_answer(runner: InMemoryRunner) -> None:
    expect(answers(await Chat(runner).say(Part(text="stream"))), ["one two three"])


async def conversation(runner: InMemoryRunner) -> None:
    chat = Chat(runner)
    for text in ("alpha", "beta"):
        expect(answers(await chat.say(Part(text=text))), [text])
    expect(answers(await chat.say(Part(text="recall"))), ["alpha|beta"])


async def question(runner: InMemoryRunner) -> None:
    # ADK shows the question as a function call, and the response resumes the task.
    chat = Chat(runner)
    asked = await chat.say(Part(text="ask"))
    [call] = [call for event in asked for call in event.get_function_calls()]
    expect(call.args, {"input_required": "Which city?"})
    response = FunctionResponse(id=call.id, name=call.name, response={"result": "Oslo"})
    done = await chat.say(Part(function_response=response))
    expect(answers(done), ["Weather in Oslo"])


async def main(url: str, binding: str) -> bool:
    async with httpx.AsyncClient(headers=auth_headers()) as http:
        config = ClientConfig(httpx_client=http, supported_protocol_bindings=[binding])
        agent = RemoteA2aAgent(
            name="remote",
            agent_card=f"{url.rstrip('/')}/.well-known/agent-card.json",
            httpx_client=http,
            a2a_client_factory=ClientFactory(config),
        )
        return await run_checks(
            InMemoryRunner(agent=agent), [streamed_answer, conversation, question]
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url")
    parser.add_argument(
        "binding", nargs="?", choices=["JSONRPC", "HTTP+JSON"], default="JSONRPC"
    )
    args = parser.parse_args()
    warnings.filterwarnings("ignore", message=r"\[EXPERIMENTAL\]")
    sys.exit(0 if asyncio.run(main(args.url, args.binding)) else 1)
