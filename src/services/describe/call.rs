//! Gets one image described by the first of a request's vision models that works.

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, sleep, timeout};
use tracing::{info, warn};

use super::{
    ClientRequest, DescribeJob, Describer, Subject, VisionError, VisionModel, backoff::ModelBackoff, view::View,
};
use crate::{
    domain::{
        activity::{CallKind, Payer},
        text_entry::ModelText,
        warning::Warning,
    },
    services::{observer::Observer, store::Key},
    util::{log_once, sync::lock},
};

/// The wait before the one retry, if the model asks for no other.
const RETRY_PAUSE: Duration = Duration::from_millis(300);

/// A request is waiting, so a longer `Retry-After` leaves the image to a later turn.
const MAX_RETRY_PAUSE: Duration = Duration::from_secs(2);

/// The vision models that one request may call.
pub(super) struct Candidates {
    /// The list is in the order in which the models are tried, and is never empty.
    models: Vec<(VisionModel, Arc<ModelBackoff>)>,
    request_began: Instant,
    /// Whether pixgate chose the client's upstream by itself, which the log has to announce.
    is_automatic: bool,
    /// All the models are called with one key.
    payer: Payer,
    observer: Observer,
}

impl Candidates {
    /// Returns `None` if there are no `models`.
    pub fn new(
        describer: &Describer,
        models: Vec<VisionModel>,
        is_automatic: bool,
        client: ClientRequest<'_>,
    ) -> Option<Self> {
        let payer = models.first()?.credentials.payer(Some(client.credentials));
        let mut backoffs = lock(&describer.0.model_backoffs);
        let with_backoff = |model: VisionModel| {
            let backoff = backoffs.get_or_insert(model.identity(), Arc::default).clone();
            (model, backoff)
        };
        let mut models: Vec<_> = models.into_iter().map(with_backoff).collect();
        models.sort_by_cached_key(|(_, backoff)| backoff.is_demoted());
        Some(Self { models, request_began: Instant::now(), is_automatic, payer, observer: client.observer.clone() })
    }

    pub fn first(&self) -> &VisionModel {
        &self.models[0].0
    }

    pub fn timed_out(&self) -> bool {
        self.models[0].1.timed_out()
    }

    /// Returns the description. A failure is logged, and recorded for the image under `key`.
    pub async fn describe(&self, describer: &Describer, job: &DescribeJob, key: Key) -> Option<ModelText> {
        let view = match &job.subject {
            Subject::File(original) => {
                View::of_rendered(describer.0.renderer.render(original, &self.first().recipe()).await?)?
            }
            Subject::Link(url) => View::of_link(url),
        };
        let mut last_error = None;
        for (index, (model, backoff)) in self.models.iter().enumerate() {
            let error = match self.call_with_retry(describer, model, backoff, &view, job).await {
                Ok(description) => {
                    self.models[..index].iter().for_each(|(_, failed)| failed.demote());
                    return Some(view.account(description));
                }
                Err(error) => error,
            };
            let allows_runner_up = error.allows_runner_up();
            if !matches!(error, VisionError::BackedOff { .. }) {
                warn!("{model} could not describe {}: {error}", job.subject.digest().handle());
                last_error = Some(error);
            }
            if !allows_runner_up {
                break;
            }
        }
        let warning = match &last_error {
            Some(VisionError::TooSlow) => Warning::DescriberTimedOut,
            Some(error) => Warning::DescriberFailed(error.to_string()),
            None => Warning::DescriberFailed("it is paused after earlier failures".to_owned()),
        };
        describer.record_failure(job, |failures| failures.describer = Some(warning));
        let error = last_error?;
        lock(&describer.0.image_backoffs).get_or_insert_mut(key, Default::default).record(&error);
        None
    }

    async fn call_with_retry(
        &self,
        describer: &Describer,
        model: &VisionModel,
        backoff: &ModelBackoff,
        view: &View,
        job: &DescribeJob,
    ) -> Result<String, VisionError> {
        let error = match self.call(describer, model, backoff, view, job).await {
            Err(error) if error.is_transient() => error,
            answer => return answer,
        };
        let pause = error.retry_after().unwrap_or(RETRY_PAUSE);
        if pause > MAX_RETRY_PAUSE {
            return Err(error);
        }
        sleep(pause).await;
        match self.call(describer, model, backoff, view, job).await {
            Err(VisionError::BackedOff { .. }) => Err(error),
            answer => answer,
        }
    }

    async fn call(
        &self,
        describer: &Describer,
        model: &VisionModel,
        backoff: &ModelBackoff,
        view: &View,
        job: &DescribeJob,
    ) -> Result<String, VisionError> {
        let wait_for_turn = async {
            let admission = backoff.admit(self.request_began).await?;
            let permit = describer.0.model_permits.acquire().await;
            // The model may have asked for a pause while this call was in the queue.
            backoff.check_not_paused().map(|()| (admission, permit))
        };
        let queue_is_stuck = Err(VisionError::BackedOff { allows_runner_up: false });
        let (admission, _permit) = timeout(model.timeout, wait_for_turn).await.unwrap_or(queue_is_stuck)?;
        self.announce(model);
        let answer = model.describe(&describer.0.client, view, &job.context_text, &job.question).await;
        describer.count(&answer);
        if answer.is_ok() {
            self.observer.count(CallKind::Description, self.payer);
        }
        admission.finish(answer.as_ref().err());
        answer
    }

    fn announce(&self, vision_model: &VisionModel) {
        let upstream = &vision_model.credentials.upstream.name;
        let model = vision_model.model.escape_debug();
        if self.is_automatic && log_once::first_time(&format!("describer {upstream} {model}")) {
            info!(
                "images for text-only models on {upstream} will be described by {model}, billed to the client's own \
                 key; auxiliary.vision chooses another, and limits how many"
            );
        }
    }
}
