"""Google ADK."""

import os

import uvicorn
from google.adk.a2a.utils.agent_to_a2a import to_a2a
from google.adk.agents import Agent
from google.adk.models.lite_llm import LiteLlm
from google.adk.tools import LongRunningFunctionTool

PORT = int(os.environ["PORT"])


def forecast() -> str:
    """Looks up the weather."""
    return "sunny"


def ask(question: str) -> None:
    """Asks the caller."""


model = LiteLlm(
    "openai/scripted", api_key="none", api_base=os.environ["OPENAI_BASE_URL"]
)
agent = Agent(
    name="weather", model=model, tools=[forecast, LongRunningFunctionTool(ask)]
)
uvicorn.run(to_a2a(agent, host="127.0.0.1", port=PORT), host="127.0.0.1", port=PORT)
