//! The render stage makes each image acceptable to the provider and fits it to the budget.

use super::{
    ScannedRequest,
    fetch::Fetched,
    item::{Describe, Item, Outcome, Progress, advance},
};
use crate::{
    domain::{
        attachment::{Original, Rendition},
        note::OmitReason,
        policy::{self, image_warnings},
        provider::Profile,
    },
    services::{Services, memory_limit::MemoryError, render::Rendered},
};

pub(super) async fn render<'a>(
    services: &Services,
    request: &ScannedRequest<'_>,
    profile: &Profile,
    items: Vec<Item<'a, Progress<Fetched>>>,
) -> Result<Vec<Item<'a, Progress<Describe>>>, MemoryError> {
    let render_one = |mut item: Item<'a, ()>, task| async move {
        let (original, needs) = match task {
            Fetched::Render(original, needs) => (original, needs),
            Fetched::Describe(subject) => return Ok(item.pending(Describe(subject))),
        };
        let vision = &request.model_settings.vision;
        let recipe = policy::recipe(vision, profile, needs);
        let rendered = services.renderer.render(&original, &recipe).await;
        if let Some(Rendered { rendition: Rendition::Redrawn { .. }, images, .. }) = &rendered {
            request.context.allowance.add(images.iter().map(|image| image.base64.len()).sum(), 1).await?;
        }
        if let Some(Rendered { rendition, .. }) = &rendered {
            item.warnings = image_warnings::warnings(rendition, vision, profile, needs);
        }
        Ok(item.done(outcome_of(rendered, &original)))
    };
    // A request runs no more jobs at once than there are workers, so a long history does not starve other requests.
    advance(items, services.renderer.pool().size(), render_one).await
}

fn outcome_of(rendered: Option<Rendered>, original: &Original) -> Outcome {
    let Some(rendered) = rendered else { return Outcome::Omitted(OmitReason::Unprocessed) };
    match rendered.rendition {
        Rendition::Kept(source) | Rendition::Redrawn { source, .. } => Outcome::Rendered(source, rendered),
        Rendition::Transcribed(text) => Outcome::SvgText(text),
        Rendition::Omitted(problem) => Outcome::Omitted(OmitReason::of(problem, original.payload.label())),
    }
}
