//! Applies a dialect's rules for the names of documents.

use std::collections::HashSet;

use super::Dialect;

pub(super) const DEFAULT_NAME: &str = "document";

/// Gives each document of one request a name that the provider accepts.
///
/// A name depends only on the names before it, so it stays the same as the conversation grows.
pub struct DocumentNames {
    dialect: Dialect,
    used: HashSet<String>,
}

impl DocumentNames {
    pub fn new(dialect: Dialect) -> Self {
        Self { dialect, used: HashSet::new() }
    }

    /// A legal form of `name` for the next document, or `None` if the dialect has no rules for names. `extension`
    /// completes an empty name.
    pub fn next(&mut self, name: &str, extension: Option<&str>) -> Option<String> {
        let quirks = self.dialect.quirks();
        let legal = quirks.legal_name?(name, extension);
        Some(if quirks.demands_unique_names { self.unique(legal) } else { legal })
    }

    fn unique(&mut self, name: String) -> String {
        let mut candidate = name.clone();
        // Counting on from the number of names keeps a thousand copies of one name from taking quadratic time.
        let mut number = self.used.len();
        while !self.used.insert(candidate.clone()) {
            number += 1;
            candidate = format!("{name} ({number})");
        }
        candidate
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bedrock_gets_legal_names_that_differ() {
        let mut names = DocumentNames::new(Dialect::Converse);
        let given = ["Fees [2026]", "a.pdf", "a  pdf", "a pdf (3)", "請求書", &"x ".repeat(200)];
        let legal = given.map(|name| names.next(name, None).unwrap());
        assert_eq!(legal[..5], ["Fees [2026]", "a pdf", "a pdf (3)", "a pdf (3) (4)", "document"]);
        assert_eq!(legal[5], "x ".repeat(95).trim_end());
    }

    #[test]
    fn openai_gets_a_name_without_a_path() {
        let names = ["data", "/home/a/b.pdf", ""]
            .map(|name| DocumentNames::new(Dialect::Chat).next(name, Some("pdf")).unwrap());
        assert_eq!(names, ["data", "b.pdf", "document.pdf"]);
    }
}
