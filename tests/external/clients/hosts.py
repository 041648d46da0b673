"""The providers under their real host names, so that neither pixgate nor an agent needs to be told of an imitation.

The names lead to loopback only in the mount namespace that `run` makes, where nothing else can be reached.
"""

import ssl
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import trustme
from aiohttp import web

import provider
from provider import Provider, Script
from replies import Json

DEEPSEEK = "api.deepseek.com"
ANTHROPIC = "api.anthropic.com"
OPENAI = "api.openai.com"
CHATGPT = "chatgpt.com"
# The backend of a ChatGPT workspace that must stay in one region.
REGIONAL = "us.chatgpt.com"

# The routes at which each host runs a model. DeepSeek's are those of api-docs.deepseek.com.
ROUTES = {
    DEEPSEEK: {"/chat/completions", "/v1/chat/completions", "/responses", "/v1/responses", "/anthropic/v1/messages"},
    ANTHROPIC: {"/v1/messages"},
    OPENAI: {"/v1/chat/completions", "/v1/responses"},
    CHATGPT: {"/backend-api/codex/responses"},
    REGIONAL: {"/backend-api/codex/responses"},
}


@dataclass(frozen=True)
class Visit:
    """The head of any request."""

    host: str
    path: str
    headers: dict[str, str]


class Hosts(Provider):
    """Runs models only at `ROUTES`. `pages` has the JSON for other addresses, such as `chatgpt.com/path`."""

    def __init__(self, script: Script, pages: Mapping[str, Json]) -> None:
        super().__init__(script, websocket=False)
        self.visits: list[Visit] = []
        # These variables make the agents and pixgate trust the certificate.
        self.variables: dict[str, str] = {}
        self._pages = pages

    async def handle(self, http: web.Request) -> web.StreamResponse:
        """Answers any HTTP request."""
        self.visits.append(Visit(http.host, http.path, {name.lower(): value for name, value in http.headers.items()}))
        if (page := self._pages.get(http.host + http.path)) is not None:
            return web.json_response(page)
        if http.path.removesuffix("/count_tokens") not in ROUTES[http.host]:
            return web.json_response({"error": {"message": "no such route"}}, status=404)
        return await super().handle(http)


@contextmanager
def serve(script: Script, pages: Mapping[str, Json]) -> Iterator[Hosts]:
    """Answers for every host in `ROUTES`."""
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert(*ROUTES).configure_cert(tls)
    hosts = Hosts(script, pages)
    with tempfile.TemporaryDirectory() as folder, provider.listening(hosts, tls):
        names, certificate = Path(folder, "hosts"), Path(folder, "ca.pem")
        names.write_text(f"127.0.0.1 localhost {' '.join(ROUTES)}\n")
        authority.cert_pem.write_to_path(str(certificate))
        hosts.variables = dict.fromkeys(("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"), str(certificate))
        subprocess.check_call(["mount", "--bind", names, "/etc/hosts"])
        try:
            yield hosts
        finally:
            subprocess.check_call(["umount", "/etc/hosts"])
