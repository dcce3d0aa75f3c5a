"""Saves a streamed answer as CrewAI reads it: client.py URL MESSAGE FILE."""

import sys
from pathlib import Path

from crewai.a2a.utils.delegation import execute_a2a_delegation


def main(url: str, message: str, file: str) -> None:
    # A crew's agent makes this call when its model decides to delegate.
    outcome = execute_a2a_delegation(url, None, 30, message)
    Path(file).write_text(outcome["result"])


if __name__ == "__main__":
    main(*sys.argv[1:])
