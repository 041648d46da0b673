"""How each agent is set up and started. `{provider}` is where its requests belong; `{bystander}` must get none."""

import base64
import json
from dataclasses import dataclass, field

from replies import ACCOUNT, ToolCall
from rig import PROXY

KEY = "made-up-key"
SCREENSHOT = "screen.png"


@dataclass(frozen=True)
class Case:
    """One run of an agent."""

    command: str  # what follows `pixgate run`, or with `served` the whole command
    env: dict[str, str] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)  # under HOME
    transport: str = "http"
    tool: ToolCall | None = None  # how the model opens the screenshot, if it is not attached
    compresses: bool = False
    zooms: bool = False
    served: bool = False  # it follows the manual's recipe for a proxy that stays running


def standing_in_for(name: str, path: str = "") -> dict[str, str]:
    """A config of pixgate's that puts the provider in the place of a built-in one."""
    return {".config/pixgate/config.yaml": json.dumps({"upstreams": {name: {"url": "{provider}" + path}}})}


def made_up_login(plan: str = "plus") -> str:
    """A JSON Web Token that no server would take."""
    account = {"chatgpt_account_id": ACCOUNT, "chatgpt_plan_type": plan, "chatgpt_user_id": "made-up-user"}
    claims = {"exp": 4102444800, "email": "user@example.com", "https://api.openai.com/auth": account}
    parts = (base64.urlsafe_b64encode(json.dumps(part).encode()).rstrip(b"=") for part in ({"alg": "none"}, claims))
    return f"{b'.'.join(parts).decode()}.{KEY}"


def codex_login(token: str) -> dict[str, str]:
    tokens = {"id_token": token, "access_token": token, "refresh_token": KEY, "account_id": ACCOUNT}
    return {".codex/auth.json": json.dumps({"tokens": tokens, "last_refresh": "2099-01-01T00:00:00Z"})}


LOGIN = made_up_login()

CODEX = f"codex exec --skip-git-repo-check Look. --image {SCREENSHOT}"
CODEX_KEY = {"CODEX_API_KEY": f"sk-proj-{KEY}"}
CODEX_LOGIN = {
    **codex_login(LOGIN),
    ".codex/config.toml": 'chatgpt_base_url = "{bystander}/backend-api"',
    **standing_in_for("codex", "/backend-api/codex"),
}
CODEX_OWN_PROVIDER = """
model = "local-model"
model_provider = "mine"
model_providers.mine = { name = "Mine", base_url = "{provider}/v1", env_key = "MY_KEY" }
"""

# Claude Code silently skips an `@file` of this size.
CLAUDE_READ = ToolCall("Read", {"file_path": SCREENSHOT})
CLAUDE_KEY = {"ANTHROPIC_API_KEY": f"sk-ant-{KEY}", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}

OPENCODE = f"opencode run Look. --file {SCREENSHOT} --model"
OPENCODE_OFFLINE = {"OPENCODE_DISABLE_MODELS_FETCH": "1", "npm_config_fetch_retries": "0"}
OPENCODE_LOGIN = {"type": "oauth", "access": LOGIN, "refresh": KEY, "expires": 4102444800000, "accountId": ACCOUNT}
OPENCODE_OWN_PROVIDER = """{
  // The model does not declare that it takes images.
  "provider": {"mine": {
    "npm": "@ai-sdk/openai-compatible",
    "options": {"baseURL": "{env:MY_URL}/v1", "apiKey": "{env:MY_KEY}"},
    "models": {"local-model": {}},
  }},
}"""

KILO = OPENCODE.replace("opencode", "kilo")
KILO_OFFLINE = {"KILO_DISABLE_MODELS_FETCH": "1", "npm_config_fetch_retries": "0"}

GEMINI = "gemini --skip-trust --model gemini-3.1-pro-preview --prompt Look."
GEMINI_AUTH = {"security": {"auth": {"selectedType": "gemini-api-key"}}}
GEMINI_FILES = {".gemini/settings.json": json.dumps(GEMINI_AUTH)} | standing_in_for("gemini")
GEMINI_READ = ToolCall("read_file", {"file_path": SCREENSHOT})

PI = f"pi --offline --print @{SCREENSHOT} Look. --model"
PI_OWN_PROVIDER = {"baseUrl": "{provider}/v1", "api": "openai-completions", "apiKey": KEY, "models": [{"id": "local"}]}

QWEN = f"qwen --prompt @{SCREENSHOT}"
QWEN_OWN_PROVIDER = {
    "security": {"auth": {"selectedType": "openai"}},
    "model": {"name": "local"},
    "modelProviders": {"openai": [{"id": "local", "baseUrl": "{provider}/v1", "envKey": "MY_KEY"}]},
}

OPENCLAW = "openclaw agent --local --agent main --message Look."
OPENCLAW_READ = ToolCall("read", {"path": f"~/project/{SCREENSHOT}"})
OPENCLAW_OWN_PROVIDER = """{
  agents: {$include: './agents.json'},
  models: {providers: {mine: {
    baseUrl: '{provider}/v1', apiKey: '${MY_KEY}', api: 'openai-completions', models: [{id: 'local', name: 'Local'}],
  }}},
}"""

HERMES = f"hermes chat --quiet --query Look. --image {SCREENSHOT}"


def hermes_config(**model: object) -> dict[str, str]:
    return {".hermes/config.yaml": json.dumps({"model": {"default": "local", **model}})}


CASES = {
    "codex-websocket": Case(f"-- {CODEX}", CODEX_KEY, standing_in_for("openai", "/v1"), transport="websocket"),
    "codex-http": Case("--upstream {provider}/v1 -- " + CODEX, CODEX_KEY),
    "codex-chatgpt": Case(f"-- {CODEX}", files=CODEX_LOGIN, compresses=True),
    "codex-own-provider": Case(
        "--upstream {bystander} -- " + CODEX, {"MY_KEY": KEY}, {".codex/config.toml": CODEX_OWN_PROVIDER}
    ),
    "codex-mcp": Case(
        "--mcp --upstream {provider}/v1 -- " + CODEX + " --model gpt-5.5",
        CODEX_KEY | {"PIXGATE_STORE": "../store"},
        transport="websocket",
        zooms=True,
    ),
    "claude-key": Case("-- claude --print Look.", CLAUDE_KEY, standing_in_for("anthropic"), tool=CLAUDE_READ),
    "claude-settings": Case(
        "-- claude --print Look.",
        CLAUDE_KEY | {"ANTHROPIC_BASE_URL": "{bystander}"},
        {".claude/settings.json": json.dumps({"env": {"ANTHROPIC_BASE_URL": "{provider}/gateway"}})},
        tool=CLAUDE_READ,
    ),
    "claude-mcp": Case(
        "--mcp -- claude --print Look.",
        CLAUDE_KEY | {"ENABLE_TOOL_SEARCH": "false"},
        standing_in_for("anthropic"),
        tool=CLAUDE_READ,
        zooms=True,
    ),
    "opencode-openai": Case(
        f"-- {OPENCODE} openai/gpt-5.5", OPENCODE_OFFLINE | {"OPENAI_API_KEY": KEY}, standing_in_for("openai", "/v1")
    ),
    "opencode-anthropic": Case(
        f"-- {OPENCODE} anthropic/claude-haiku-5-5",
        OPENCODE_OFFLINE | {"ANTHROPIC_API_KEY": KEY},
        standing_in_for("anthropic"),
    ),
    "opencode-chatgpt": Case(
        f"-- {OPENCODE} openai/gpt-5.5",
        OPENCODE_OFFLINE,
        {".local/share/opencode/auth.json": json.dumps({"openai": OPENCODE_LOGIN})}
        | standing_in_for("codex", "/backend-api/codex"),
    ),
    "opencode-own-provider": Case(
        f"-- {OPENCODE} mine/local-model",
        OPENCODE_OFFLINE | {"MY_URL": "{provider}", "MY_KEY": KEY},
        {"project/opencode.jsonc": OPENCODE_OWN_PROVIDER},
    ),
    "opencode-mcp": Case(
        f"--mcp -- {OPENCODE} openai/gpt-5.5",
        OPENCODE_OFFLINE | {"OPENAI_API_KEY": KEY},
        standing_in_for("openai", "/v1"),
        zooms=True,
    ),
    "gemini-key": Case(f"-- {GEMINI}", {"GEMINI_API_KEY": KEY}, GEMINI_FILES, tool=GEMINI_READ),
    "pi-openai": Case(f"-- {PI} openai/gpt-5.5", {"OPENAI_API_KEY": KEY}, standing_in_for("openai", "/v1")),
    "pi-anthropic": Case(
        f"-- {PI} anthropic/claude-haiku-5-5", {"ANTHROPIC_API_KEY": KEY}, standing_in_for("anthropic")
    ),
    "pi-own-provider": Case(
        f"-- {PI} mine/local", files={".pi/agent/models.json": json.dumps({"providers": {"mine": PI_OWN_PROVIDER}})}
    ),
    "pi-mcp": Case(
        f"--mcp -- {PI} openai/gpt-5.5", {"OPENAI_API_KEY": KEY}, standing_in_for("openai", "/v1"), zooms=True
    ),
    "hermes-openai": Case(
        f"-- {HERMES}", {"OPENAI_API_KEY": KEY}, hermes_config(provider="openai-api") | standing_in_for("openai", "/v1")
    ),
    "hermes-openrouter": Case(
        f"-- {HERMES}",
        {"OPENROUTER_API_KEY": KEY},
        hermes_config(provider="openrouter") | standing_in_for("openrouter", "/api/v1"),
    ),
    "hermes-custom": Case(
        f"-- {HERMES}", files=hermes_config(provider="custom", base_url="{provider}/v1", api_key=KEY)
    ),
    "kilo-own-provider": Case(
        f"-- {KILO} mine/local-model",
        KILO_OFFLINE | {"MY_URL": "{provider}", "MY_KEY": KEY},
        {".config/kilo/kilo.jsonc": OPENCODE_OWN_PROVIDER},
    ),
    "qwen-own-provider": Case(f"-- {QWEN}", {"MY_KEY": KEY}, {".qwen/settings.json": json.dumps(QWEN_OWN_PROVIDER)}),
    "qwen-variables": Case(
        f"-- {QWEN}", {"OPENAI_API_KEY": KEY, "OPENAI_BASE_URL": "{provider}/v1", "OPENAI_MODEL": "local"}
    ),
    "openclaw-own-provider": Case(
        f"-- {OPENCLAW}",
        {"MY_KEY": KEY},
        {
            ".openclaw/openclaw.json": OPENCLAW_OWN_PROVIDER,
            ".openclaw/agents.json": json.dumps({"defaults": {"model": {"primary": "mine/local"}}}),
        },
        tool=OPENCLAW_READ,
    ),
    "codex-served": Case(
        CODEX,
        CODEX_KEY,
        {".codex/config.toml": f'openai_base_url = "{PROXY}/v1"'} | standing_in_for("openai", "/v1"),
        transport="websocket",
        served=True,
    ),
    "claude-served": Case(
        "claude --print Look.",
        CLAUDE_KEY,
        {".claude/settings.json": json.dumps({"env": {"ANTHROPIC_BASE_URL": f"{PROXY}/anthropic"}})}
        | standing_in_for("anthropic"),
        tool=CLAUDE_READ,
        served=True,
    ),
    "opencode-served": Case(
        f"{OPENCODE} anthropic/claude-haiku-5-5",
        OPENCODE_OFFLINE | {"ANTHROPIC_API_KEY": KEY},
        {
            ".config/opencode/opencode.json": json.dumps(
                {"provider": {"anthropic": {"options": {"baseURL": f"{PROXY}/anthropic/v1"}}}}
            )
        }
        | standing_in_for("anthropic"),
        served=True,
    ),
    "gemini-served": Case(
        GEMINI,
        {"GEMINI_API_KEY": KEY, "GOOGLE_GEMINI_BASE_URL": f"{PROXY}/gemini"},
        GEMINI_FILES,
        tool=GEMINI_READ,
        served=True,
    ),
    "pi-served": Case(
        f"{PI} openai/gpt-5.5",
        {"OPENAI_API_KEY": KEY},
        {".pi/agent/models.json": json.dumps({"providers": {"openai": {"baseUrl": f"{PROXY}/openai/v1"}}})}
        | standing_in_for("openai", "/v1"),
        served=True,
    ),
    "hermes-served": Case(
        HERMES,
        {"OPENAI_API_KEY": KEY},
        hermes_config(provider="openai-api", base_url=f"{PROXY}/openai/v1", supports_vision=True)
        | standing_in_for("openai", "/v1"),
        served=True,
    ),
}
