//! Chooses the vision models that may describe a request's images, and the key that pays for them.

use std::sync::Arc;

use super::{Describer, DescriberSettings, VisionModel};
use crate::{
    domain::json::ScannedJson,
    services::{
        http::{Credentials, locate},
        models::is_cloud_model,
        observer::Observer,
    },
};

/// The request whose images are to be described.
#[derive(Clone, Copy)]
pub struct ClientRequest<'a> {
    pub credentials: &'a Credentials,
    pub json: &'a ScannedJson,
    pub model: &'a str,
    /// Whether pixgate may choose a describer on the request's upstream by itself.
    pub may_choose_upstream: bool,
    pub observer: &'a Observer,
}

impl Describer {
    /// Returns the first choice among the vision models.
    pub async fn vision_model(
        &self,
        settings: &DescriberSettings,
        client: Option<&Credentials>,
    ) -> Option<VisionModel> {
        let credentials = credentials(settings, client, true)?;
        self.vision_models_at(credentials, settings, None).await.into_iter().next()
    }

    /// Returns the configured model, or else the upstream's cheapest vision models, cheapest first.
    ///
    /// What the config names has no fallback, because it may have been chosen to keep images from everyone else.
    pub(super) async fn vision_models(
        &self,
        settings: &DescriberSettings,
        client: ClientRequest<'_>,
    ) -> Vec<VisionModel> {
        let own = Some(client.credentials).filter(|credentials| !credentials.dry_run);
        let is_automatic = settings.credentials.is_none() && settings.model.is_none() && client.may_choose_upstream;
        // A local model's images stay on this machine, so only a cloud model may have another describe them.
        if let Some(own) = own.filter(|own| is_automatic && own.upstream.is_local() && is_cloud_model(client.model)) {
            let client_request = Some(client.json.clone().into());
            let vision_model =
                |model| VisionModel { credentials: own.clone(), model, client_request, timeout: settings.timeout };
            return self.0.discovery.cloud_vision_model(own).await.map(vision_model).into_iter().collect();
        }
        let Some(credentials) = credentials(settings, own, client.may_choose_upstream) else { return Vec::new() };
        let has_terms = credentials.dialect == client.credentials.dialect
            && credentials.upstream.url.same_origin(&client.credentials.upstream.url);
        self.vision_models_at(credentials, settings, has_terms.then(|| client.json.clone().into())).await
    }

    async fn vision_models_at(
        &self,
        mut credentials: Credentials,
        settings: &DescriberSettings,
        client_request: Option<Arc<ScannedJson>>,
    ) -> Vec<VisionModel> {
        credentials.upstream = locate(credentials.upstream).await;
        let models = match &settings.model {
            Some(model) => vec![model.clone()],
            None => self.0.discovery.cheapest_vision_models(&credentials).await,
        };
        let vision_model = |model| VisionModel {
            credentials: credentials.clone(),
            model,
            client_request: client_request.clone(),
            timeout: settings.timeout,
        };
        // On a local server, a runner-up would push another model out of memory.
        let count = if credentials.upstream.is_local() { 1 } else { models.len() };
        models.into_iter().take(count).map(vision_model).collect()
    }
}

/// Returns the configured upstream and key or, if the config names no upstream, the client's.
fn credentials(settings: &DescriberSettings, client: Option<&Credentials>, may_choose: bool) -> Option<Credentials> {
    let Some(configured) = &settings.credentials else {
        let client = client.filter(|_| may_choose)?;
        // Loading a second model would push the first out of a local server's memory.
        let can_choose_model = !client.upstream.is_local() && client.dialect.quirks().lists_models;
        return (settings.model.is_some() || can_choose_model).then(|| client.clone());
    };
    Some(configured.on_terms_of(client, !settings.names_dialect))
}
