//! Mends messages that strict providers refuse though every part of them is legal. Nothing is lost by it.

use super::{
    Dialect, SlotContent,
    content::{FileFields, PartType},
    finder::FilePart,
    write::copy_members,
};
use crate::domain::{
    attachment::{AttachmentKind, Base64File, Base64Image, Format, Payload, Size},
    json::{Chunks, Patch, ScannedJson, Value},
};

/// Some clients write an image into a list of parts as a bare string.
pub(super) const BARE_IMAGE_PREFIX: &[u8] = b"\"data:image/";

const CACHE_MARKER: &str = "cache_control";

/// Where a dialect keeps its turns, their parts and its tools' results.
pub(super) struct Layout {
    pub turns: &'static str,
    pub parts: &'static str,
    pub is_from_model: fn(turn: Value<'_>) -> bool,
    /// A result is a turn in some dialects, and a part in others.
    pub is_result: fn(turn_or_part: Value<'_>) -> bool,
    /// Reads an attachment's part. Other dialects call this too, since clients mix the shapes up.
    pub read_part: for<'a> fn(Value<'a>) -> Option<FilePart<'a>>,
}

impl Dialect {
    /// Removes empty text beside other parts, puts the results of one round of calls before all else, and rewrites parts
    /// that have another dialect's shape.
    pub fn mend_messages(self, root: Value<'_>) -> Patch {
        let layout = &self.spec().layout;
        let mut patch = Patch::default();
        let turns: Vec<_> = root.get("request").unwrap_or(root).items_of(layout.turns).collect();
        for round in turns.split(|&turn| (layout.is_from_model)(turn)) {
            let has_result =
                |&turn: &Value<'_>| (layout.is_result)(turn) || turn.items_of(layout.parts).any(layout.is_result);
            let (mixed, rest) = round.split_at(round.iter().rposition(has_result).map_or(0, |last| last + 1));
            let rest = match self.results_first(mixed) {
                Some(json) => {
                    patch.replace(mixed[0].span().start..mixed[mixed.len() - 1].span().end, json);
                    rest
                }
                None => round,
            };
            rest.iter().for_each(|&turn| self.mend_lists(turn, &mut patch));
        }
        patch
    }

    /// Reads a part that has the shape of another dialect.
    pub(super) fn foreign_part(self, part: Value<'_>) -> Option<FilePart<'_>> {
        if part.raw().starts_with(BARE_IMAGE_PREFIX) {
            return Some((SlotContent::from_url_field(part)?, FileFields::default()));
        }
        if part.get("text").is_some() || (self.spec().layout.read_part)(part).is_some() {
            return None;
        }
        Self::ALL.into_iter().find_map(|other| (other.spec().layout.read_part)(part))
    }

    /// Returns `None` if nothing stands before a result. The last of `turns` has one.
    fn results_first(self, turns: &[Value<'_>]) -> Option<Chunks> {
        let Layout { parts: key, is_result, .. } = self.spec().layout;
        let mended = |turn| {
            let mut patch = Patch::default();
            self.mend_lists(turn, &mut patch);
            patch.apply_to(turn)
        };
        let last = *turns.last()?;
        if is_result(last) {
            return Some(Chunks::list(in_order(turns.to_vec(), is_result)?.into_iter().map(mended)));
        }
        // Providers join adjacent turns of the user, so their parts are put into one.
        if !turns
            .iter()
            .all(|turn| turn.get(key).is_some_and(Value::is_array) && turn.text_of("role") == last.text_of("role"))
        {
            return None;
        }
        let parts = in_order(turns.iter().flat_map(|turn| turn.items_of(key)).collect(), is_result)?;
        let mut patch = Patch::default();
        patch.replace(last.get(key)?.inside(), self.mended_parts(&parts, 0));
        Some(patch.apply_to(last))
    }

    fn mend_lists(self, turn: Value<'_>, patch: &mut Patch) {
        // Codex's metadata has one entry for each part.
        if turn.get("internal_chat_message_metadata_passthrough").is_none() {
            self.mend_list_in(turn, 0, patch);
        }
    }

    /// `depth` is 0 for a turn, and 1 for a result among its parts.
    fn mend_list_in(self, parent: Value<'_>, depth: usize, patch: &mut Patch) {
        let Some(list) = self.list_in(parent).filter(|&list| self.needs_mending(list, depth)) else { return };
        patch.replace(list.inside(), self.mended_parts(&list.items().collect::<Vec<_>>(), depth));
    }

    fn list_in(self, parent: Value<'_>) -> Option<Value<'_>> {
        parent
            .get("toolResult")
            .unwrap_or(parent)
            .get_any(&[self.spec().layout.parts, "output"])
            .filter(|list| list.is_array())
    }

    fn needs_mending(self, list: Value<'_>, depth: usize) -> bool {
        let has_flaw_inside = |part| depth == 0 && self.list_in(part).is_some_and(|inner| self.needs_mending(inner, 1));
        (list.items().any(is_empty_text) && !list.items().all(is_empty_text))
            || list.items().any(|part| self.own_shape(part).is_some() || has_flaw_inside(part))
    }

    fn mended_parts(self, parts: &[Value<'_>], depth: usize) -> Chunks {
        // Each group is a part with the empty texts after it. The first also has those before it.
        let mut has_part = false;
        let groups = parts.chunk_by(|&one, &next| {
            has_part |= !is_empty_text(one);
            !has_part || is_empty_text(next)
        });
        Chunks::list(groups.filter_map(|group| {
            let part = *group.iter().find(|&&part| !is_empty_text(part))?;
            let mended = self.own_shape(part).unwrap_or_else(|| {
                let mut patch = Patch::default();
                if depth == 0 {
                    self.mend_list_in(part, 1, &mut patch);
                }
                patch.apply_to(part)
            });
            let marker = group.iter().find_map(|member| member.get(CACHE_MARKER));
            Some(match marker.filter(|_| part.get(CACHE_MARKER).is_none()) {
                Some(marker) => with_cache_marker(mended, marker),
                None => mended,
            })
        }))
    }

    /// Writes another dialect's part in this one's shape, if it has one for that file.
    fn own_shape(self, part: Value<'_>) -> Option<Chunks> {
        if !self.has_parts() {
            return None;
        }
        let Some(((content, _), fields)) = self.foreign_part(part) else {
            let mut patch = Patch::default();
            (self.quirks().reshape)(part, &mut patch);
            return match part.text() {
                Some(text) => Some(self.text_part(&text, Chunks::default())),
                None => (!patch.is_empty()).then(|| patch.apply_to(part)),
            };
        };
        let markers = copy_members(Some(part), self.spec().marker_keys);
        match content {
            SlotContent::Inline(payload) => self.inline_part(&payload, fields, markers),
            SlotContent::Remote(url) if fields.part_type == PartType::Image => {
                Some(self.quirks().link_part?(&url).to_string().into())
            }
            _ => None,
        }
    }

    fn inline_part(self, payload: &Payload, fields: FileFields<'_>, markers: Chunks) -> Option<Chunks> {
        let (mime, base64) = (payload.label()?, payload.text());
        // The text is written into a JSON string as it is.
        if base64.iter().any(|&byte| byte < b' ' || byte == b'"' || byte == b'\\') {
            return None;
        }
        let kind = match mime.split('/').next()? {
            "image" => {
                let image = Base64Image { format: Format::from_mime(mime)?, size: Size::new(0, 0), base64 };
                let detail = if self.quirks().requires_detail { r#","detail":"auto""# } else { "" };
                return Some(self.image_part(&image, Chunks::from(detail).then(markers)));
            }
            "audio" => AttachmentKind::Audio,
            "video" => AttachmentKind::Video,
            _ if mime == "application/pdf" => AttachmentKind::Pdf,
            _ => AttachmentKind::OtherDocument,
        };
        let file = Base64File { kind, mime: mime.to_owned(), base64 };
        let name = fields.name.map(|(parent, key)| parent.text_of(key)).unwrap_or_default();
        let name = self.quirks().legal_name.map(|legal_name| legal_name(&name, file.extension()));
        self.file_part(&file, &name.unwrap_or_default(), markers)
    }
}

fn with_cache_marker(part: Chunks, marker: Value<'_>) -> Chunks {
    let Ok(json) = ScannedJson::scan(part.to_vec().into()) else { return part };
    if !json.root().is_object() {
        return part;
    }
    let mut patch = Patch::default();
    patch.set(json.root(), CACHE_MARKER, Chunks::from(marker));
    patch.apply(json.text())
}

/// Returns `values` with the results first, or `None` if they are first already.
fn in_order<'a>(mut values: Vec<Value<'a>>, is_result: fn(Value<'_>) -> bool) -> Option<Vec<Value<'a>>> {
    if values.is_sorted_by_key(|&value| !is_result(value)) {
        return None;
    }
    values.sort_by_key(|&value| !is_result(value));
    Some(values)
}

/// Anthropic refuses a text of white space too.
fn is_empty_text(part: Value<'_>) -> bool {
    const MAX_BLANK_BYTES: usize = 64;
    let is_blank =
        |text: Value<'_>| text.raw().len() <= MAX_BLANK_BYTES && text.text().is_some_and(|text| text.trim().is_empty());
    part.get("text").is_some_and(is_blank)
        && part.members().all(|(key, _)| ["type", "text", CACHE_MARKER].iter().any(|own| key.is(own)))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value as Json, json};

    use super::*;

    /// Returns `None` if nothing needs mending.
    fn mended(dialect: Dialect, turns: Json) -> Option<Json> {
        let key = dialect.spec().layout.turns;
        let json = ScannedJson::scan(json!({key: turns}).to_string().into()).unwrap();
        let patch = dialect.mend_messages(json.root());
        (!patch.is_empty())
            .then(|| serde_json::from_slice::<Json>(&patch.apply(json.text()).to_vec()).unwrap()[key].take())
    }

    fn user(parts: Json) -> Json {
        json!({"role": "user", "content": parts})
    }

    #[test]
    fn empty_text_goes_only_from_beside_another_part() {
        let (empty, image) = (json!({"type": "text", "text": " "}), json!({"type": "image", "source": {"data": "AA"}}));
        let in_result = |parts| json!([user(json!([{"type": "tool_result", "content": parts}]))]);
        assert_eq!(
            mended(Dialect::Anthropic, json!([user(json!([empty, image, empty]))])),
            Some(json!([user(json!([image]))]))
        );
        assert_eq!(mended(Dialect::Anthropic, in_result(json!([empty, image]))), Some(in_result(json!([image]))));
        assert_eq!(mended(Dialect::Anthropic, json!([user(json!([empty]))])), None);
    }

    #[test]
    fn the_cache_marker_of_an_empty_text_moves_to_its_neighbour() {
        let text = |text: &str| json!({"type": "text", "text": text});
        let marked = |text: &str, ttl: &str| json!({"type": "text", "text": text, "cache_control": {"ttl": ttl}});
        for (parts, expected) in [
            (json!([text("a"), marked("\n", "1h"), text("b")]), json!([marked("a", "1h"), text("b")])),
            (json!([marked("", "1h"), text(""), text("a"), text("b")]), json!([marked("a", "1h"), text("b")])),
            (json!([marked("a", "1h"), marked("", "5m")]), json!([marked("a", "1h")])),
        ] {
            assert_eq!(mended(Dialect::Anthropic, json!([user(parts)])), Some(json!([user(expected)])));
        }
    }

    #[test]
    fn results_come_first_whether_they_are_turns_or_parts() {
        let (model, file) = (json!({"role": "assistant"}), json!({"type": "text", "text": "file"}));
        let [one, two] = [1, 2].map(|id| json!({"role": "tool", "tool_call_id": id}));
        let between = user(json!([file]));
        assert_eq!(mended(Dialect::Chat, json!([model, one, between, two])), Some(json!([model, one, two, between])));
        assert_eq!(mended(Dialect::Chat, json!([model, one, between, model, two, between])), None);

        let [one, two] = [1, 2].map(|id| json!({"type": "tool_result", "tool_use_id": id}));
        let expected = Some(json!([model, user(json!([one, two, file])), between]));
        assert_eq!(mended(Dialect::Anthropic, json!([model, user(json!([one, file, two])), between])), expected);
        assert_eq!(
            mended(Dialect::Anthropic, json!([model, user(json!([one, file])), user(json!([two])), between])),
            expected
        );
    }

    #[test]
    fn a_url_gets_the_wrapper_of_its_dialect() {
        let url = "data:image/png;base64,AAAA";
        let mended = |dialect, parts| mended(dialect, json!([user(parts)])).unwrap()[0]["content"].take();
        let in_chat = json!({"type": "image_url", "image_url": {"url": url}});
        assert_eq!(mended(Dialect::Chat, json!([{"type": "image_url", "image_url": url}])), json!([in_chat]));
        assert_eq!(mended(Dialect::Chat, json!(["Look", url])), json!([{"type": "text", "text": "Look"}, in_chat]));
        assert_eq!(
            mended(Dialect::Responses, json!([{"type": "input_image", "image_url": {"url": url, "detail": "low"}}])),
            json!([{"type": "input_image", "image_url": url, "detail": "low"}])
        );
    }

    #[test]
    fn a_list_of_parts_is_left_alone_in_a_dialect_that_has_none() {
        let parts = json!(["Look", {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}]);
        assert_eq!(mended(Dialect::Ollama, json!([user(parts)])), None);
    }

    #[test]
    fn an_image_part_of_any_dialect_gets_the_shape_of_any_other() {
        let image = Base64Image { format: Format::Png, size: Size::new(0, 0), base64: "AAAA".into() };
        let with_parts = || Dialect::ALL.into_iter().filter(|dialect| dialect.has_parts());
        for (own, other) in with_parts().flat_map(|own| with_parts().map(move |other| (own, other))) {
            let turns = |part| json!([{"type": "user_input", "role": "user", own.spec().layout.parts: [part]}]);
            let own_part = own.image(&image, own.quirks().requires_detail.then_some("auto"));
            let is_own = (own.spec().layout.read_part)(
                ScannedJson::scan(other.image(&image, None).to_string().into()).unwrap().root(),
            )
            .is_some();
            assert_eq!(
                mended(own, turns(other.image(&image, None))),
                (!is_own).then(|| turns(own_part)),
                "{other} in {own}"
            );
        }
    }
}
