"""The MCP server over streamable HTTP."""

import socket
from collections.abc import Callable, Mapping

from pydantic import AnyHttpUrl

from memshelf.base import limits
from memshelf.base.errors import ConfigError, needs_extra
from memshelf.tools.mcp.access import Access, Tokens, in_url
from memshelf.tools.mcp_server import Context, Offer, server_of

with needs_extra("mcp"):
    import uvicorn
    from mcp.server.auth.provider import AccessToken
    from mcp.server.auth.settings import AuthSettings
    from mcp.server.transport_security import TransportSecuritySettings
    from starlette.applications import Starlette

_LARGEST_REQUEST = 16 * limits.TEXT_CHARACTERS  # bytes: a text at its limit, with every character escaped


def serve_http(offers: Mapping[str, Offer], access: Access, announce: Callable[[str], object]) -> None:
    """Serve until interrupted. `offers` has each token's agent, or else one agent. `announce` is given the URL."""
    # An access log would keep a token that a client put in the URL by mistake.
    config = uvicorn.Config(_app(offers, access), access_log=False, log_level="warning", ws="none")
    with _listen(access) as listener:
        announce(f"http://{in_url(access.host)}:{listener.getsockname()[1]}/mcp")
        uvicorn.Server(config).run([listener])


def _app(offers: Mapping[str, Offer], access: Access) -> Starlette:
    def offer_for(context: Context) -> Offer:
        if access.tokens is None:
            [only] = offers.values()
            return only
        assert context.request is not None
        return offers[context.request.user.username]

    hosts = access.allowed_hosts
    origins = [f"{scheme}://{host}" for scheme in ("http", "https") for host in hosts]
    # Tokens are checked only if the library has both settings and a verifier. The issuer is required, and unused.
    auth = AuthSettings(issuer_url=AnyHttpUrl("http://localhost"), resource_server_url=None)
    return server_of(offer_for).streamable_http_app(
        stateless_http=True,  # each request stands on its own token, and clients outlive a restart
        json_response=True,
        max_request_body_size=_LARGEST_REQUEST,
        transport_security=TransportSecuritySettings(allowed_hosts=hosts, allowed_origins=origins),
        auth=auth if access.tokens else None,
        token_verifier=_Verifier(access.tokens) if access.tokens else None,
    )


class _Verifier:
    def __init__(self, tokens: Tokens) -> None:
        self._tokens = tokens

    async def verify_token(self, token: str) -> AccessToken | None:
        agent = self._tokens.agent_of(token)
        return None if agent is None else AccessToken(token="", client_id=agent, scopes=[])


def _listen(access: Access) -> socket.socket:
    family = socket.AF_INET6 if ":" in access.host else socket.AF_INET
    try:
        listener = socket.create_server((access.host, access.port), family=family)
    except OSError as error:
        raise ConfigError(f"Cannot listen: {error.strerror}. Choose another --host or --port.") from None
    # asyncio sets this only on sockets of its own making, and without it each reply waits 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
