"""The routes, and what every answer goes through."""

from __future__ import annotations

import hashlib
from collections.abc import Awaitable, Callable
from pathlib import Path

from starlette.applications import Starlette
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.gzip import GZipMiddleware
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from surefoot.console.access import Access
from surefoot.console.api import Api
from surefoot.console.rights import Right
from surefoot.errors import DecisionError, RunNotFound, SurefootError, UsageError

Endpoint = Callable[[Request], Awaitable[Response]]

_STATIC = Path(__file__).with_name("static")
# Not `mimetypes`: some systems call a script text/plain, and a browser then refuses it.
_MEDIA = {
    ".html": "text/html",
    ".js": "text/javascript",
    ".css": "text/css",
    ".svg": "image/svg+xml",
}
_STATUS = {UsageError: 400, RunNotFound: 404, DecisionError: 409}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def console_app(api: Api, access: Access) -> ASGIApp:
    def route(method: str, path: str, endpoint: Endpoint, right: Right = "view") -> Route:
        async def admitted(request: Request) -> Response:
            access.check_origin(request)
            request.state.visitor = visitor = access.identify(request)
            visitor.needs(right)
            return await endpoint(request)

        return Route(f"/api/{path}", admitted, methods=[method])

    routes = [
        route("GET", "session", api.session),
        route("GET", "requests", api.requests),
        route("GET", "request", api.request),
        route("GET", "related", api.related),
        route("POST", "decisions", api.decide, "decide"),
        route("GET", "history", api.history),
        route("GET", "history/export", api.export),
        route("GET", "runs", api.runs),
        route("GET", "run", api.run),
        route("GET", "step", api.step),
        route("GET", "live", api.live),
        route("GET", "reliability", api.reliability),
        route("GET", "schedules", api.schedules),
        route("GET", "operations", api.operations),
        route("GET", "operations/preview", api.preview, "operate"),
        route("POST", "operations", api.operate, "operate"),
        route("GET", "pauses", api.pauses),
        route("POST", "pauses", api.pause, "operate"),
        _file("/", _STATIC / "index.html"),
        *(
            _file(f"/static/{path.relative_to(_STATIC).as_posix()}", path)
            for path in _STATIC.rglob("*")
            if path.suffix in _MEDIA
        ),
    ]
    app = Starlette(
        routes=routes,
        middleware=[Middleware(GZipMiddleware, compresslevel=1)],
        exception_handlers={HTTPException: _refusal, SurefootError: _refusal},
    )
    return _guarded(app, access)


def _guarded(app: ASGIApp, access: Access) -> ASGIApp:
    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        request = Request(scope)
        try:
            access.check_host(request)
        except HTTPException as error:
            await (await _refusal(request, error))(scope, receive, with_headers)
        else:
            await app(scope, receive, with_headers)

    return guarded


def _file(url: str, path: Path) -> Route:
    content = path.read_bytes()
    headers = {"ETag": f'"{hashlib.sha256(content).hexdigest()[:16]}"', "Cache-Control": "no-cache"}

    async def serve(request: Request) -> Response:
        if request.headers.get("if-none-match") == headers["ETag"]:
            return Response(status_code=304, headers=headers)
        return Response(content, headers=headers, media_type=_MEDIA[path.suffix])

    return Route(url, serve)


async def _refusal(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return JSONResponse({"error": error.detail}, error.status_code, error.headers)
    status = next((code for kind, code in _STATUS.items() if isinstance(error, kind)), 503)
    return JSONResponse({"error": str(error)}, status)
