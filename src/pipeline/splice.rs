//! The splice stage writes the edits into the body, including those that the target demands outside any attachment.
//! Every byte outside an edit stays as it came.

use super::{ScannedRequest, item::Item, select::ModelSupport};
use crate::{
    domain::{
        dialect::Writer,
        json::{Chunks, Patch, ScannedJson, Value},
        report::Verdict,
    },
    services::blocking::beside_sockets,
};

/// Returns `None` if there is nothing to change.
pub(super) fn splice(
    request: &ScannedRequest<'_>,
    support: &ModelSupport<'_>,
    items: &mut [Item<'_>],
) -> Option<Chunks> {
    let (dialect, root) = (request.context.endpoint.dialect, request.json.root());
    let mut writer = Writer::new(dialect);
    // The image of a section is part of its file's edit.
    for item in items.iter().filter(|item| !item.is_page()) {
        writer.write(item.slot(), &item.edit);
    }
    let mut patch = writer.finish();
    if support.lesson.drop_bound_thinking {
        (dialect.quirks().drop_bound_thinking)(root, &mut patch);
    }
    let mut body = (!patch.is_empty()).then(|| patch.apply(request.json.text()));

    let mends = if support.profile.strict_messages { dialect.mend_messages(root) } else { Patch::default() };
    if !mends.is_empty() {
        for item in items.iter_mut().filter(|item| item.verdict == Verdict::Untouched) {
            if item.slot().part().is_some_and(|part| mends.covers(part.span().start)) {
                item.verdict = Verdict::Mended;
            }
        }
        body = Some(match body {
            Some(edited) => edit_again(edited, |root| dialect.mend_messages(root)),
            None => mends.apply(request.json.text()),
        });
    }
    match dialect.quirks().join_text_parts.filter(|_| support.lesson.no_content_lists) {
        Some(join_text_parts) => body.map(|edited| edit_again(edited, join_text_parts)),
        None => body,
    }
}

/// An edit of whole messages encloses those of their attachments, so it is made in a copy that has them.
fn edit_again(edited: Chunks, edit: impl FnOnce(Value<'_>) -> Patch) -> Chunks {
    beside_sockets(edited.len(), || match ScannedJson::scan(edited.to_vec().into()) {
        Ok(json) => edit(json.root()).apply(json.text()),
        Err(_) => edited,
    })
}
