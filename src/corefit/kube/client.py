"""Requests to the API server. Bodies go out as JSON, and answers come back undecoded."""

import asyncio
import logging
import random
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import aclosing, asynccontextmanager
from functools import lru_cache, partial
from pathlib import Path
from typing import TypedDict, Unpack
from urllib.parse import urlencode

import aiohttp
import msgspec
from yarl import URL

from corefit.errors import InputError
from corefit.kube import credentials, proxies
from corefit.kube.credentials import Credentials
from corefit.kube.errors import ApiError, NotSent, OutcomeUnknown, from_answer
from corefit.kube.pacing import RateLimit, backoff
from corefit.kube.posting import PostAnswer, Poster

USER_AGENT = "corefit"  # The API server names us by it in an object's managedFields.
JSON = "application/json"
MERGE = "application/merge-patch+json"
STRATEGIC = "application/strategic-merge-patch+json"
APPLY = "application/apply-patch+yaml"

LOST = (aiohttp.ClientError, OSError)
_NEVER_CONNECTED = (
    aiohttp.ClientConnectorError,
    aiohttp.ConnectionTimeoutError,
    aiohttp.ClientHttpProxyError,
)
_LONGEST_RETRY_AFTER = 60
_SHORTEST_RELOAD = 5

log = logging.getLogger(__name__)


class RequestOptions(TypedDict, total=False):
    query: Mapping[str, str]
    timeout: float
    """How many seconds each attempt may take. The default is 30."""
    attempts: int
    """The default is 5. A write is repeated only when it is known to have had no effect."""
    urgent: bool
    """Skips the rate limit, for a request that is of no use if it comes late."""
    only_if: Callable[[], bool]
    """Is asked just before each attempt, since a wait can outdate it. False raises `NotSent`."""


@asynccontextmanager
async def connect(
    kubeconfig: str | Path | None = None,
    context: str | None = None,
    *,
    qps: float = 0,
    burst: int = 1,
) -> AsyncIterator["Client"]:
    """Unusable credentials raise `InputError`. With no positive `qps` there is no rate limit."""
    first = await credentials.load(kubeconfig, context)
    # Reloads name the context, so that `kubectl config use-context` cannot move us elsewhere.
    load = partial(credentials.load, kubeconfig, first.context)
    async with (
        aiohttp.ClientSession(
            connector=_connector(first),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"User-Agent": USER_AGENT, "Accept": JSON},
        ) as session,
        aclosing(Poster()) as poster,
    ):
        yield Client(session, poster, first, load, RateLimit(qps, burst) if qps > 0 else None)


def _connector(first: Credentials) -> aiohttp.TCPConnector:
    """Connections are not limited, because a Lease's renewal must not queue behind binds."""
    if not (first.proxy and first.proxy.scheme == proxies.SOCKS):
        return aiohttp.TCPConnector(limit=0)
    if first.server_name:
        raise InputError("tls-server-name is not supported through a SOCKS proxy")
    from corefit.kube.socks import SocksConnector  # Few need it, so the others do not load it.

    return SocksConnector.from_url(str(first.proxy), rdns=True, limit=0)


class Client:
    """Every failure is an `ApiError`. A body is JSON bytes, or anything that msgspec encodes."""

    def __init__(
        self,
        session: aiohttp.ClientSession,
        poster: Poster,
        first: Credentials,
        load: Callable[[], Awaitable[Credentials]],
        limit: RateLimit | None,
    ) -> None:
        self.namespace = first.namespace
        self._session, self._poster = session, poster
        self._credentials = first
        self._reload_at = time.monotonic() + first.good_for
        self._load = load
        self._reloading: asyncio.Task[None] | None = None
        self._limit = limit

    async def get(self, path: str, **options: Unpack[RequestOptions]) -> bytes:
        return await self._request("GET", path, None, JSON, options)

    async def create(self, path: str, body: object, **options: Unpack[RequestOptions]) -> bytes:
        return await self._request("POST", path, body, JSON, options)

    async def replace(self, path: str, body: object, **options: Unpack[RequestOptions]) -> bytes:
        return await self._request("PUT", path, body, JSON, options)

    async def patch(
        self, path: str, body: object, style: str = MERGE, **options: Unpack[RequestOptions]
    ) -> bytes:
        return await self._request("PATCH", path, body, style, options)

    async def delete(
        self, path: str, body: object = None, **options: Unpack[RequestOptions]
    ) -> bytes:
        return await self._request("DELETE", path, body, JSON, options)

    async def stream(
        self, path: str, query: Mapping[str, str], silence: float
    ) -> aiohttp.ClientResponse:
        """Gives an open answer for the caller to close. Reading it may raise one of `LOST`."""
        timeout = aiohttp.ClientTimeout(total=None, connect=10, sock_read=silence)
        options = RequestOptions(query=query, urgent=True)
        response = await self._send("GET", path, None, JSON, timeout, options)
        assert not isinstance(response, PostAnswer)
        return response

    async def _request(
        self, method: str, path: str, body: object, content_type: str, options: RequestOptions
    ) -> bytes:
        data = body if body is None or isinstance(body, bytes) else msgspec.json.encode(body)
        timeout = _within(options.get("timeout", 30))
        response = await self._send(method, path, data, content_type, timeout, options)
        try:
            return await response.read()
        except LOST as error:
            raise _lost(f"{method} {path}", error) from error

    async def _send(
        self,
        method: str,
        path: str,
        data: bytes | None,
        content_type: str,
        timeout: aiohttp.ClientTimeout,
        options: RequestOptions,
    ) -> aiohttp.ClientResponse | PostAnswer:
        """Repeat the request until its status is good or repeating is unsafe or of no use."""
        target = f"{path}?{urlencode(query)}" if (query := options.get("query")) else path
        failures, reloaded = 0, False
        while True:
            if self._limit and not options.get("urgent"):
                await self._limit.wait()
            if time.monotonic() >= self._reload_at:
                await self._reload()
            if (only_if := options.get("only_if")) and not only_if():
                raise NotSent(f"{method} {path}: withdrawn")
            used, status, retry_after = self._credentials, 0, ""
            failure: ApiError
            try:
                response = await self._attempt(used, method, target, data, content_type, timeout)
                if response.status < 300:
                    return response
                status, retry_after = response.status, response.headers.get("Retry-After", "")
                failure = from_answer(f"{method} {path}", status, await response.read())
            except LOST as error:
                failure = _lost(f"{method} {path}", error)
            except ApiError as error:  # `_send_once` and the poster have already classed theirs.
                failure = error

            if status == 401 and not reloaded:
                reloaded = True
                if used is self._credentials:
                    await self._reload()
                continue
            failures += 1
            harmless = method == "GET" and isinstance(failure, OutcomeUnknown)
            repeat = status == 429 or harmless or isinstance(failure, NotSent)
            if not repeat or failures >= options.get("attempts", 5):
                raise failure
            asked = min(int(retry_after), _LONGEST_RETRY_AFTER) if retry_after.isdecimal() else 0
            await asyncio.sleep(asked * random.uniform(1.0, 1.25) or backoff(failures))

    async def _attempt(
        self,
        used: Credentials,
        method: str,
        target: str,
        data: bytes | None,
        content_type: str,
        timeout: aiohttp.ClientTimeout,
    ) -> aiohttp.ClientResponse | PostAnswer:
        if method != "GET" and not used.proxy:
            body = data or b""
            return await self._poster.post(used, method, target, body, content_type, timeout.total)
        return await self._session.request(
            method,
            URL(used.server + target, encoded=True),
            data=data,
            headers=(*used.headers, ("Content-Type", content_type)),
            ssl=used.tls,
            server_hostname=used.server_name,
            # A SOCKS proxy is the connector's business.
            proxy=used.proxy if used.proxy and used.proxy.scheme != proxies.SOCKS else None,
            timeout=timeout,
            allow_redirects=False,
            middlewares=(_send_once,) if method in ("PUT", "DELETE") else None,
        )

    async def _reload(self) -> None:
        """Requests that need new credentials at the same time share one load."""
        if self._reloading is None or self._reloading.done():
            self._reloading = asyncio.create_task(self._load_or_keep())
        await asyncio.shield(self._reloading)

    async def _load_or_keep(self) -> None:
        good_for = 0.0
        try:
            self._credentials = await self._load()
            good_for = self._credentials.good_for
        except InputError as error:
            log.warning("keeping the old credentials: %s", error)
        self._reload_at = time.monotonic() + max(good_for, _SHORTEST_RELOAD)


@lru_cache(maxsize=16)
def _within(seconds: float) -> aiohttp.ClientTimeout:
    return aiohttp.ClientTimeout(total=seconds)


def _lost(request: str, error: Exception) -> ApiError:
    kind = NotSent if isinstance(error, _NEVER_CONNECTED) else OutcomeUnknown
    return kind(f"{request}: {str(error) or 'timed out'}")


async def _send_once(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """aiohttp repeats a PUT or DELETE whose connection broke, so one that landed seems refused."""
    try:
        return await send(request)
    except LOST as error:
        raise _lost(f"{request.method} {request.url.path}", error) from error
