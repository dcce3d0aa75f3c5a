"""Verifies an agent's card with the Python SDK, and prints one that it signed itself.

signing.py URL ALGORITHM PRIVATE_KEY_FILE
"""

import asyncio
import json
import sys
from pathlib import Path

import httpx
import jwt
from a2a.client import A2ACardResolver
from a2a.server.request_handlers.response_helpers import agent_card_to_dict
from a2a.utils import signing

KEY_ID = "interop"


async def main(url: str, algorithm: str, key_file: str) -> None:
    codec = jwt.get_algorithm_by_name(algorithm)
    private_key = codec.prepare_key(Path(key_file).read_text())
    public_key = private_key.public_key()
    verify = signing.create_signature_verifier(
        lambda key_id, _url: {KEY_ID: public_key}[key_id], [algorithm]
    )

    # Without the version header, the card also has the fields of 0.3.
    for headers in ({}, {"A2A-Version": "1.0"}):
        async with httpx.AsyncClient(headers=headers) as http:
            card = await A2ACardResolver(http, url).get_agent_card()
        verify(card)

    card.name = "signed by Python"
    try:
        verify(card)
    except signing.InvalidSignaturesError:
        card.ClearField("signatures")
    else:
        raise AssertionError("a changed card was verified")

    header = {"alg": algorithm, "kid": KEY_ID, "typ": "JOSE"}
    signed = signing.create_agent_card_signer(private_key, header)(card)
    jwk = {**codec.to_jwk(public_key, as_dict=True), "kid": KEY_ID}
    # This is the form in which the SDK's server sends a card.
    print(json.dumps({"card": agent_card_to_dict(signed), "jwks": {"keys": [jwk]}}))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
