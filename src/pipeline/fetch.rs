//! The fetch stage handles attachments that the request only refers to. It leaves the reference to the provider where
//! that works, and otherwise downloads the file, if the config allows that.

use bytes::Bytes;
use tokio::task::spawn_blocking;
use tracing::warn;

use super::{
    ScannedRequest,
    item::{ImageTask, Item, Outcome, Progress, advance},
    scan::Attachment,
};
use crate::{
    domain::{
        attachment::{Original, Payload, encode},
        dialect::SlotContent,
        digest::Digest,
        note::OmitReason,
        policy::SlotNeeds,
        provider::Profile,
    },
    services::{
        Services,
        describe::Subject,
        http::{FetchError, Fetcher},
        memory_limit::MemoryError,
        store::{Namespace, Store},
    },
    util::log_once,
};

/// One request downloads at most this many files at once.
const MAX_FETCHES: usize = 8;

/// An image's task, with the image.
pub(super) enum Fetched {
    Render(Original, SlotNeeds),
    Describe(Subject),
}

pub(super) async fn fetch<'a>(
    services: &Services,
    request: &ScannedRequest<'_>,
    profile: &Profile,
    items: Vec<Item<'a, Progress<ImageTask>>>,
) -> Result<Vec<Item<'a, Progress<Fetched>>>, MemoryError> {
    let fetch_one = |mut item: Item<'a, ()>, task| async move {
        let provider_can_fetch = profile.remote_urls || matches!(item.slot().content, SlotContent::Hosted(_));
        let original = match (item.original.clone(), task) {
            (Some(original), _) => original,
            (None, ImageTask::Render(_)) if provider_can_fetch => return Ok(item.done(Outcome::Linked)),
            (None, ImageTask::Describe) if let Some(url) = link_for_describer(request, &item) => {
                return Ok(item.pending(Fetched::Describe(Subject::Link(url))));
            }
            (None, _) => match Box::pin(download_for(services, request, item.attachment)).await {
                Ok(original) => {
                    request.context.allowance.add(original.payload.whole().len(), 1).await?;
                    item.original.insert(original).clone()
                }
                Err(reason) => return Ok(item.done(Outcome::Omitted(reason))),
            },
        };
        Ok(item.pending(match task {
            ImageTask::Render(needs) => Fetched::Render(original, needs),
            ImageTask::Describe => Fetched::Describe(Subject::File(original)),
        }))
    };
    advance(items, MAX_FETCHES, fetch_one).await
}

/// A describer may fetch what pixgate is not allowed to.
fn link_for_describer(request: &ScannedRequest<'_>, item: &Item<'_, ()>) -> Option<String> {
    let SlotContent::Remote(url) = &item.slot().content else { return None };
    let is_on_the_web = url.starts_with("https://") || url.starts_with("http://");
    (is_on_the_web && !request.context.settings.fetcher.is_enabled()).then(|| url.to_string())
}

/// Downloads the file that `attachment` refers to. The convert stage also calls this, for documents.
pub(super) async fn download_for(
    services: &Services,
    request: &ScannedRequest<'_>,
    attachment: &Attachment<'_>,
) -> Result<Original, OmitReason> {
    let fetcher = &request.context.settings.fetcher;
    let SlotContent::Remote(url) = &attachment.slot.content else { return Err(OmitReason::FetchDisabled) };
    if !fetcher.is_enabled() {
        if log_once::first_time("fetch") {
            warn!(
                "an attachment's URL became a note, since the model cannot use it; \
                 with fetch.enabled: true pixgate would fetch it"
            );
        }
        return Err(OmitReason::FetchDisabled);
    }
    download(&services.store, fetcher, attachment.id, url).await.ok_or(OmitReason::FetchFailed)
}

/// A URL is downloaded only once, so that earlier turns stay the same when the file behind it changes or disappears.
async fn download(store: &Store, fetcher: &Fetcher, id: Digest, url: &str) -> Option<Original> {
    let fetcher = fetcher.clone();
    let url = url.to_owned();
    let download = || async move {
        match fetcher.fetch(&url).await.inspect_err(|error| warn!("an attachment's URL could not be fetched: {error}"))
        {
            Ok(file) => Some(encode(&file)),
            // An empty value is stored for 404 and 410, so that the URL is not fetched again.
            Err(FetchError::Status(status)) if matches!(status.as_u16(), 404 | 410) => Some(Bytes::new()),
            Err(_) => None,
        }
    };
    let base64 = store.get_or_compute(Namespace::Fetched.key(id), download).await?;
    if base64.is_empty() {
        return None;
    }
    spawn_blocking(|| Original::new(Payload::new(base64, None))).await.ok()
}
