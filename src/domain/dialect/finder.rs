//! Collects the slots and turns that a dialect reports while it walks through a request.

use std::{borrow::Cow, mem};

use super::{
    Dialect,
    calls::{Call, CallLog},
    content::{DataField, FileFields, PartType, SlotContent},
    position::{Destination, Element, InsertionPoint, Position},
    serialized,
    slot::{MessageContext, Role, Slot},
};
use crate::domain::{attachment::PasteToken, json::Value};

/// What a dialect reads from a part that is meant for a document, sound or video.
pub(super) type FilePart<'a> = ((SlotContent<'a>, DataField<'a>), FileFields<'a>);

pub struct SlotFinder<'a> {
    /// The slots are in the order of the conversation.
    pub slots: Vec<Slot<'a>>,
    /// The model, if the body names it.
    pub model: Option<Cow<'a, str>>,
    /// Whether the request offers the model any tool.
    pub has_tools: bool,
    /// Whether one of the tools is the provider's own for a computer or a browser.
    pub(super) has_computer_tool: bool,
    pub calls: CallLog<'a>,
    dialect: Dialect,
    /// The turn of the model's latest output.
    last_output: Option<usize>,
    last_user_turn: usize,
    last_role: Role,
    /// The content of the user's latest message.
    question: Option<Value<'a>>,
    turns_understood: usize,
    foreign_parts: usize,
    computer_tools: Vec<&'a [u8]>,
}

impl<'a> SlotFinder<'a> {
    pub(super) fn new(dialect: Dialect, root: Value<'a>) -> Self {
        Self {
            dialect,
            slots: Vec::new(),
            model: root.get("model").and_then(Value::text),
            has_tools: root.items_of("tools").next().is_some(),
            has_computer_tool: false,
            calls: CallLog::default(),
            last_output: None,
            last_user_turn: 0,
            last_role: Role::System,
            question: None,
            turns_understood: 0,
            foreign_parts: 0,
            computer_tools: Vec::new(),
        }
    }

    /// Whether `turn` follows the model's last output, or is the last message that the user wrote.
    pub fn in_current_turn(&self, turn: usize) -> bool {
        turn == self.last_user_turn || self.last_output.is_none_or(|output| turn > output)
    }

    /// How well the body fits the dialect: by the slots in its own shapes, and then by the turns that it understands.
    pub(super) fn evidence(&self) -> (usize, usize) {
        (self.slots.len().saturating_sub(self.foreign_parts), self.turns_understood)
    }

    /// Records the start of a message, and returns the context for its slots.
    pub(super) fn start_turn(
        &mut self,
        turn: usize,
        role: Role,
        context_text: Option<Value<'a>>,
    ) -> MessageContext<'a> {
        self.turns_understood += 1;
        let follows_result = mem::replace(&mut self.last_role, role) == Role::Tool;
        let question = self.question.filter(|_| role == Role::Tool || (role == Role::User && follows_result));
        match role {
            Role::Model => self.last_output = Some(turn),
            Role::User => (self.last_user_turn, self.question) = (turn, context_text),
            Role::System | Role::Tool => {}
        }
        MessageContext {
            turn,
            user_turn: self.last_user_turn,
            last_output: self.last_output,
            role,
            context_text,
            question,
            tool: None,
            result: None,
            has_call_id: false,
            // Such a conversation may open with a screenshot, on which the model makes its first click.
            computer_use: role == Role::User && self.has_computer_tool,
            user_position: None,
            text_only: false,
            lacks_required_text: false,
            codex_metadata: None,
            text_part: None,
        }
    }

    /// Records which of `tools` are Anthropic's computer and browser tools. Gateways pass them on in other dialects
    /// too.
    pub(super) fn record_tools(&mut self, tools: impl Iterator<Item = Value<'a>>) {
        let is_computer_tool =
            |tool: &Value<'a>| ["computer_", "browser_"].iter().any(|kind| tool.text_of("type").starts_with(kind));
        let name = |tool: Value<'a>| tool.get("function").unwrap_or(tool).get("name").map(Value::raw);
        for tool in tools.filter(is_computer_tool) {
            self.has_computer_tool = true;
            self.computer_tools.extend(name(tool));
        }
    }

    pub(super) fn record_call(&mut self, id: Option<Value<'a>>, name: Option<Value<'a>>, arguments: Option<Value<'a>>) {
        self.calls.add_call(Call::new(id, name, arguments));
    }

    /// The context for the result of the call `id`. `context` is that of the message which holds the result, with
    /// `tool` set if the result names its tool.
    pub(super) fn result_context(&mut self, id: Option<Value<'a>>, context: MessageContext<'a>) -> MessageContext<'a> {
        let (result, call) = self.calls.add_result(context.turn, id, context.tool);
        let tool = context.tool.or(call.name);
        let computer_use = tool.is_some_and(|name| self.computer_tools.contains(&name.raw()));
        MessageContext {
            role: Role::Tool,
            tool,
            result: Some(result),
            has_call_id: id.is_some(),
            context_text: call.arguments,
            computer_use,
            ..context
        }
    }

    /// Reports room in a user message. Attachments of the model's messages just before it can move there.
    pub(super) fn offer_user_position(&mut self, position: Option<InsertionPoint>) {
        let is_waiting = |slot: &&mut Slot<'a>| slot.role() == Role::Model && !slot.has_user_position();
        for slot in self.slots.iter_mut().rev().take_while(is_waiting) {
            slot.context.user_position = position;
        }
    }

    /// Reports an image part, if `found` is one.
    pub(super) fn add(
        &mut self,
        found: Option<(SlotContent<'a>, DataField<'a>)>,
        position: Position<'a>,
        context: MessageContext<'a>,
    ) {
        self.add_file(found.map(|found| (found, FileFields::default())), position, context);
    }

    /// Reports whatever attachment an element of a list of parts holds, in any dialect's shape or in its text.
    pub(super) fn add_part(&mut self, element: Element<'a>, context: MessageContext<'a>) {
        self.search_text(element.value.get("text"), Destination::After(element), context);
        let own = (self.dialect.spec().layout.read_part)(element.value);
        let foreign = own.is_none().then(|| self.dialect.foreign_part(element.value)).flatten();
        self.foreign_parts += usize::from(foreign.is_some());
        self.add_file(own.or(foreign), Position::Part(element), context);
    }

    /// Reports a part for other files, if `found` is one.
    pub(super) fn add_file(
        &mut self,
        found: Option<FilePart<'a>>,
        position: Position<'a>,
        context: MessageContext<'a>,
    ) {
        let Some(((content, field), file)) = found else { return };
        // Agents such as OpenCode put a tool's attachments into a user message of their own, which asks nothing new.
        self.question = context.question.or(self.question);
        let slot = Slot { content, field, file, position, context };
        // A part is replaced as a whole, so a slot inside it cannot be edited too.
        while self.slots.pop_if(|earlier| slot.encloses(earlier)).is_some() {}
        if !self.slots.last().is_some_and(|earlier| earlier.encloses(&slot)) {
            self.slots.push(slot);
        }
    }

    /// Searches every string in a tool's result that is JSON of the tool's own.
    pub(super) fn search_json(
        &mut self,
        result: Option<Value<'a>>,
        destination: Destination<'a>,
        context: MessageContext<'a>,
    ) {
        for value in result.into_iter().flat_map(Value::descendants) {
            self.search_text(Some(value), destination, context);
        }
    }

    /// Searches a string for attachments: paste tokens if the user wrote it, or base64 if a tool did.
    pub(super) fn search_text(
        &mut self,
        string: Option<Value<'a>>,
        destination: Destination<'a>,
        context: MessageContext<'a>,
    ) {
        let Some(string) = string.filter(|string| string.is_string()) else { return };
        let mut add_span = |content, span| {
            let found = ((content, DataField::Absent), FileFields::of(PartType::Any));
            self.add_file(Some(found), Position::InString(span, destination), context);
        };
        match context.role {
            Role::User => {
                let offset = string.span().start;
                for (span, token) in PasteToken::find_all(string.raw()) {
                    add_span(SlotContent::Token(token), offset + span.start..offset + span.end);
                }
            }
            Role::Tool => {
                for (span, payload) in serialized::find(string) {
                    add_span(SlotContent::Serialized(payload), span);
                }
            }
            Role::System | Role::Model => {}
        }
    }
}

/// For each of `turns`, returns the last of the tool results that directly follow it, or else the turn itself.
/// Providers demand that the results of one round of calls are adjacent, so a new message can only go after that.
pub(super) fn ends_of_result_runs<'a>(turns: &[Value<'a>], is_result: impl Fn(Value<'a>) -> bool) -> Vec<Value<'a>> {
    let mut ends = turns.to_vec();
    for index in (1..turns.len()).rev() {
        if is_result(turns[index]) {
            ends[index - 1] = ends[index];
        }
    }
    ends
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::domain::json::ScannedJson;

    #[test]
    fn nothing_inside_an_image_part_is_a_slot_of_its_own() {
        let (token, inner) = (PasteToken(7).to_string(), json!({"type": "image", "source": {"data": "AAAA"}}));
        for (dialect, part) in [
            (Dialect::Gemini, json!({"text": token, "inlineData": {"data": "/9j/"}})),
            (Dialect::Chat, json!({"type": "image_url", "text": token.repeat(2), "image_url": "/9j/"})),
            (Dialect::Anthropic, json!({"type": "image", "source": {"data": "/9j/", "content": [inner]}})),
        ] {
            let turns = json!([{"role": "user", "content": [part], "parts": [part]}]);
            let document = ScannedJson::scan(json!({"messages": turns, "contents": turns}).to_string().into()).unwrap();
            let slots = dialect.find_slots(document.root()).slots;
            let parts: Vec<_> = slots.iter().map(|slot| slot.part().map(Value::raw)).collect();
            assert_eq!(parts, [Some(part.to_string().as_bytes())], "{dialect}");
        }
    }
}
