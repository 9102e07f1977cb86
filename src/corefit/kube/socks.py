"""Connections through a SOCKS proxy, such as `ssh -D` makes."""

from typing import Any

from aiohttp.connector import Connection
from aiohttp_socks import ProxyConnectionError, ProxyConnector, ProxyError, ProxyTimeoutError

from corefit.kube.errors import NotSent


class SocksConnector(ProxyConnector):
    async def connect(self, *args: Any, **kwargs: Any) -> Connection:
        """The library's errors are not aiohttp's, so the client would not know them."""
        try:
            return await super().connect(*args, **kwargs)
        except (ProxyError, ProxyConnectionError, ProxyTimeoutError) as error:
            raise NotSent(f"the SOCKS proxy: {error}") from error
