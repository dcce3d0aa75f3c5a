"""The A2A clients of other frameworks against our server, which has no setting."""

import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import processes
from our_client import CARD

CLIENTS_FOLDER = processes.HERE / "clients"
WORDS = ["alpha", "bravo", "charlie"]


@dataclass(frozen=True)
class Client:
    name: str
    program: str
    # What follows our origin in the URL that the framework asks its users for.
    path: str = ""


CLIENTS = [
    Client("adk", "adk/client.py", CARD),
    Client("agent_framework", "agent_framework/client.py"),
    Client("ai_provider", "js/ai_provider.mjs", CARD),
    Client("crewai", "crewai/client.py", CARD),
    Client("litellm", "litellm/client.py"),
    Client("mastra", "js/mastra.mjs"),
    Client("strands", "strands/client.py"),
]


def install(client: Client) -> list[str]:
    """Installs the client's framework, and gives the command that runs the client."""
    program = CLIENTS_FOLDER / client.program
    if program.suffix == ".py":
        return [str(processes.install(program.parent)), str(program)]
    npm = ["npm", "install", "--silent", "--ignore-scripts", "--no-audit", "--no-fund"]
    subprocess.run(npm, cwd=program.parent, check=True)
    return ["node", str(program)]


def check(client: Client, model_url: str) -> list[str]:
    command = install(client)
    # This example types its message back word by word.
    server = ["env", "A2A_ADDR=127.0.0.1", processes.example("streaming")]
    with (
        processes.serving(server, model_url, CARD) as origin,
        tempfile.TemporaryDirectory() as home,
    ):
        file = Path(home, "answer.txt")
        ran = subprocess.run(
            [*command, origin + client.path, " ".join(WORDS), str(file)],
            cwd=home,
            env=processes.environment(model_url, home),
            capture_output=True,
            text=True,
            timeout=processes.START_SECONDS,
            check=False,
        )
        if ran.returncode != 0:
            return [ran.stderr]
        answer = file.read_text()
    # Some frameworks put words of their own into the message, or space between chunks.
    if [word for word in answer.split() if word in WORDS] != WORDS:
        return [f"expected the words {WORDS} once, got {answer!r}"]
    return []
