//! Ollama passes a request for a `:cloud` model on to its own service, so such a model uses no local memory.

use serde::Deserialize;
use tokio::time::timeout;

use super::{ASK_TIMEOUT, Discovery};
use crate::services::http::Credentials;

/// Each model takes a request of its own to ask about.
const MAX_ASKED: usize = 16;

/// The answer of `/api/tags`.
#[derive(Deserialize)]
struct Tags {
    models: Vec<Tag>,
}

#[derive(Deserialize)]
struct Tag {
    name: String,
}

/// The tag is `cloud`, or a size and `-cloud`.
pub fn is_cloud_model(name: &str) -> bool {
    name.rsplit_once(':').is_some_and(|(_, tag)| tag == "cloud" || tag.ends_with("-cloud"))
}

impl Discovery {
    /// Returns the first by name of the cloud models that the user has pulled and that see.
    pub async fn cloud_vision_model(&self, credentials: &Credentials) -> Option<String> {
        let (uri, headers) = credentials.for_listing("/api/tags")?;
        let (_, answer) = timeout(ASK_TIMEOUT, self.client.get_or_post(uri, &headers, None)).await.ok()?.ok()?;
        let tags: Tags = serde_json::from_slice(&answer).ok()?;
        let mut names: Vec<_> =
            tags.models.into_iter().map(|tag| tag.name).filter(|name| is_cloud_model(name)).collect();
        names.sort();
        for name in names.into_iter().take(MAX_ASKED) {
            if self.model_info(credentials, &name).await.sees == Some(true) {
                return Some(name);
            }
        }
        None
    }
}
