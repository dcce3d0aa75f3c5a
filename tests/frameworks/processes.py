"""Installing a framework, and running a program of it with its telemetry off."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

HERE = Path(__file__).resolve().parent
VENVS = HERE / ".venvs"
START_SECONDS = 120

NO_TELEMETRY = {
    "AGENT_FRAMEWORK_USER_AGENT_DISABLED": "true",
    "AGNO_TELEMETRY": "false",
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_DISABLE_VERSION_CHECK": "true",
    "CREWAI_TRACING_ENABLED": "false",
    "DO_NOT_TRACK": "1",
    "LANGGRAPH_CLI_NO_ANALYTICS": "1",
    "LANGGRAPH_NO_VERSION_CHECK": "true",
    "LANGSMITH_TRACING": "false",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "MASTRA_TELEMETRY_DISABLED": "1",
    "OTEL_SDK_DISABLED": "true",
}


def install(folder: Path) -> Path:
    """Installs a folder's requirements in a venv of its own, and gives its Python."""
    uv = VENVS / "uv/bin/uv"
    if not uv.exists():
        subprocess.run([sys.executable, "-m", "venv", VENVS / "uv"], check=True)
        subprocess.run([VENVS / "uv/bin/pip", "install", "-q", "uv"], check=True)
    venv = VENVS / folder.relative_to(HERE)
    if not venv.exists():
        subprocess.run([uv, "venv", "-q", "-p", sys.executable, venv], check=True)
    requirements = folder / "requirements.txt"
    subprocess.run(
        [uv, "pip", "install", "-q", "-p", venv, "-r", requirements], check=True
    )
    return venv / "bin/python"


@cache
def example(name: str) -> str:
    """Builds one of our examples, and gives its path."""
    build = ["cargo", "build", "--workspace", "--all-features", "--example", name]
    output = subprocess.check_output(
        [*build, "--quiet", "--message-format=json-render-diagnostics"], cwd=HERE
    )
    built = [json.loads(line).get("executable") for line in output.splitlines()]
    return next(str(path) for path in reversed(built) if path)


def environment(model_url: str, home: str) -> dict[str, str]:
    """Nothing but PATH is inherited, so no real key or endpoint reaches a framework."""
    return {
        **NO_TELEMETRY,
        "PATH": os.environ["PATH"],
        "HOME": home,
        "OPENAI_API_KEY": "none",
        "OPENAI_BASE_URL": model_url,
    }


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def answers(url: str) -> bool:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with direct.open(url, timeout=5):
            return True
    except OSError:
        return False


@contextmanager
def serving(command: list[str], model_url: str, card_path: str) -> Iterator[str]:
    """Runs a server in an empty folder until it has a card, and gives its origin."""
    port = free_port()
    origin = f"http://127.0.0.1:{port}"
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "server.log")
        with log.open("w") as output:
            process = subprocess.Popen(
                command,
                cwd=folder,
                env={**environment(model_url, folder), "PORT": str(port)},
                stdout=output,
                stderr=subprocess.STDOUT,
            )
        try:
            deadline = time.monotonic() + START_SECONDS
            while not answers(origin + card_path):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"{command} did not start:\n{log.read_text()}")
                time.sleep(0.2)
            yield origin
        finally:
            process.kill()
            process.wait()
