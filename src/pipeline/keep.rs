//! The keep stage stores the original files, so that `vision_analyze` and the inspector can find them by handle.

use super::{ScannedRequest, item::Item};
use crate::services::{Services, originals};

/// The store writes in the background, so the request does not wait.
pub(super) fn keep_originals<Stage>(services: &Services, request: &ScannedRequest<'_>, items: &[Item<'_, Stage>]) {
    if request.model_settings.vision.keep_originals.0.is_zero() {
        return;
    }
    originals::keep(&services.store, items.iter().filter_map(|item| item.original.as_ref()));
}
