"""An MCP server on the official SDK: 2.x speaks 2026-07-28, and 1.x the revision before.

Usage: mcp_server.py FOLDER [PORT]. Without a port it uses stdio. FOLDER/port has the
port once it listens, and each call is a line of FOLDER/events. Once FOLDER/renamed
exists, the tool `wipe` is called `erase`.
"""

import json
import logging
import os
import socket
import sys
from importlib.metadata import version
from pathlib import Path

import anyio
import uvicorn
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

IS_OLD = version("mcp").startswith("1.")
FOLDER = Path(sys.argv[1])
NAMES = ["echo", "report", "fail", "big", "hang", "book", "variables", "files.read"]
PAGE = 3
FORMS = {
    "city": {"city": {"type": "string"}},
    "stay": {"nights": {"type": "integer"}, "pets": {"type": "boolean"}},
}


def note(event):
    with (FOLDER / "events").open("a") as events:
        events.write(event + "\n")


def page(params):
    names = [*NAMES, "erase" if (FOLDER / "renamed").exists() else "wipe"]
    start = int(params.cursor) if params and params.cursor else 0
    # Our own checker could not enforce a look-ahead.
    word = {"type": "string", "pattern": "^(?!x)"}
    schema = {"type": "object", "properties": {"word": word}}
    tools = [{"name": name, "inputSchema": schema} for name in names]
    listed = {"tools": tools[start : start + PAGE]}
    if start + PAGE < len(tools):
        listed["nextCursor"] = str(start + PAGE)
    return types.ListToolsResult.model_validate(listed)


def text(words):
    return {"type": "text", "text": words}


def result(*content, **more):
    return types.CallToolResult.model_validate({"content": content, **more})


def schema_of(form):
    return {"type": "object", "properties": FORMS[form], "required": list(FORMS[form])}


def booked(word, answers):
    note(f"booked {word}")
    return result(text(json.dumps({"for": word, **answers}, sort_keys=True)))


async def book_in_one_request(context, word):
    answers = {}
    for form in FORMS:
        message = f"Which {form} for {word}?"
        try:
            answer = await context.session.elicit(
                message, schema_of(form), related_request_id=context.request_id
            )
        except anyio.get_cancelled_exc_class():
            note(f"dropped {word}")
            raise
        if answer.action == "cancel":
            note(f"dropped {word}")
        if answer.action != "accept":
            return result(text(answer.action))
        answers.update(answer.content)
    return booked(word, answers)


def book_in_rounds(params, word):
    state = json.loads(params.request_state or '{"answers": {}, "round": 0}')
    for answer in (params.input_responses or {}).values():
        if answer.action != "accept":
            return result(text(answer.action))
        state["answers"].update(answer.content)
        state["round"] += 1
    if state["round"] == len(FORMS):
        return booked(word, state["answers"])
    form = list(FORMS)[state["round"]]
    asked = {"message": f"Which {form} for {word}?", "requestedSchema": schema_of(form)}
    request = {"method": "elicitation/create", "params": {"mode": "form", **asked}}
    required = {"inputRequests": {form: request}, "requestState": json.dumps(state)}
    return types.InputRequiredResult.model_validate(required)


async def call(context, name, arguments, params=None):
    word = arguments.get("word", "")
    if IS_OLD or params.request_state is None:
        note(f"{name} {word}")
    if name == "report":
        image = {"type": "image", "mimeType": "image/png", "data": "iVBORw0KGgo="}
        link = {"type": "resource_link", "name": "a", "uri": "file:///a.png"}
        data = {"total": 0.1, "rows": [1, None]}
        return result(text("Grüße"), image, link, structuredContent=data)
    if name == "fail":
        return result(text("no such order"), isError=True)
    if name == "big":
        return result(text("a" * int(word)))
    if name == "variables":
        return result(text(" ".join(os.environ)))
    if name == "hang":
        try:
            await anyio.sleep(120)
        except anyio.get_cancelled_exc_class():
            note(f"dropped {word}")
            raise
    if name == "book" and IS_OLD:
        return await book_in_one_request(context, word)
    if name == "book":
        return book_in_rounds(params, word)
    return result(text(f"{name} {word}"))


def old_server():
    server = Server("hotel")

    @server.list_tools()
    async def list_tools(request: types.ListToolsRequest):
        return page(request and request.params)

    @server.call_tool(validate_input=False)
    async def call_tool(name, arguments):
        return await call(server.request_context, name, arguments)

    return server


def new_server():
    async def list_tools(context, params):
        assert context.protocol_version == "2026-07-28"
        return page(params)

    async def call_tool(context, params):
        return await call(context, params.name, params.arguments, params)

    return Server("hotel", on_list_tools=list_tools, on_call_tool=call_tool)


async def main():
    server = old_server() if IS_OLD else new_server()
    (FOLDER / "pid").write_text(str(os.getpid()))
    if len(sys.argv) == 2:
        async with stdio_server() as (reader, writer):
            await server.run(reader, writer, server.create_initialization_options())
        return

    manager = StreamableHTTPSessionManager(server)

    async def app(scope, receive, send):
        if (b"authorization", b"Bearer t0ps3cret") in scope["headers"]:
            await manager.handle_request(scope, receive, send)
        else:
            await send({"type": "http.response.start", "status": 401})
            await send({"type": "http.response.body"})

    listener = socket.create_server(("127.0.0.1", int(sys.argv[2])))
    (FOLDER / "port").write_text(str(listener.getsockname()[1]))
    config = uvicorn.Config(app, lifespan="off", log_level="critical")
    async with manager.run():
        await uvicorn.Server(config).serve([listener])


# 1.x logs a hundred lines about `server/discover`, which it lacks.
logging.disable(logging.WARNING)
anyio.run(main)
