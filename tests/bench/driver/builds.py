"""Builds or installs each server, under the target folder."""

import shutil
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path

from .model import DBOS, FLOOR, OURS, RESTATE, RIG, ROOT, Settings
from .system import run, say

LABELS = {
    OURS: "a2a-runtime",
    "lf": "a2a-server-lf",
    "protocol": "a2a-protocol-server",
    "js": "@a2a-js/sdk",
    "python": "a2a-sdk (Python)",
    DBOS: "DBOS",
    RESTATE: "Restate",
    RIG: "rig",
    FLOOR: "bare axum (floor)",
}


@cache
def command(server: str, settings: Settings) -> tuple[str | Path, ...]:
    """Bring a server up to date and return the command that starts it."""
    say(f"building {server}")
    if server == "python":
        return (settings.python or _venv(settings), ROOT / "python" / "server.py")
    if server == "js":
        return ("node", shutil.copy(ROOT / "js" / "server.js", _npm("js", settings)))
    # One package at a time, or cargo would give each the others' features too.
    run("cargo", "build", "--release", "-p", server, "--target-dir", settings.target)
    return (settings.target / "release" / server,)


def _venv(settings: Settings) -> Path:
    folder = settings.target / "python"
    python = folder / "bin" / "python"

    def install() -> None:
        run(sys.executable, "-m", "venv", folder)
        run(python, "-m", "pip", "install", "-r", folder / "requirements.txt")

    _install_if_changed(ROOT / "python" / "requirements.txt", folder, install)
    return python


def restate_server(settings: Settings) -> Path:
    package = "node_modules/@restatedev/restate-server-linux-x64"
    return _npm("restate", settings) / package / "bin" / "restate-server"


def _npm(project: str, settings: Settings) -> Path:
    folder = settings.target / project

    def install() -> None:
        run("npm", "install", "--no-audit", "--no-fund", cwd=folder)

    _install_if_changed(ROOT / project / "package.json", folder, install)
    return folder


def _install_if_changed(
    manifest: Path, folder: Path, install: Callable[[], None]
) -> None:
    stamp = folder / "installed"
    if not stamp.exists() or stamp.read_bytes() != manifest.read_bytes():
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(manifest, folder)
        install()
        shutil.copy(manifest, stamp)
