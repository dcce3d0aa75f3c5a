#!/usr/bin/env bash
# Builds and calls the smallest agent from outside the checkout: against the packaged crates, and
# against a git URL with the oldest rusqlite that the runtime allows.
set -euo pipefail
checkout=$PWD
export CARGO_TARGET_DIR=$1
scratch=$(mktemp -d)
server=
trap '[ -z "$server" ] || kill "$server"; rm -rf "$scratch"' EXIT

cargo package -q --allow-dirty -p a2a-macros -p a2a-runtime
version=$(cargo pkgid -p a2a-runtime | sed 's/.*[#@]//')
for crate in a2a-macros a2a-runtime; do
  tar -xzf "$CARGO_TARGET_DIR/package/$crate-$version.crate" -C "$scratch"
done

try() {
  mkdir -p "$scratch/$1/src"
  cd "$scratch/$1"
  cp "$checkout/examples/echo.rs" src/main.rs
  cat >Cargo.toml <<EOF
[package]
name = "$1"
edition = "2024"

[profile.dev]
debug = false

[dependencies]
tokio = { version = "1", features = ["macros", "rt-multi-thread"] }
$2
EOF
  cargo build -q
  A2A_ADDR=127.0.0.1:0 "$CARGO_TARGET_DIR/debug/$1" 2>log &
  server=$!
  for _ in $(seq 100); do
    if grep -qs ' store ' log; then break; fi
    sleep 0.1
  done
  curl -sS --noproxy '*' "$(awk '$1 == "invoke" { print $2 }' log)/message:send" -H 'Content-Type: application/json' \
    -d '{"message": {"messageId": "1", "role": "ROLE_USER", "parts": [{"text": "hello"}]}}' | grep TASK_STATE_COMPLETED
  kill "$server"
  wait "$server"
  server=
}

try packaged "a2a-runtime = { path = '../a2a-runtime-$version' }
[patch.crates-io]
a2a-macros = { path = '../a2a-macros-$version' }"

try from-git "a2a-runtime = { git = 'file://$checkout' }
rusqlite = '0.32'"
