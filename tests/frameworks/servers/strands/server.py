"""Strands. The mode `stream` streams into an artifact, not into status messages.

The mode `rest` offers only the REST binding of A2A 0.3.
"""

import os
import sys

import uvicorn
from a2a.server.apps import A2ARESTFastAPIApplication
from strands import Agent, ToolContext, tool
from strands.models.openai import OpenAIModel
from strands.multiagent.a2a import A2AServer

PORT = int(os.environ["PORT"])


@tool
def forecast() -> str:
    """Looks up the weather."""
    return "sunny"


@tool(context=True)
def ask(question: str, tool_context: ToolContext) -> str:
    """Asks the caller."""
    return str(tool_context.interrupt("ask", reason=question))


def new_agent(_context_id: str) -> Agent:
    client = {"api_key": "none", "base_url": os.environ["OPENAI_BASE_URL"]}
    return Agent(
        name="weather",
        description="Forecasts",
        model=OpenAIModel(client_args=client, model_id="scripted"),
        tools=[forecast, ask],
    )


server = A2AServer(
    agent_factory=new_agent,
    host="127.0.0.1",
    port=PORT,
    enable_a2a_compliant_streaming="stream" in sys.argv,
)
if "rest" in sys.argv:
    card = server.public_agent_card
    card.preferred_transport = "HTTP+JSON"
    app = A2ARESTFastAPIApplication(card, server.request_handler).build()
    uvicorn.run(app, host="127.0.0.1", port=PORT)
else:
    server.serve()
