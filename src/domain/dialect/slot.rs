//! A slot is a place in a request that holds an attachment. It looks the same in every dialect.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::{
    content::{DataField, FileFields, PartType, SlotContent, data_prefix},
    position::{Element, ImageArray, InsertionPoint, Position},
};
use crate::domain::{
    attachment::{Format, Payload},
    json::Value,
};

/// A describer is shown at most this many characters of the text that came with an image.
const MAX_CONTEXT_CHARS: usize = 2000;

pub struct Slot<'a> {
    pub content: SlotContent<'a>,
    pub(super) field: DataField<'a>,
    pub(super) file: FileFields<'a>,
    pub(super) position: Position<'a>,
    pub(super) context: MessageContext<'a>,
}

/// What the slots of one message or tool result have in common.
#[derive(Clone, Copy)]
pub(super) struct MessageContext<'a> {
    /// The index of the message, or of the input item in Responses.
    pub turn: usize,
    /// The turn of the user's latest message, which may be this one.
    pub user_turn: usize,
    /// The turn of the model's latest output.
    pub last_output: Option<usize>,
    pub role: Role,
    /// The message's content or, in a tool result, the arguments of its call.
    pub context_text: Option<Value<'a>>,
    /// The content of the user's message before the tool calls, in their results and in a message that follows those.
    pub question: Option<Value<'a>>,
    /// The name of the tool, in a tool result.
    pub tool: Option<Value<'a>>,
    /// The index in the request's [`CallLog`](super::CallLog), in a tool result.
    pub result: Option<usize>,
    pub has_call_id: bool,
    pub computer_use: bool,
    /// The nearest user content, which takes what this position cannot hold.
    pub user_position: Option<InsertionPoint>,
    /// Whether only text is legal here, as in a tool result that Anthropic or Bedrock marks as an error.
    pub text_only: bool,
    /// Whether the message lacks the text that Bedrock demands beside a document.
    pub lacks_required_text: bool,
    /// Codex's metadata, whose arrays must keep one entry for each part of the content.
    pub codex_metadata: Option<Value<'a>>,
    /// The JSON that opens a text part here, if it is not the dialect's usual one.
    pub text_part: Option<&'static str>,
}

/// Who wrote a message. Lessons name roles, so the variants' names are a stored format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    System,
    User,
    Model,
    Tool,
}

impl<'a> Slot<'a> {
    pub fn turn(&self) -> usize {
        self.context.turn
    }

    /// The turn of the user's message that this image belongs to or follows.
    pub fn user_turn(&self) -> usize {
        self.context.user_turn
    }

    /// Whether `other` was in the current turn when this slot was new.
    pub fn came_with(&self, other: &Slot<'_>) -> bool {
        other.context.last_output == self.context.last_output || other.turn() == self.user_turn()
    }

    pub fn role(&self) -> Role {
        self.context.role
    }

    pub fn part_type(&self) -> PartType {
        self.file.part_type
    }

    /// The file's name, or a document's title.
    pub fn name(&self) -> Option<Cow<'a, str>> {
        let (parent, key) = self.file.name?;
        parent.get(key)?.text()
    }

    /// The client's words about a document, which are meant for the model.
    pub fn description(&self) -> Option<Cow<'a, str>> {
        self.file.description?.text()
    }

    /// The declared media type of a file that the request only refers to.
    pub fn linked_type(&self) -> Option<Cow<'a, str>> {
        self.file.linked_type?.text()
    }

    /// Whether the part is a document that holds its text unencoded.
    pub fn is_plain_text(&self) -> bool {
        matches!(self.field, DataField::PlainText)
    }

    /// Whether a document here needs a text part beside it, which the client did not send.
    pub fn lacks_required_text(&self) -> bool {
        self.context.lacks_required_text
    }

    /// The name of the tool that returned the image.
    pub fn tool(&self) -> Option<Cow<'a, str>> {
        self.context.tool?.text()
    }

    /// Whether the slot is in a tool's result that names its call by an id.
    pub fn has_call_id(&self) -> bool {
        self.context.has_call_id
    }

    /// Whether the provider's own computer tool took this screenshot, or the user gave it beside such a tool.
    pub fn is_computer_use(&self) -> bool {
        self.context.computer_use
    }

    /// Whether several parts may replace this one.
    pub fn takes_several_parts(&self) -> bool {
        !matches!(self.position, Position::SinglePart(..) | Position::ImageOnly)
    }

    pub fn must_stay_an_image(&self) -> bool {
        matches!(self.position, Position::ImageOnly)
    }

    /// Whether text can be put beside a position that must stay an image.
    pub fn has_user_position(&self) -> bool {
        self.context.user_position.is_some()
    }

    /// Whether the attachment has to move to user content. `user_only` is true if the target takes none elsewhere.
    pub fn must_move(&self, user_only: bool) -> bool {
        self.can_move() && (self.context.text_only || user_only)
    }

    /// Whether the attachment is outside user content, and there is user content that it could move to.
    pub fn can_move(&self) -> bool {
        self.has_user_position() && self.takes_several_parts()
    }

    /// The `detail` level that an OpenAI image part asks for.
    pub fn detail(&self) -> Option<Cow<'a, str>> {
        self.detail_parent()?.get("detail")?.text()
    }

    /// Whether the part tells Anthropic to refuse the image rather than scale it down.
    pub fn forbids_scaling(&self) -> bool {
        let rule = self.part().and_then(|part| part.get("transformations")?.get("oversized_image"));
        rule.is_some_and(|rule| rule.is("error"))
    }

    /// Whether a new image needs a new part, which has no `detail` of the client's to inherit.
    pub fn has_no_image_part_or_detail(&self) -> bool {
        matches!(self.image_field(), DataField::Absent) && self.part().is_none_or(|part| part.get("detail").is_none())
    }

    /// The object that holds `detail`: `image_url` in Chat, and the part itself in Responses.
    pub(super) fn detail_parent(&self) -> Option<Value<'a>> {
        let part = self.part()?;
        [part.get("image_url")?, part].into_iter().find(|parent| parent.get("detail").is_some())
    }

    /// The part as the client wrote it.
    pub fn part(&self) -> Option<Value<'a>> {
        match self.position {
            Position::Part(element) | Position::ImageArray(_, element) => Some(element.value),
            Position::SinglePart(part, _) => Some(part),
            Position::ImageOnly | Position::InString(..) => None,
        }
    }

    /// Whether `other` lies within this slot's part.
    pub(super) fn encloses(&self, other: &Self) -> bool {
        let start = match &other.position {
            Position::InString(span, _) => Some(span.start),
            _ => other.part().map(|part| part.span().start),
        };
        match (self.part(), start) {
            (Some(part), Some(start)) => part.span().contains(&start),
            _ => false,
        }
    }

    /// The text directly before the attachment. Gemini and Ollama keep a tool result's text apart from its attachments.
    pub fn preceding_text(&self) -> Option<Cow<'a, str>> {
        let output = |result: Value<'a>| result.get("response")?.get("output");
        let text = match self.position {
            Position::Part(Element { previous: Some(part), .. }) => {
                part.get("text").or_else(|| output(part.get_any(&["functionResponse", "function_response"])?))
            }
            Position::ImageArray(ImageArray { parent, .. }, Element { index: 0, .. }) => {
                parent.get("content").or_else(|| output(parent))
            }
            _ => None,
        };
        text?.text()
    }

    /// Whether this slot directly follows `other` in the same list.
    pub fn follows(&self, other: &Self) -> bool {
        let (Position::Part(element) | Position::ImageArray(_, element)) = &self.position else { return false };
        match (element.previous, other.part()) {
            (Some(previous), Some(other)) => previous.span() == other.span(),
            _ => false,
        }
    }

    /// The text of the attachment's message, or the arguments of its tool call.
    pub fn own_words(&self) -> Option<Words<'a>> {
        self.context.context_text.map(Words)
    }

    /// The user's message that led to the tool call which returned the attachment.
    pub fn question(&self) -> Option<Words<'a>> {
        self.context.question.map(Words)
    }

    /// Whether the `data:` prefix and the declared type of `payload` are right for a file of `format`.
    pub fn is_well_wrapped(&self, payload: &Payload, format: Format) -> bool {
        match self.field {
            DataField::DataUrl(_) => payload.prefix() == data_prefix(format).as_bytes(),
            DataField::Base64 { type_field, .. } if self.is_for_images() => {
                payload.prefix().is_empty() && type_field.is_none_or(|field| field.declares(format))
            }
            DataField::Base64 { .. } | DataField::PlainText | DataField::Absent => false,
        }
    }

    /// Whether `payload` is a `data:` URL in a field for one, or bare base64 in a field for that.
    pub fn has_expected_prefix(&self, payload: &Payload) -> bool {
        match self.field {
            DataField::DataUrl(_) => payload.prefix().starts_with(b"data:"),
            DataField::Base64 { .. } | DataField::PlainText | DataField::Absent => payload.prefix().is_empty(),
        }
    }

    /// The field that a new image can be written into. A file part gets none, since its name or type would be wrong.
    pub(super) fn image_field(&self) -> DataField<'a> {
        if self.is_for_images() { self.field } else { DataField::Absent }
    }

    fn is_for_images(&self) -> bool {
        matches!(self.file.part_type, PartType::Image | PartType::Any)
    }
}

/// Text that came with an attachment.
#[derive(Clone, Copy)]
pub struct Words<'a>(Value<'a>);

impl Words<'_> {
    /// Words with the same offset have the same text.
    pub fn offset(self) -> usize {
        self.0.span().start
    }

    /// Only the end of a long text is given.
    pub fn text(self) -> String {
        let text = if self.0.is_array() {
            // Claude Code adds reminders to the user's parts and changes them between turns, so they are left out.
            let texts = self.0.items().filter_map(|part| part.get("text")?.text());
            texts.filter(|text| !text.starts_with("<system-reminder>")).collect::<Vec<_>>().join("\n").into()
        } else {
            self.0.text().unwrap_or_else(|| String::from_utf8_lossy(self.0.raw()))
        };
        let start = text.char_indices().rev().nth(MAX_CONTEXT_CHARS - 1).map_or(0, |(at, _)| at);
        text[start..].to_owned()
    }
}
