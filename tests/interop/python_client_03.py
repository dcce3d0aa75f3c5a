"""Checks an agent with the Python SDK 0.3: python_client_03.py URL."""

import argparse
import asyncio
import sys
from collections.abc import AsyncIterator
from uuid import uuid4

import httpx
from a2a import types
from a2a.client import A2ACardResolver, ClientConfig, ClientEvent, ClientFactory
from a2a.client.errors import A2AClientJSONRPCError
from pydantic import BaseModel

from checks import COMMON_CHECKS, Event, collect
from harness import auth_headers, expect, run_checks

ERROR_NAMES = {-32001: "TaskNotFoundError", -32002: "TaskNotCancelableError"}


def decode(reply: ClientEvent | BaseModel) -> Event:
    if isinstance(reply, tuple):
        task, update = reply
        reply = update or task
    body = reply.model_dump(mode="json", by_alias=True, exclude_none=True)
    return Event(body["kind"], body)


def message(text: str, **ids: str | None) -> types.Message:
    parts = [types.Part(root=types.TextPart(text=text))]
    return types.Message(
        message_id=str(uuid4()), role=types.Role.user, parts=parts, **ids
    )


class SdkAgent:
    speaks_03 = True

    def __init__(self, http: httpx.AsyncClient, card: types.AgentCard) -> None:
        self.card = card
        self.blocking, self.streaming = (
            ClientFactory(ClientConfig(httpx_client=http, streaming=on)).create(card)
            for on in (False, True)
        )

    async def send(self, text: str, **ids: str | None) -> Event:
        replies = self.blocking.send_message(message(text, **ids))
        [reply] = [decode(reply) async for reply in replies]
        return reply

    async def stream(self, text: str) -> AsyncIterator[Event]:
        async for event in self.streaming.send_message(message(text)):
            yield decode(event)

    async def subscribe(self, task_id: str) -> AsyncIterator[Event]:
        async for event in self.streaming.resubscribe(types.TaskIdParams(id=task_id)):
            yield decode(event)

    async def get(self, task_id: str) -> Event:
        return decode(await self.blocking.get_task(types.TaskQueryParams(id=task_id)))

    async def cancel(self, task_id: str) -> Event:
        return decode(await self.blocking.cancel_task(types.TaskIdParams(id=task_id)))

    def error_name(self, error: Exception) -> str:
        if isinstance(error, A2AClientJSONRPCError):
            return ERROR_NAMES.get(error.error.code, "")
        return ""


async def agent_card(agent: SdkAgent) -> None:
    card = agent.card
    assert card.protocol_version.startswith("0.3"), card.protocol_version
    assert card.name and card.skills and card.capabilities.streaming, card


async def final_flag(agent: SdkAgent) -> None:
    for text in ("stream", "ask"):
        events = await collect(agent.stream(text))
        flags = [event.body.get("final", False) for event in events]
        expect(flags, [*[False] * (len(events) - 1), True])


async def main(url: str) -> bool:
    # The timeouts stay at their defaults, as in a client that the SDK makes itself.
    async with httpx.AsyncClient(headers=auth_headers()) as http:
        card = await A2ACardResolver(http, url).get_agent_card()
        return await run_checks(
            SdkAgent(http, card), [agent_card, *COMMON_CHECKS, final_flag]
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url")
    sys.exit(0 if asyncio.run(main(parser.parse_args().url)) else 1)
