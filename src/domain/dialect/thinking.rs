//! Newer Claude models bind a thinking block to the content before it, and refuse the request if that content has
//! changed (Anthropic's guide "Preserved thinking").

use crate::domain::json::{Patch, Value, quote};

/// The beta that `drop_block` needs. Bedrock reads it from the body, and other hosts read it from a header.
pub const DROP_BLOCK_BETA: &str = "thinking-binding-controls-2026-08-01";

const BINDING: &str = r#"{"prefix_mismatch_behavior":"drop_block"}"#;

/// Asks the provider to drop such a block rather than refuse the request.
pub(super) fn drop_in_messages(root: Value<'_>, patch: &mut Patch) {
    set_binding(root, patch);
    if root.text_of("anthropic_version").starts_with("bedrock") {
        add_beta(root, patch);
    }
}

/// Does the same where the member `key` passes fields on to Claude.
pub(super) fn drop_in_member(root: Value<'_>, key: &str, patch: &mut Patch) {
    match root.get(key).filter(|fields| fields.members().next().is_some()) {
        Some(fields) => {
            set_binding(fields, patch);
            add_beta(fields, patch);
        }
        None => {
            let fields = format!(r#"{{"thinking":{},"anthropic_beta":["{DROP_BLOCK_BETA}"]}}"#, adaptive_thinking());
            patch.set(root, key, fields);
        }
    }
}

fn set_binding(request: Value<'_>, patch: &mut Patch) {
    match request.get("thinking").filter(|thinking| thinking.is_object()) {
        Some(thinking) => patch.set(thinking, "block_binding", BINDING),
        None => patch.set(request, "thinking", adaptive_thinking()),
    }
}

fn add_beta(request: Value<'_>, patch: &mut Patch) {
    if request.items_of("anthropic_beta").any(|beta| beta.is(DROP_BLOCK_BETA)) {
        return;
    }
    let beta = quote(DROP_BLOCK_BETA);
    match request.items_of("anthropic_beta").last() {
        Some(last) => patch.insert(last.span().end, format!(",{beta}")),
        None => patch.set(request, "anthropic_beta", format!("[{beta}]")),
    }
}

fn adaptive_thinking() -> String {
    format!(r#"{{"type":"adaptive","block_binding":{BINDING}}}"#)
}
