//! Asks Ollama how much context it gives a model. It cuts a longer prompt without an error.

use serde::Deserialize;
use tokio::time::timeout;

use super::{ASK_TIMEOUT, Discovery};
use crate::{
    domain::{digest::Digest, provider::ModelKey},
    services::{http::Credentials, store::Namespace},
};

/// Ollama gives a model this many tokens unless it has a large GPU or is told otherwise.
const SMALLEST_DEFAULT: usize = 4096;

/// The answer of `/api/ps`.
#[derive(Deserialize)]
struct Running {
    models: Vec<RunningModel>,
}

#[derive(Deserialize)]
struct RunningModel {
    name: String,
    context_length: Option<usize>,
}

impl Discovery {
    /// Ollama tells only of a model that is loaded. The last answer is kept, so that a conversation is sent the same
    /// text after a pause in which its model was unloaded.
    pub(super) async fn ollama_context(&self, credentials: &Credentials, model: &str) -> Option<usize> {
        let target = ModelKey::new(&credentials.upstream, model).digest();
        let key = Namespace::Renditions.key(Digest::of_parts(&[b"num_ctx", target.as_bytes()]));
        let last = self.store.get(key).await.and_then(|stored| serde_json::from_slice(&stored).ok());
        let is_cloud = model.ends_with("cloud");
        let Some(running) = self.running_models(credentials).await.filter(|_| !is_cloud) else { return last };
        let is_named =
            |name: &str| name.trim_end_matches(":latest").eq_ignore_ascii_case(model.trim_end_matches(":latest"));
        let now = running.models.iter().find(|running| is_named(&running.name)).and_then(|it| it.context_length);
        if let Some(tokens) = now.filter(|_| now != last) {
            let _ = self.store.set(key, Some(tokens.to_string().into())).await;
        }
        now.or(last).or(Some(SMALLEST_DEFAULT))
    }

    async fn running_models(&self, credentials: &Credentials) -> Option<Running> {
        let (uri, headers) = credentials.for_listing("/api/ps").filter(|_| !credentials.dry_run)?;
        let (_, answer) = timeout(ASK_TIMEOUT, self.client.get_or_post(uri, &headers, None)).await.ok()?.ok()?;
        serde_json::from_slice(&answer).ok()
    }
}
