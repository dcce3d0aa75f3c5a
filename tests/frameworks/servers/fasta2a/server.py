"""fasta2a, with a Pydantic AI agent."""

import os

import uvicorn
from fasta2a.pydantic_ai import agent_to_a2a
from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

PORT = int(os.environ["PORT"])


def forecast() -> str:
    """Looks up the weather."""
    return "sunny"


provider = OpenAIProvider(api_key="none", base_url=os.environ["OPENAI_BASE_URL"])
agent = Agent(OpenAIChatModel("scripted", provider=provider), tools=[forecast])
app = agent_to_a2a(agent, name="weather", url=f"http://127.0.0.1:{PORT}")
uvicorn.run(app, host="127.0.0.1", port=PORT)
