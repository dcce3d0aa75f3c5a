"""Our client against the A2A servers of other frameworks."""

import json
import subprocess
from dataclasses import dataclass, field

import processes
from model import ANNOUNCEMENT, ANSWER, QUESTION

CARD = "/.well-known/agent-card.json"
# LangGraph derives this id from the name of the graph.
LANGGRAPH_ASSISTANT = "5fb44052-6611-57fc-99b4-527b0d62f788"


@dataclass(frozen=True)
class Turn:
    message: str
    state: str
    text: str

    def is_met_by(self, answer: dict[str, str]) -> bool:
        if answer["state"] != self.state:
            return False
        # Each framework has its own words around a question or a failure.
        if self.state != "completed":
            return self.text in answer["text"]
        # Some keep what the model said before a tool call, and Strands adds a line break.
        return answer["text"].removeprefix(ANNOUNCEMENT).strip("\n") == self.text


ANSWERED = [
    Turn(said, "completed", ANSWER) for said in ["hello", "think", "tool", "announce"]
]
ASKED = Turn("ask", "input-required", QUESTION)
REPLIED = Turn("Friday", "completed", ANSWER)
FAILED = Turn("fail", "failed", "")


@dataclass(frozen=True)
class Server:
    folder: str
    modes: tuple[str, ...] = ()
    base_path: str = ""
    # The conversations to hold beside ANSWERED.
    more: list[list[Turn]] = field(default_factory=lambda: [[FAILED]])

    @property
    def name(self) -> str:
        return "-".join([self.folder, *self.modes])


SERVERS = [
    Server("agent_framework"),
    Server("agent_framework", ("stream",)),
    Server("agent_framework", ("rest",)),
    Server("adk", more=[[FAILED], [ASKED, REPLIED]]),
    Server(
        "langgraph",
        base_path=f"/a2a/{LANGGRAPH_ASSISTANT}",
        more=[[FAILED], [ASKED, REPLIED]],
    ),
    # Strands takes the reply to a question only as a data part of its own design.
    Server("strands", more=[[FAILED], [ASKED]]),
    Server("strands", ("stream",), more=[[FAILED], [ASKED]]),
    Server("strands", ("rest",), more=[[FAILED], [ASKED]]),
    # Agno's stream reports a failed run as completed, with no text.
    Server("agno", base_path="/a2a/agents/weather", more=[]),
    Server("fasta2a"),
]


def converse(url: str, turns: list[Turn]) -> list[str]:
    command = [
        processes.example("frameworks-caller"),
        url,
        *(turn.message for turn in turns),
    ]
    output = subprocess.check_output(command, timeout=120)
    faults = []
    for turn, answers in zip(turns, json.loads(output), strict=True):
        for way, answer in answers.items():
            if not turn.is_met_by(answer):
                faults.append(f"{way}: expected {turn}, got {answer}")
        texts = {answer["text"] for answer in answers.values()}
        if turn.state == "completed" and len(texts) > 1:
            faults.append(f"the answers to {turn.message!r} differ: {answers}")
    return faults


def check(server: Server, model_url: str) -> list[str]:
    folder = processes.HERE / "servers" / server.folder
    python = processes.install(folder)
    command = [str(python), str(folder / "server.py"), *server.modes]
    faults = []
    with processes.serving(command, model_url, server.base_path + CARD) as origin:
        for turns in [ANSWERED, *server.more]:
            faults += converse(origin + server.base_path, turns)
    return faults
