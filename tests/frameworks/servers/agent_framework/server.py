"""Microsoft Agent Framework. The mode `stream` streams, and `rest` offers only REST."""

import os
import sys

import uvicorn
from a2a.server import routes
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.tasks import InMemoryTaskStore
from a2a.types import AgentCapabilities, AgentCard, AgentInterface
from agent_framework import Agent
from agent_framework.a2a import A2AExecutor
from agent_framework.openai import OpenAIChatCompletionClient
from starlette.applications import Starlette

PORT = int(os.environ["PORT"])
MODES = sys.argv[1:]


def forecast() -> str:
    """Looks up the weather."""
    return "sunny"


client = OpenAIChatCompletionClient(
    model="scripted", api_key="none", base_url=os.environ["OPENAI_BASE_URL"]
)
interface = AgentInterface(
    url=f"http://127.0.0.1:{PORT}/",
    protocol_binding="HTTP+JSON" if "rest" in MODES else "JSONRPC",
)
card = AgentCard(
    name="weather",
    description="Forecasts",
    version="1",
    capabilities=AgentCapabilities(streaming=True),
    supported_interfaces=[interface],
)
executor = A2AExecutor(Agent(client, tools=[forecast]), stream="stream" in MODES)
handler = DefaultRequestHandler(executor, InMemoryTaskStore(), card)
if "rest" in MODES:
    calls = routes.create_rest_routes(handler)
else:
    calls = routes.create_jsonrpc_routes(handler, "/")
app = Starlette(routes=[*routes.create_agent_card_routes(card), *calls])
uvicorn.run(app, host="127.0.0.1", port=PORT)
