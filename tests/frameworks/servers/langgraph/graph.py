"""The graph that LangGraph's server runs."""

import os

from langchain_openai import ChatOpenAI
from langgraph.prebuilt import create_react_agent
from langgraph.types import interrupt


def forecast() -> str:
    """Looks up the weather."""
    return "sunny"


def ask(question: str) -> str:
    """Asks the caller."""
    return str(interrupt(question))


model = ChatOpenAI(
    model="scripted", api_key="none", base_url=os.environ["OPENAI_BASE_URL"]
)
graph = create_react_agent(model, [forecast, ask])
