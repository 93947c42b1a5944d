"""An MCP server on the official SDK.

Usage: mcp_server.py stdio | http | oauth     The HTTP servers print their address.
"""

import os
import secrets
import socket
import sys

import uvicorn
from mcp.server.auth import provider
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions
from mcp.server.mcpserver import Context, Image, MCPServer
from mcp.shared.auth import OAuthToken


class Provider:
    """Consents at once. Its first access token has expired, so that a client has to refresh it."""

    def __init__(self):
        self.clients, self.codes, self.refresh_tokens, self.access_tokens = (
            {},
            {},
            {},
            {},
        )

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client):
        self.clients[client.client_id] = client

    async def authorize(self, client, params):
        code = secrets.token_hex()
        given = params.model_dump(exclude={"state", "scopes"})
        self.codes[code] = provider.AuthorizationCode(
            code=code, client_id=client.client_id, scopes=[], expires_at=2**32, **given
        )
        return provider.construct_redirect_uri(
            str(params.redirect_uri), code=code, state=params.state
        )

    async def load_authorization_code(self, client, code):
        return self.codes.pop(code, None)

    async def exchange_authorization_code(self, client, code):
        return self.issue(client, seconds=0)

    async def load_refresh_token(self, client, token):
        return self.refresh_tokens.pop(token, None)

    async def exchange_refresh_token(self, client, token, scopes):
        return self.issue(client, seconds=3600)

    async def load_access_token(self, token):
        return self.access_tokens.get(token)

    def issue(self, client, seconds):
        access, refresh = secrets.token_hex(), secrets.token_hex()
        owner = {"client_id": client.client_id, "scopes": []}
        self.refresh_tokens[refresh] = provider.RefreshToken(token=refresh, **owner)
        if seconds:
            self.access_tokens[access] = provider.AccessToken(
                token=access, resource=f"{address}/mcp", **owner
            )
        return OAuthToken(
            access_token=access, refresh_token=refresh, expires_in=seconds
        )


mode, auth = sys.argv[1], {}
listener = socket.create_server(("127.0.0.1", 0))
address = f"http://127.0.0.1:{listener.getsockname()[1]}"
if mode == "oauth":
    settings = AuthSettings(
        issuer_url=address,
        resource_server_url=f"{address}/mcp",
        validate_token_resource=False,
        client_registration_options=ClientRegistrationOptions(enabled=True),
    )
    auth = {"auth": settings, "auth_server_provider": Provider()}
server = MCPServer(
    "sample", instructions="Add before you draw.", log_level="ERROR", **auth
)


@server.tool()
def add(numbers: list[int]) -> int:
    return sum(numbers)


@server.tool()
def draw() -> Image:
    return Image(data=b"picture", format="png")


@server.tool()
def greeting(context: Context) -> str:
    request = context.request_context.request
    return request.headers.get("x-greeting", "") if request else os.environ["GREETING"]


@server.tool()
def fail() -> str:
    raise ValueError("out of order")


if mode == "stdio":
    server.run()
else:
    print(f"{address}/mcp", flush=True)
    uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="error")).run(
        [listener]
    )
