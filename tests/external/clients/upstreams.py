"""Real agents call the providers by their real host names: each key and each rule of an organisation stays its own."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial

import cases
import hosts
import launch
import provider
import rig
from cases import KEY, SCREENSHOT, Case
from hosts import ANTHROPIC, CHATGPT, DEEPSEEK, REGIONAL, Hosts
from provider import Request
from replies import Json, Reply, ToolCall, accounts
from rig import require

DEEPSEEK_KEY = "sk-deepseeks-own"
TEXT_ONLY = "deepseek-v4-pro"
SEEING = "deepseek-flash"
DESCRIPTION = "Soft fields of colour."

CLAUDE_TOKENS = {"accessToken": f"sk-ant-oat01-{KEY}", "expiresAt": 4102444800000, "scopes": ["user:inference"]}
CLAUDE_LOGIN = {
    ".claude/.credentials.json": json.dumps({"claudeAiOauth": CLAUDE_TOKENS | {"subscriptionType": "enterprise"}})
}
OPENCODE_LOGIN = {".local/share/opencode/auth.json": json.dumps({"openai": cases.OPENCODE_LOGIN})}

# Claude Code, Codex and OpenCode are signed in to their usual provider.
ON_DEEPSEEK = {
    "claude": Case("claude --print Look.", files=CLAUDE_LOGIN, tool=cases.CLAUDE_READ),
    "codex": Case(f"{cases.CODEX} --model {TEXT_ONLY}", files=cases.codex_login(cases.LOGIN)),
    "opencode": Case(f"{cases.OPENCODE} deepseek/{TEXT_ONLY}", cases.OPENCODE_OFFLINE, OPENCODE_LOGIN),
    "kilo": Case(f"{cases.KILO} deepseek/{TEXT_ONLY}", cases.KILO_OFFLINE),
    "pi": Case(f"{cases.PI} {TEXT_ONLY}"),
    "hermes": Case(f"{cases.HERMES} --model {TEXT_ONLY}"),
    "qwen": Case(f"{cases.QWEN} --model {TEXT_ONLY}"),
    "openclaw": Case(f"{cases.OPENCLAW} --model deepseek/{TEXT_ONLY}", tool=cases.OPENCLAW_READ),
}


def check_deepseek(case: Case) -> str:
    """With one flag and DeepSeek's key, a text-only model learns what the screenshot shows."""
    env = case.env | {"DEEPSEEK_API_KEY": DEEPSEEK_KEY}
    models = {f"{DEEPSEEK}/v1/models": {"data": [{"id": TEXT_ONLY}, {"id": SEEING}]}}
    seen = take_turn(replace(case, command=f"--upstream deepseek -- {case.command}", env=env), models)
    for visit in seen.visits:
        text = json.dumps(visit.headers)
        require((KEY if visit.host == DEEPSEEK else DEEPSEEK_KEY) not in text, f"{visit.host} got another's key")
    for request in seen.requests:
        require(request.headers["host"] == DEEPSEEK, f"{request.headers['host']} ran a model")
        require(request.headers.get("authorization") == f"Bearer {DEEPSEEK_KEY}", "a request came without the key")
        require(request.body["model"] == SEEING or not request.images, "the text-only model was sent an image")
    told = [request for request in seen.requests if request.tools and DESCRIPTION in json.dumps(request.body)]
    require(told, "the model was not told what the screenshot shows")
    return f"{told[0].body['model']} got a description at {told[0].path}"


def check_claude_policy() -> str:
    """A rule that only Anthropic's server knows still keeps Claude Code from reading the screenshot."""
    settings: Json = {"uuid": "1", "checksum": "sha256:1", "settings": {"permissions": {"deny": ["Read(*.png)"]}}}
    case = Case("-- claude --print Look.", files=CLAUDE_LOGIN, tool=cases.CLAUDE_READ)
    require(take_turn(case, {}).images, "the screenshot was not read even without the rule")
    require(not take_turn(case, {f"{ANTHROPIC}/api/claude_code/settings": settings}).images, "the rule did not apply")
    return "the deny rule applied"


def check_codex_workspace() -> str:
    """The proxy has an access token here, which Codex is not given."""
    pages = {
        f"{CHATGPT}/backend-api/wham/accounts/check": accounts(f"https://{REGIONAL}", "us"),
        f"{CHATGPT}/backend-api/wham/config/bundle": {},
    }
    login = cases.codex_login(cases.made_up_login("business"))
    case = Case(f"-- {cases.CODEX}", {"PIXGATE_ACCESS_TOKEN": "made-up-access-token"}, login)
    seen = take_turn(case, pages)
    turns = [visit for visit in seen.visits if visit.path.endswith("/responses")]
    routes = {(visit.host, visit.headers.get("x-openai-account-routing-override")) for visit in turns}
    require(routes == {(REGIONAL, "us")} and seen.images, f"the turns went to {routes}")
    return f"every turn went to {REGIONAL}"


def take_turn(case: Case, pages: Mapping[str, Json]) -> Hosts:
    with hosts.serve(Model(case.tool).reply, pages) as seen:
        screenshot = {SCREENSHOT: rig.encode(rig.photo((320, 200)), "PNG")}
        output = launch.run(replace(case, env=case.env | seen.variables), {}, screenshot)
    require(provider.ANSWER in output, f"the answer was not shown:\n{output}")
    return seen


@dataclass
class Model:
    """Describes an image for pixgate. For the agent, it opens the screenshot once if asked to, and then answers."""

    tool: ToolCall | None

    def reply(self, request: Request) -> Reply:
        if request.body["model"] == SEEING:
            return DESCRIPTION
        if self.tool and self.tool.name in request.tools:
            call, self.tool = self.tool, None
            return call
        return provider.ANSWER


CHECKS: dict[str, Callable[[], str]] = {
    **{f"{agent}-deepseek": partial(check_deepseek, case) for agent, case in ON_DEEPSEEK.items()},
    "claude-policy": check_claude_policy,
    "codex-workspace": check_codex_workspace,
}

if __name__ == "__main__":
    rig.run_checks(launch.select(CHECKS))
