//! Word's fields. Each has an instruction, which is not shown, and then its result. Either may hold further fields.

use super::markdown::Line;

/// The fields that have begun and not ended, from the outermost.
#[derive(Default)]
pub struct Fields {
    open: Vec<Field>,
    /// How many of them are still in their instruction.
    in_instruction: usize,
}

#[derive(Default)]
struct Field {
    instruction: String,
    is_in_result: bool,
}

impl Fields {
    pub fn begin(&mut self) {
        self.open.push(Field::default());
        self.in_instruction += 1;
    }

    /// Whether text at this point belongs to an instruction.
    pub fn hides_text(&self) -> bool {
        self.in_instruction > 0
    }

    pub fn push_instruction(&mut self, text: &str) {
        if let Some(field) = self.open.last_mut() {
            field.instruction.push_str(text);
        }
    }

    pub fn begin_result(&mut self, line: &mut Line) {
        let Some(field) = self.open.last_mut().filter(|field| !field.is_in_result) else { return };
        field.is_in_result = true;
        self.in_instruction -= 1;
        if link_target(&field.instruction).is_some() {
            line.open_link();
        }
    }

    pub fn end(&mut self, line: &mut Line) {
        let Some(field) = self.open.pop() else { return };
        self.in_instruction -= usize::from(!field.is_in_result);
        if let Some(url) = link_target(&field.instruction) {
            line.close_link(Some(url));
        }
    }
}

/// The URL of an instruction such as `HYPERLINK "https://example.org"`. A link within the document has none.
pub fn link_target(instruction: &str) -> Option<&str> {
    let arguments = instruction.trim_start().strip_prefix("HYPERLINK")?.trim_start();
    match arguments.strip_prefix('"') {
        Some(quoted) => quoted.split('"').next(),
        None => arguments.split_whitespace().next().filter(|word| !word.starts_with('\\')),
    }
}
