//! Points any other command at pixgate, through the variables that the official SDKs read.

use std::path::PathBuf;

use super::{Context, Plan, set_by_project};
use crate::{cli::run::routes::SDK_PROVIDERS, domain::dialect::Dialect};

struct Sdk {
    provider: &'static str,
    /// The SDK's own variable, then those that other libraries read instead.
    variables: &'static [&'static str],
    suffix: &'static str,
    /// The dialect and the key's variable, if other providers serve this SDK too.
    elsewhere: Option<(Dialect, &'static str)>,
}

const SDKS: [Sdk; 4] = [
    Sdk {
        provider: "openai",
        variables: &["OPENAI_BASE_URL", "OPENAI_API_BASE"],
        suffix: "/v1",
        elsewhere: Some((Dialect::Chat, "OPENAI_API_KEY")),
    },
    Sdk {
        provider: "anthropic",
        variables: &["ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL"],
        suffix: "",
        elsewhere: Some((Dialect::Anthropic, "ANTHROPIC_API_KEY")),
    },
    Sdk { provider: "gemini", variables: &["GOOGLE_GEMINI_BASE_URL"], suffix: "", elsewhere: None },
    Sdk { provider: "ollama", variables: &["OLLAMA_HOST"], suffix: "", elsewhere: None },
];

/// Either variable makes Google's SDKs call Vertex instead of the Gemini API.
const VERTEX_SWITCHES: [&str; 2] = ["GOOGLE_GENAI_USE_ENTERPRISE", "GOOGLE_GENAI_USE_VERTEXAI"];

pub fn plan(context: &Context, plan: &mut Plan) -> anyhow::Result<()> {
    for sdk in &SDKS {
        if !point_at_chosen_provider(sdk, context, plan)? {
            set_base_url(sdk, context, plan);
        }
    }
    plan.decline_mcp(context, "add `pixgate mcp` to its settings");
    Ok(())
}

/// Returns whether the SDK now calls the chosen provider in place of its own.
fn point_at_chosen_provider(sdk: &Sdk, context: &Context, plan: &mut Plan) -> anyhow::Result<bool> {
    let (Some(chosen), Some((dialect, key_variable))) = (plan.routes.chosen(), sdk.elsewhere) else { return Ok(false) };
    let own_key = values(key_variable, context).next();
    let own_urls: Vec<_> = sdk.variables.iter().flat_map(|name| values(name, context)).collect();
    // A program that has the chosen provider's own SDK, and a key for this one, may well use both.
    let uses_both = SDK_PROVIDERS.contains(&&*chosen.name) && own_key.is_some();
    // The key of a base URL must be replaced along with it.
    let is_overruled = |url: &String| plan.routes.overrules(url) && plan.routes.can_supply_key();
    // The Codex backend is called through OpenAI's SDK, though not with Chat Completions.
    let is_served = chosen.serves.contains(&dialect) || (chosen.name == "codex" && sdk.provider == "openai");
    if chosen.name == sdk.provider || !is_served || uses_both || !own_urls.iter().all(is_overruled) {
        return Ok(false);
    }

    // Without the provider's variable, the program may have a key of its own for it, and the proxy judges that.
    let own_key = own_key.as_deref().filter(|_| own_urls.is_empty());
    if plan.routes.can_supply_key() && plan.routes.replaces_login(sdk.provider, own_key) {
        let key = plan.routes.keyed()?.key;
        plan.set(key_variable, key);
    }
    let Some(url) = plan.routes.upstream() else { return Ok(false) };
    let exported = sdk.variables[1..].iter().filter(|name| values(name, context).next().is_some());
    for variable in exported.chain(&sdk.variables[..1]) {
        plan.set(variable, url.clone() + sdk.suffix);
    }
    Ok(true)
}

fn set_base_url(sdk: &Sdk, context: &Context, plan: &mut Plan) {
    let exported: Vec<_> = sdk.variables.iter().filter_map(|&name| Some((name, context.var(name)?))).collect();
    for &(variable, value) in &exported {
        let base_url = if sdk.provider == "ollama" { ollama_url(value) } else { value.to_owned() };
        if let Some(url) = plan.reroute(variable, &base_url) {
            plan.set(variable, url);
        }
    }
    if !exported.is_empty() {
        return;
    }

    // `.env` loaders do not override the environment. If we set the variable, the file's key would go to the default
    // provider instead of the file's URL.
    for file in dotenv_files(context) {
        if let Some(variable) = sdk.variables.iter().find(|name| context.dotenv(&file, name).is_some()) {
            return plan.notices.push(set_by_project(variable, &file));
        }
    }
    // If a variable selects Vertex, Google's Python SDK (`google-genai` 3.12) still reads the Gemini API's base URL. It
    // would send Vertex's token there.
    if sdk.provider == "gemini"
        && let Some(switch) = VERTEX_SWITCHES.into_iter().find(|switch| may_be_on(switch, context))
    {
        return plan.notices.push(format!("{switch} selects Vertex, so the requests of Google's SDK go direct"));
    }
    if let Some(url) = plan.routes.provider(sdk.provider) {
        plan.set(sdk.variables[0], url + sdk.suffix);
    }
}

fn may_be_on(switch: &str, context: &Context) -> bool {
    values(switch, context).any(|value| matches!(value.trim().to_ascii_lowercase().as_str(), "true" | "1"))
}

/// Returns the values that the program may find for a variable. We cannot tell which `.env` file it loads.
fn values<'a>(name: &'a str, context: &'a Context) -> impl Iterator<Item = String> + 'a {
    let in_files = dotenv_files(context).into_iter().filter_map(|file| context.dotenv(file, name));
    context.var(name).map(str::to_owned).into_iter().chain(in_files)
}

fn dotenv_files(context: &Context) -> Vec<PathBuf> {
    context.cwd.ancestors().flat_map(|folder| [folder.join(".env"), folder.join(".env.local")]).collect()
}

/// `OLLAMA_HOST` may leave out the scheme and the port.
fn ollama_url(host: &str) -> String {
    if host.contains("://") {
        return host.to_owned();
    }
    let (authority, path) = host.split_at(host.find('/').unwrap_or(host.len()));
    let has_port = authority.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
    format!("http://{authority}{}{path}", if has_port { "" } else { ":11434" })
}
