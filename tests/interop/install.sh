#!/usr/bin/env bash
# Installs the official A2A and MCP SDKs that the scripts in this folder run on.
# Safe to run again. Set PYTHON to choose the interpreter.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")"

# The two generations of each SDK share a package name, so each needs its own venv.
install_venv() {
  local venv=$1 requirements=$2
  [[ -x $venv/bin/pip ]] || "${PYTHON:-python3}" -m venv "$venv"
  "$venv/bin/pip" install --quiet --disable-pip-version-check -r "$requirements"
}

install_venv .venv requirements.txt
install_venv .venv-03 requirements-03.txt
npm ci --no-audit --no-fund
