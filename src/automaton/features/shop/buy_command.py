"""Writes the shell command with which a person buys a service, through x402's official SDK."""

import mimetypes
import shlex

from automaton.features.shop.declaration import Content, example_url
from automaton.features.shop.listing import Listing
from automaton.features.shop.services import Service

KEY_VARIABLE = "EVM_PRIVATE_KEY"
# It is shown whole, so that no buyer hands a key to code that they fetch from a seller.
# Nothing of a service's is in it, and it has no single quote or backslash.
_CLIENT = f"""
import os, sys, time, eth_account, x402
from x402.http.clients import x402_requests
from x402.mechanisms.evm.exact import ExactEvmScheme
url, kind, network, token, most = sys.argv[1:]
wallet = eth_account.Account.from_key(os.environ["{KEY_VARIABLE}"])
client = x402.x402ClientSync().register(network, ExactEvmScheme(wallet))
limit = dict(network=network, asset=token, max_amount_per_payment=most)
web = x402_requests(client.set_spend_controls(dict(allowed_assets=[limit])))
reply = web.post(url, sys.stdin.buffer.read(), headers={{"content-type": kind}})
while reply.status_code == 202:
    time.sleep(2)
    reply = web.get(reply.json()["status_url"])
sys.stdout.buffer.write(reply.content) if reply.ok else sys.exit(reply.text)
"""
_RUN_CLIENT = f"uvx --with 'x402[evm,requests]>=2.25,<3' python -Ic '{_CLIENT}'"


def buy_command(listing: Listing, service: Service) -> str:
    """Give a command that sends the service's example, and pays no more than today's price."""
    declared, network = listing.declaration(service), listing.network
    sent, result = declared.input, declared.output
    terms = [
        declared.url,
        service.type_to_send,
        network.caip2,
        network.usdc,
        str(service.price.micros),
    ]
    buy = f"{_RUN_CLIENT} {shlex.join(terms)}"
    if result.kind == "binary":
        buy += f" > {_file_name(service, 'result', result)}"
    if sent.kind != "binary" and not sent.example_url and _is_safe_to_paste(sent.example):
        return f"printf %s {shlex.quote(sent.example)} |\n{buy}"
    file = _file_name(service, "request", sent)
    if not (sent.example or sent.example_url):
        return f"< {file} {buy}"
    fetch = shlex.join(["curl", "-fsS", example_url(declared.url, "input"), "-o"])
    return f"{fetch} {file} &&\n< {file} {buy}"


def _is_safe_to_paste(text: str) -> bool:
    """Say whether quotes hold it. A terminal acts on control codes, and fish on a backslash."""
    return text.replace("\n", "").isprintable() and "\\" not in text


def _file_name(service: Service, role: str, content: Content) -> str:
    extension = mimetypes.guess_extension(content.media_type) or ""
    return shlex.quote(f"{service.name}-{role}{extension}")
