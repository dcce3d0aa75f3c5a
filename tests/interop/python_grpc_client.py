"""Checks an agent over gRPC with the Python SDK 1.x: python_grpc_client.py URL [URL].

The first agent is the probe, and the second has an extended card. Both know the
tokens `of-ann` and `of-bob`, and `A2A_WEBHOOK` is a receiver that they may post to.
"""

import asyncio
import os
import sys
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

import grpc
import httpx
from a2a import types
from a2a.client import A2ACardResolver
from a2a.helpers import new_data_part
from a2a.utils.errors import InvalidParamsError
from google.protobuf.json_format import MessageToDict

from checks import COMMON_CHECKS, Event, collect, expect_error
from harness import expect, run_checks
from python_client import SdkAgent, agent_card, list_tasks, request, typed_skill

Details = grpc.aio.ClientCallDetails
Continuation = Callable[[Details, Any], Awaitable[Any]]


@dataclass
class Bearer:
    token: str

    async def sign(self, call: Continuation, details: Details, message: Any) -> Any:
        metadata = grpc.aio.Metadata(*(details.metadata or ()))
        metadata.add("authorization", f"Bearer {self.token}")
        return await call(details._replace(metadata=metadata), message)


class UnaryBearer(Bearer, grpc.aio.UnaryUnaryClientInterceptor):
    intercept_unary_unary = Bearer.sign


class StreamBearer(Bearer, grpc.aio.UnaryStreamClientInterceptor):
    intercept_unary_stream = Bearer.sign


class GrpcAgent(SdkAgent):
    """The agent as the caller with this token reaches it."""

    def __init__(
        self, http: httpx.AsyncClient, card: types.AgentCard, token: str
    ) -> None:
        def open_channel(address: str) -> grpc.aio.Channel:
            return grpc.aio.insecure_channel(
                address,
                options=[("grpc.enable_http_proxy", 0)],
                interceptors=[UnaryBearer(token), StreamBearer(token)],
            )

        super().__init__(http, card, "GRPC", open_channel)
        self.http = http
        self.json_rpc = SdkAgent(http, card, "JSONRPC").blocking


async def file(agent: GrpcAgent) -> None:
    content = bytes(range(256)) * 4000
    sent = types.Part(raw=content, filename="bild-ä.png", media_type="image/png")
    reply = await agent.send_part(sent)
    task = await agent.blocking.get_task(types.GetTaskRequest(id=reply.task_id))
    expect(list(task.artifacts[0].parts), [sent])


async def another_caller(agent: GrpcAgent) -> None:
    asked = await agent.send("ask")
    bob = GrpcAgent(agent.http, agent.card, "of-bob")
    for call in (
        bob.get(asked.task_id),
        bob.cancel(asked.task_id),
        bob.send("Oslo", task_id=asked.task_id),
        collect(bob.subscribe(asked.task_id)),
    ):
        await expect_error(bob, call, "TaskNotFoundError")
    expect((await bob.blocking.list_tasks(types.ListTasksRequest())).total_size, 0)
    expect((await agent.get(asked.task_id)).state, "input-required")


async def wrong_token(agent: GrpcAgent) -> None:
    try:
        await GrpcAgent(agent.http, agent.card, "wrong").send("hello")
    except Exception as error:  # noqa: BLE001 - the SDK has no type for this
        expect(error.__cause__.code(), grpc.StatusCode.UNAUTHENTICATED)
    else:
        raise AssertionError("a wrong token was let in")


async def same_task_as_json_rpc(agent: GrpcAgent) -> None:
    data = {"list": [1, 2.5, None, True, {"deep": []}], "text": "é", "empty": {}}
    part = new_data_part(data)
    part.metadata.update({"of": "part"})
    sent = request(
        part,
        metadata={"of": "message"},
        extensions=["urn:example"],
        reference_task_ids=["earlier"],
    )
    sent.message.parts.add(url="https://files.invalid/a.png", media_type="image/png")
    [reply] = [reply async for reply in agent.blocking.send_message(sent)]

    expect(
        reply.task,
        await agent.json_rpc.get_task(types.GetTaskRequest(id=reply.task.id)),
    )
    sent.message.task_id = reply.task.id
    sent.message.context_id = reply.task.context_id
    expect(list(reply.task.history), [sent.message])


async def send_options(agent: GrpcAgent) -> None:
    sent = request(types.Part(text="hang"))
    sent.configuration.return_immediately = True
    sent.configuration.history_length = 0
    [reply] = [reply async for reply in agent.blocking.send_message(sent)]
    expect(Event("task", MessageToDict(reply.task)).state, "working")
    expect(list(reply.task.history), [])
    await agent.cancel(reply.task.id)


async def list_filters(agent: GrpcAgent) -> None:
    done = await agent.send("done")
    await asyncio.sleep(0.01)  # Timestamps are in milliseconds.
    asked = await agent.send("ask", context_id=done.context_id)

    async def found(**filters: Any) -> list[types.Task]:
        params = types.ListTasksRequest(context_id=done.context_id, **filters)
        page = await agent.blocking.list_tasks(params)
        expect(page, await agent.json_rpc.list_tasks(params))
        return list(page.tasks)

    [waiting] = await found(status=types.TaskState.TASK_STATE_INPUT_REQUIRED)
    expect(waiting.id, asked.task_id)
    expect(await found(status_timestamp_after=waiting.status.timestamp), [waiting])
    [_, first] = await found(include_artifacts=True, history_length=0)
    expect((len(first.artifacts), len(first.history)), (1, 0))


async def webhooks(agent: GrpcAgent) -> None:
    client = agent.blocking
    task_id = (await agent.send("ask")).task_id
    for name in ("a", "b"):
        config = types.TaskPushNotificationConfig(
            task_id=task_id, id=name, url=os.environ["A2A_WEBHOOK"], token="t"
        )
        config.authentication.scheme = "Bearer"
        config.authentication.credentials = "secret"
        created = await client.create_task_push_notification_config(config)
        expect((created.id, created.url, created.token), (name, config.url, "t"))
        expect(created.authentication, types.AuthenticationInfo(scheme="Bearer"))

    get = types.GetTaskPushNotificationConfigRequest(task_id=task_id, id="b")
    expect((await client.get_task_push_notification_config(get)).url, config.url)

    query = types.ListTaskPushNotificationConfigsRequest(task_id=task_id, page_size=1)
    for name in ("a", "b"):
        page = await client.list_task_push_notification_configs(query)
        expect([config.id for config in page.configs], [name])
        query.page_token = page.next_page_token

    delete = types.DeleteTaskPushNotificationConfigRequest(task_id=task_id, id="a")
    await client.delete_task_push_notification_config(delete)
    query = types.ListTaskPushNotificationConfigsRequest(task_id=task_id)
    page = await client.list_task_push_notification_configs(query)
    expect([config.id for config in page.configs], ["b"])


async def error_details(agent: GrpcAgent) -> None:
    try:
        await agent.blocking.list_tasks(types.ListTasksRequest(page_size=1000))
    except InvalidParamsError as error:
        expect([fault["field"] for fault in error.data["errors"]], ["pageSize"])
    else:
        raise AssertionError("a page of 1000 was let in")
    # The message quotes this id, and travels in a header.
    await expect_error(agent, agent.get("%41 é\n" * 1000), "TaskNotFoundError")


async def extended_card(agent: GrpcAgent) -> None:
    params = types.GetExtendedAgentCardRequest()
    card = await agent.blocking.get_extended_agent_card(params)
    assert len(card.skills) > len(agent.card.skills) and card.signatures, card
    expect(card, await agent.json_rpc.get_extended_agent_card(params))


PROBE_CHECKS = [
    agent_card,
    *COMMON_CHECKS,
    list_tasks,
    typed_skill,
    file,
    another_caller,
    wrong_token,
    same_task_as_json_rpc,
    send_options,
    list_filters,
    webhooks,
    error_details,
]


async def main(urls: list[str]) -> bool:
    headers = {"A2A-Version": "1.0", "Authorization": "Bearer of-ann"}
    passed = True
    async with httpx.AsyncClient(headers=headers) as http:
        for url, checks in zip(urls, (PROBE_CHECKS, [extended_card]), strict=False):
            card = await A2ACardResolver(http, url).get_agent_card()
            passed &= await run_checks(GrpcAgent(http, card, "of-ann"), checks)
    return passed


if __name__ == "__main__":
    sys.exit(0 if asyncio.run(main(sys.argv[1:])) else 1)
