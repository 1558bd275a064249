"""Limits on how fast and how much a client may send."""

import threading
import time
from collections import OrderedDict

from fastapi import HTTPException, Request
from fastapi.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_BODY_BYTES = 500_000
_REMEMBERED = 50_000


class RateLimit:
    """A token bucket for each key: `burst` requests at once, and `per_second` from then on."""

    def __init__(self, per_second: float, burst: int) -> None:
        self._rate, self._burst = per_second, burst
        self._buckets: OrderedDict[str, tuple[float, float]] = OrderedDict()
        self._lock = threading.Lock()

    def spend(self, key: str) -> None:
        with self._lock:
            now = time.monotonic()
            left, then = self._buckets.pop(key, (self._burst, now))
            left = min(self._burst, left + (now - then) * self._rate)
            self._buckets[key] = left - (left >= 1), now
            if len(self._buckets) > _REMEMBERED:
                self._buckets.popitem(last=False)
        if left < 1:
            raise HTTPException(429, "Too many requests. Please wait.", {"Retry-After": "1"})


def address(request: Request) -> str:
    return request.client.host if request.client else ""


class Guarded:
    """Refuses large bodies before they are parsed, and sets the same headers on every reply."""

    _HEADERS = (
        (b"content-security-policy", b"default-src 'self'; img-src data:; base-uri 'none'"),
        (b"referrer-policy", b"no-referrer"),  # the status page's address holds the token
        (b"x-content-type-options", b"nosniff"),
        (b"cache-control", b"no-store"),
    )

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        body, more = b"", True
        while more:
            message = await receive()
            body, more = body + message.get("body", b""), message.get("more_body", False)
            if len(body) > MAX_BODY_BYTES:
                detail = f"A request may hold at most {MAX_BODY_BYTES} bytes."
                return await JSONResponse({"detail": detail}, 413)(scope, receive, send)
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *self._HEADERS]
            await send(message)

        return await self._app(scope, replay, send_with_headers)
