"""Runs the program that times each feature at two sizes."""

from . import builds, postgres
from .model import Settings
from .system import run

NAME = "width"


def table(settings: Settings, word: str) -> str:
    with postgres.database() as url:
        return run(*builds.command(NAME, settings), settings.target, url, word)
