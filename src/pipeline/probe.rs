//! Writes the body of a probe, with the real attachments exactly as the rewritten request has them.

use bytes::Bytes;
use serde_json::Value as Json;
use tokio::task::spawn_blocking;

use super::{Rewritten, item::Item, sent::sent_items};
use crate::{
    domain::{
        attachment::{Base64Image, encode},
        dialect::{Dialect, OwnRequest, Purpose, Role, Terms, Writer},
        json::{Chunks, Patch, ScannedJson},
        recovery::{Probe, ProbeContent},
    },
    media::test_files,
};

/// The Responses API allows no lower cap on the output.
const MAX_TOKENS: u32 = 16;

/// A real part may be megabytes long, so the request is composed with this string in its place, and then patched.
const PLACEHOLDER: &str = "pixgate: a real attachment";

static PADDING: [u8; 16 << 10] = [b' '; 16 << 10];

impl Rewritten<'_> {
    pub async fn probe_body(&self, probe: &Probe) -> Option<Chunks> {
        let dialect = self.sent.dialect;
        let own_probe = probe.clone();
        let messages = spawn_blocking(move || messages(dialect, &own_probe)).await.ok()??;
        let request = dialect.compose(OwnRequest {
            model: &self.request.model,
            instructions: "Answer in one word.",
            text: "Say ok.",
            attachments: messages,
            declares_tool: probe.declares_tool,
            max_tokens: MAX_TOKENS,
            variant: self.request.context.credentials.upstream.provider.variant,
            terms: Some(Terms { request: self.request.json.root(), purpose: Purpose::Probe }),
        });

        let json = ScannedJson::scan(request.into()).ok()?;
        let items: Vec<_> = sent_items(&self.items).collect();
        let real_items = probe.attachments.iter().filter_map(|attachment| match attachment.content {
            ProbeContent::Real(index) => items.get(index),
            _ => None,
        });
        let mut patch = Patch::default();
        for (placeholder, item) in json.root().descendants().filter(|value| value.is(PLACEHOLDER)).zip(real_items) {
            patch.replace(placeholder.span(), real_parts(dialect, item));
        }
        Some(padded(patch.apply(json.text()), probe.min_bytes))
    }
}

/// The parts of each message of the probe.
fn messages(dialect: Dialect, probe: &Probe) -> Option<Vec<(Role, Vec<Json>)>> {
    let mut messages = Vec::new();
    let mut serial = 0;
    for group in probe.attachments.chunk_by(|one, next| (one.turn, one.role) == (next.turn, next.role)) {
        let mut parts = Vec::new();
        for attachment in group {
            serial += 1;
            parts.push(match &attachment.content {
                ProbeContent::Real(_) => PLACEHOLDER.into(),
                ProbeContent::TestImage(spec) => {
                    let base64 = encode(&test_files::image(spec, serial)?);
                    dialect.image(&Base64Image { format: spec.format, size: spec.size, base64 }, spec.detail)
                }
                ProbeContent::TestFile(kind) => dialect.test_part(*kind, encode(&test_files::file(*kind)))?,
                ProbeContent::Nothing => continue,
            });
        }
        messages.push((group[0].role, parts));
    }
    Some(messages)
}

fn real_parts(dialect: Dialect, item: &Item<'_>) -> Chunks {
    let mut edit = item.edit.clone();
    // An image without its own content part, as in `computer_call_output`, needs one in the probe.
    if item.slot().part().is_none() && edit.images.is_none() && edit.file.is_none() {
        edit.images = Some(item.outcome.images().to_vec());
    }
    let parts = Writer::new(dialect).images(item.slot(), &edit);
    if parts.is_empty() { dialect.text_part("ok", Chunks::default()) } else { Chunks::list(parts) }
}

/// The white space goes behind the opening brace, since a parser may stop reading at the closing one.
fn padded(body: Chunks, min_bytes: usize) -> Chunks {
    let missing = min_bytes.saturating_sub(body.len());
    let mut slices = body.into_slices();
    let mut padded = Chunks::from(slices.first_mut().map(|first| first.split_to(1)).unwrap_or_default());
    for start in (0..missing).step_by(PADDING.len()) {
        padded = padded.then(Bytes::from_static(&PADDING[..PADDING.len().min(missing - start)]));
    }
    slices.into_iter().fold(padded, Chunks::then)
}
