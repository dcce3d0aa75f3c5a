"""LangGraph's development server."""

import json
import os
import shutil
from pathlib import Path

from langgraph_cli.cli import cli

shutil.copy(Path(__file__).with_name("graph.py"), "graph.py")
config = {"dependencies": ["."], "graphs": {"weather": "./graph.py:graph"}}
Path("langgraph.json").write_text(json.dumps(config))
address = ["--host", "127.0.0.1", "--port", os.environ["PORT"]]
cli(["dev", "--no-browser", "--no-reload", *address])
