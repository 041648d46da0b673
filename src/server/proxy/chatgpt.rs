//! Keeps a ChatGPT workspace's requests in the region that its organisation has chosen.
//!
//! Codex asks ChatGPT for the workspace's backend, and sends its turns there with a header that names the region. It does
//! neither behind a base URL with another origin, whatever the path (0.177.3, `workspace_routing.rs`). So the proxy does
//! both in its place.

use std::{collections::HashMap, sync::Mutex, time::Duration};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use http::{HeaderMap, HeaderValue, StatusCode, header};
use serde::Deserialize;
use serde_json::Value;
use tokio::time::timeout;

use super::error::ProxyError;
use crate::{
    domain::provider::{BaseUrl, Upstream},
    services::http::Client,
};

pub const ACCOUNT: &str = "chatgpt-account-id";
const REGION: &str = "x-openai-account-routing-override";

/// ChatGPT gives this in place of a backend or a region.
const UNCONSTRAINED: &str = "NO_CONSTRAINT";

/// These plans belong to no organisation.
const PERSONAL_PLANS: [&str; 4] = ["free", "go", "plus", "pro"];

/// This is Codex's own limit.
const TIME_LIMIT: Duration = Duration::from_secs(15);

const MAX_LOGINS: usize = 1024;

/// The backends that ChatGPT has named. Like Codex, the proxy asks again whenever a login is refreshed.
#[derive(Default)]
pub struct Workspaces(Mutex<HashMap<blake3::Hash, Backend>>);

#[derive(Clone)]
struct Backend {
    url: BaseUrl,
    region: Option<HeaderValue>,
}

#[derive(Deserialize)]
struct Accounts {
    accounts: Vec<Account>,
}

#[derive(Deserialize)]
struct Account {
    id: String,
    workspace_backend_origin: Option<String>,
    account_routing_override: Option<String>,
}

/// Whether this is a turn that Codex would have routed.
pub fn needs_routing(upstream: &Upstream, path: &str, headers: &HeaderMap) -> bool {
    let text = |name: &str| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let is_personal = || {
        let claims = claims(text("authorization").trim_start_matches("Bearer "));
        claims.is_some_and(|claims| PERSONAL_PLANS.iter().any(|plan| claims["chatgpt_plan_type"] == *plan))
    };
    headers.contains_key(ACCOUNT)
        && !headers.contains_key(REGION)
        && text("originator").to_ascii_lowercase().starts_with("codex")
        && path.contains("/responses")
        && upstream.url.provider().is_some_and(|provider| provider.name == "codex")
        && !is_personal()
}

/// Returns what a login's token says of its account, if it is a JSON Web Token of OpenAI's.
pub fn claims(token: &str) -> Option<Value> {
    let payload = URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?;
    serde_json::from_slice::<Value>(&payload).ok()?.get_mut("https://api.openai.com/auth").map(Value::take)
}

impl Workspaces {
    /// Adds the region to `headers`, and returns `upstream` at the workspace's backend. As in Codex, no turn is sent
    /// while that is unknown.
    pub async fn route(
        &self,
        client: &Client,
        upstream: &Upstream,
        headers: &mut HeaderMap,
    ) -> Result<Upstream, ProxyError> {
        let names = [header::AUTHORIZATION.as_str(), ACCOUNT, "x-openai-fedramp", "originator", "user-agent"];
        let login: HeaderMap = headers
            .iter()
            .filter(|(name, _)| names.contains(&name.as_str()))
            .map(|(name, value)| (name.clone(), value.clone()))
            .collect();
        let mut hasher = blake3::Hasher::new();
        hasher.update(upstream.url.authority().as_bytes());
        for value in names.iter().filter_map(|name| login.get(*name)) {
            hasher.update(b"\n").update(value.as_bytes());
        }
        let id = hasher.finalize();

        let known = self.0.lock().ok().and_then(|known| known.get(&id).cloned());
        let backend = match known {
            Some(backend) => backend,
            None => ask(client, &upstream.url, &login).await?,
        };
        if let Ok(mut known) = self.0.lock() {
            if known.len() >= MAX_LOGINS {
                known.clear();
            }
            known.insert(id, backend.clone());
        }
        if let Some(region) = backend.region {
            headers.insert(REGION, region);
        }
        Ok(Upstream { url: backend.url, ..upstream.clone() })
    }
}

async fn ask(client: &Client, url: &BaseUrl, login: &HeaderMap) -> Result<Backend, ProxyError> {
    let unknown = |cause: &dyn ToString| ProxyError::UnknownWorkspace(cause.to_string());
    let uri = url.outside("/codex").join("/wham/accounts/check", None, None).map_err(|_| ProxyError::BadTarget)?;
    let answer = timeout(TIME_LIMIT, client.get_or_post(uri, login, None)).await;
    match answer.map_err(|cause| unknown(&cause))?.map_err(|cause| unknown(&cause))? {
        (StatusCode::UNAUTHORIZED, _) => Err(ProxyError::ExpiredLogin),
        (StatusCode::OK, body) => {
            let account = login.get(ACCOUNT).map(HeaderValue::as_bytes).unwrap_or_default();
            backend(&body, account, url).ok_or_else(|| unknown(&"its answer names none"))
        }
        (status, _) => Err(unknown(&format_args!("it answered {status}"))),
    }
}

fn backend(answer: &[u8], account: &[u8], usual: &BaseUrl) -> Option<Backend> {
    let Accounts { accounts } = serde_json::from_slice(answer).ok()?;
    let account = accounts.into_iter().find(|entry| entry.id.as_bytes() == account)?;
    let url = match account.workspace_backend_origin?.as_str() {
        UNCONSTRAINED => usual.clone(),
        origin if origin.starts_with("https://") => {
            format!("{}{}", origin.trim_end_matches('/'), usual.path()).parse().ok()?
        }
        _ => return None,
    };
    let region = Some(account.account_routing_override?).filter(|region| region != UNCONSTRAINED);
    Some(Backend { url, region: region.map(HeaderValue::try_from).transpose().ok()? })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const USUAL: &str = "https://chatgpt.com/backend-api/codex";

    #[test]
    fn the_accounts_own_entry_gives_the_backend_and_the_region() {
        let found = |origin: Value, region: Value| {
            let entry = json!({"id": "mine", "workspace_backend_origin": origin, "account_routing_override": region});
            let answer = json!({"accounts": [{"id": "other"}, entry]}).to_string();
            let Backend { url, region } = backend(answer.as_bytes(), b"mine", &USUAL.parse().unwrap())?;
            Some(format!("{url} {region:?}"))
        };
        let regional = r#"https://us.chatgpt.com/backend-api/codex Some("us")"#;
        assert_eq!(found(json!("https://us.chatgpt.com/"), json!("us")).unwrap(), regional);
        assert_eq!(found(json!(UNCONSTRAINED), json!(UNCONSTRAINED)).unwrap(), format!("{USUAL} None"));
        assert_eq!(found(json!("http://us.chatgpt.com"), json!("us")), None);
        assert_eq!(found(json!("https://us.chatgpt.com"), Value::Null), None);
    }

    #[test]
    fn only_codexs_turns_for_an_organisation_at_chatgpt_are_routed() {
        let needs = |url: &str, path, originator: &str, plan| {
            let claims = json!({"https://api.openai.com/auth": {"chatgpt_plan_type": plan}}).to_string();
            let token = format!("Bearer e30.{}.1", URL_SAFE_NO_PAD.encode(claims));
            let headers = [("authorization", &*token), (ACCOUNT, "mine"), ("originator", originator)];
            let headers = headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
            needs_routing(&Upstream::new("codex", url.parse().unwrap()), path, &headers)
        };
        assert!(needs(USUAL, "/v1/responses", "codex_exec", "enterprise"));
        assert!(needs(USUAL, "/v1/responses/compact", "Codex Desktop", "next-years-plan"));
        assert!(!needs(USUAL, "/v1/responses", "codex_exec", "plus"));
        assert!(!needs(USUAL, "/v1/models", "codex_exec", "enterprise"));
        assert!(!needs(USUAL, "/v1/responses", "opencode", "enterprise"));
        assert!(!needs("https://gateway.test", "/v1/responses", "codex_exec", "enterprise"));
    }
}
