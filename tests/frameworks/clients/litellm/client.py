"""Saves a streamed answer as LiteLLM reads it: client.py URL MESSAGE FILE."""

import sys
from pathlib import Path

import litellm


def main(url: str, message: str, file: str) -> None:
    messages = [{"role": "user", "content": message}]
    chunks = litellm.completion("a2a/agent", messages, api_base=url, stream=True)
    answer = "".join(chunk.choices[0].delta.content or "" for chunk in chunks)
    Path(file).write_text(answer)


if __name__ == "__main__":
    main(*sys.argv[1:])
