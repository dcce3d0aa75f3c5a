"""Checks this library against other agent frameworks. README.md says how."""

import sys
from collections.abc import Callable
from functools import partial

import model
import our_client
import our_server

# A check takes the scripted model's API base, and returns what went wrong.
Check = Callable[[str], list[str]]

CHECKS: dict[str, Check] = {
    f"server/{server.name}": partial(our_client.check, server)
    for server in our_client.SERVERS
} | {
    f"client/{client.name}": partial(our_server.check, client)
    for client in our_server.CLIENTS
}


def main(filters: list[str]) -> int:
    names = [name for name in CHECKS if all(word in name for word in filters)]
    if not names:
        print(f"No check matches. There are: {', '.join(CHECKS)}")
        return 2
    failed = False
    with model.serving() as model_url:
        for name in names:
            faults = CHECKS[name](model_url)
            print("FAILED" if faults else "ok", name, flush=True)
            for fault in faults:
                print(f"    {fault}")
                failed = True
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
