"""Agno."""

import os

import uvicorn
from agno.agent import Agent
from agno.models.openai import OpenAIChat
from agno.os import AgentOS


def forecast() -> str:
    """Looks up the weather."""
    return "sunny"


model = OpenAIChat(
    id="scripted", api_key="none", base_url=os.environ["OPENAI_BASE_URL"]
)
agent = Agent(id="weather", model=model, tools=[forecast], telemetry=False)
app = AgentOS(agents=[agent], a2a_interface=True, telemetry=False).get_app()
uvicorn.run(app, host="127.0.0.1", port=int(os.environ["PORT"]))
