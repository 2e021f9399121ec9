"""Opens a command's connection through the owner's proxy."""

import asyncio

from automaton.core.proxies import OwnersProxy
from automaton.core.text import excerpt
from automaton.sandbox.proxy_messages import ProxyRefusedError


async def tunnel(
    proxy: OwnersProxy, host: str, port: int, timeout_seconds: float
) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    """Connects to `host` in a tunnel, also for plain HTTP.

    A command that spoke to the owner's proxy itself could ask it for hosts that the guard refuses.
    """
    # Here, so that an agent without a proxy does not hold them in memory.
    import httpx2
    from python_socks import ProxyError, ProxyType
    from python_socks.async_.asyncio.v2 import Proxy

    user, password = proxy.login or (None, None)
    client = Proxy(
        ProxyType.SOCKS5 if proxy.kind == "socks5h" else ProxyType.HTTP,
        proxy.host,
        proxy.port,
        user,
        password,
        rdns=True,
        proxy_ssl=httpx2.create_ssl_context() if proxy.kind == "https" else None,
    )
    try:
        stream = await client.connect(host, port, timeout=timeout_seconds)
    except (ProxyError, OSError, ValueError) as error:
        # The library's other errors name the proxy's address, which is not a command's to know.
        cause = excerpt(str(error), 120) if isinstance(error, ProxyError) else "no answer"
        raise ProxyRefusedError(
            502,
            f"Could not connect to {host} on port {port} through the owner's proxy in "
            f"{proxy.variable} ({cause}).",
        ) from None
    return stream.reader, stream.writer
