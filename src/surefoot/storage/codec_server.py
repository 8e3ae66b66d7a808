"""The codec server, through which Temporal's UI and CLI show encrypted and stored payloads.

Needs the `console` extra.
"""

from __future__ import annotations

import dataclasses
import hmac
from collections.abc import Sequence

from google.protobuf import json_format
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from temporalio.api.common.v1 import Payload, Payloads
from temporalio.common import RawValue
from temporalio.converter import DataConverter, DefaultPayloadConverter

from surefoot.errors import SurefootError, UsageError
from surefoot.proxies import Proxies

_MAX_BODY_BYTES = 64 * 1024 * 1024
_MIN_TOKEN_CHARS = 16


class Access:
    """Who may use the endpoint, which is to say who may read every run."""

    def __init__(
        self,
        *,
        origins: Sequence[str] = (),
        token: str | None = None,
        proxies: Sequence[str] = (),
        user_header: str = "X-Forwarded-User",
    ) -> None:
        if not token and not proxies:
            raise UsageError("The codec endpoint needs a token, or a proxy to trust.")
        if token and (len(token) < _MIN_TOKEN_CHARS or "/" in token):
            raise UsageError(
                f"The codec endpoint's token needs {_MIN_TOKEN_CHARS} characters or more, and no "
                "slash. Make one with `openssl rand -hex 24`."
            )
        if any("://" not in origin or "*" in origin for origin in origins):
            raise UsageError("Name each origin in full, such as https://temporal.example.com.")
        self._proxies = Proxies(proxies)
        self.origins = ["/".join(origin.split("/")[:3]) for origin in origins]
        self._token = token
        self._user_header = user_header

    def check(self, request: Request) -> None:
        if (origin := request.headers.get("origin")) and origin not in self.origins:
            raise HTTPException(403, "This origin is not allowed. Name it with --ui-url.")
        if not (self._has_token(request) or self._comes_by_proxy(request)):
            raise HTTPException(401, "Give the codec endpoint's token.")

    def _has_token(self, request: Request) -> bool:
        # The UI cannot be given a header to send, but its endpoint can have a path.
        offered = request.path_params.get("prefix", "").split("/")[0]
        bearer = request.headers.get("authorization", "").removeprefix("Bearer ")
        return any(
            self._token and hmac.compare_digest(each.encode(), self._token.encode())
            for each in (offered, bearer)
        )

    def _comes_by_proxy(self, request: Request) -> bool:
        return self._proxies.include(request.client) and bool(
            request.headers.get(self._user_header)
        )


def codec_app(converter: DataConverter, access: Access) -> Starlette:
    """Serves `encode`, `decode` and `download`, at any depth, as `converter` would do them."""
    raw = dataclasses.replace(converter, payload_converter_class=DefaultPayloadConverter)

    async def encode(_: Request, payloads: Sequence[Payload]) -> list[Payload]:
        # Nothing is stored: with no run to own it, it could never be pruned.
        return await raw.payload_codec.encode(payloads) if raw.payload_codec else [*payloads]

    async def decode(request: Request, payloads: Sequence[Payload]) -> list[Payload]:
        keep_claims = request.query_params.get("preserveStorageRefs") == "true"
        return [
            payload
            if keep_claims and payload.external_payloads
            else (await raw.decode([payload], [RawValue]))[0].payload
            for payload in payloads
        ]

    actions = {"encode": encode, "decode": decode, "download": decode}

    async def handle(request: Request) -> Response:
        access.check(request)
        if not (action := actions.get(request.path_params["action"])):
            raise HTTPException(404)
        try:
            payloads = Payloads(payloads=await action(request, await _payloads(request)))
        except SurefootError as error:
            raise HTTPException(422, str(error)) from error
        body = json_format.MessageToJson(payloads, indent=None)
        return Response(body, media_type="application/json", headers={"Cache-Control": "no-store"})

    cors = Middleware(
        CORSMiddleware,
        allow_origins=access.origins,
        allow_methods=["POST"],
        allow_headers=["Content-Type", "X-Namespace", "Authorization", "Authorization-Extras"],
        allow_credentials=True,
        allow_private_network=True,
    )
    paths = "/{action}", "/{prefix:path}/{action}"
    return Starlette(
        routes=[Route(path, handle, methods=["POST"]) for path in paths], middleware=[cors]
    )


async def _payloads(request: Request) -> Sequence[Payload]:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > _MAX_BODY_BYTES:
            raise HTTPException(413)
    try:
        return json_format.Parse(bytes(body), Payloads(), ignore_unknown_fields=True).payloads
    except (json_format.ParseError, ValueError) as error:
        raise HTTPException(400, 'Send {"payloads": [...]} as protobuf JSON.') from error
