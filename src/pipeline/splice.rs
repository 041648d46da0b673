//! The splice stage writes the edits into the body, including the two that a lesson asks for outside any attachment.
//! Every byte outside an edit stays as it came.

use super::{ScannedRequest, item::Item};
use crate::domain::{
    dialect::{Writer, drop_bound_thinking},
    json::{Chunks, ScannedJson},
    provider::Lesson,
};

/// Returns `None` if there is nothing to change.
pub(super) fn splice(request: &ScannedRequest<'_>, lesson: &Lesson, items: &[Item<'_>]) -> Option<Chunks> {
    let dialect = request.context.endpoint.dialect;
    let mut writer = Writer::new(dialect);
    // The image of a page is part of its document's edit.
    for item in items.iter().filter(|item| !item.is_page()) {
        writer.write(item.slot(), &item.edit);
    }
    let mut patch = writer.finish();
    if lesson.drop_bound_thinking {
        drop_bound_thinking(dialect, request.json.root(), &mut patch);
    }
    if patch.is_empty() {
        return None;
    }
    let body = patch.apply(request.json.text());
    if lesson.no_content_lists
        && let Some(join_text_parts) = dialect.quirks().join_text_parts
        && let Ok(edited) = ScannedJson::scan(body.to_vec().into())
    {
        return Some(join_text_parts(edited.root()).apply(edited.text()));
    }
    Some(body)
}
