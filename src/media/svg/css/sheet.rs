//! Splits style sheets into rules and declarations.

use simplecss::Selector;

/// simplecss does not parse `:root`, so it becomes a selector for this attribute, which has the same specificity.
pub const ROOT_ATTRIBUTE: &str = "is-the-root";

pub struct StyleRule<'a> {
    pub selector: Selector<'a>,
    pub block: &'a str,
}

pub struct Declaration<'a> {
    pub name: &'a str,
    pub value: &'a str,
    pub is_important: bool,
}

/// Joins style sheets into one text without comments, which [`rules`] can borrow from.
pub fn join_sheets(sheets: impl Iterator<Item = String>) -> String {
    let sheets: Vec<_> = sheets.map(|sheet| without_comments(&sheet)).collect();
    sheets.join("\n").replace(":root", &format!("[{ROOT_ATTRIBUTE}]"))
}

fn without_comments(mut css: &str) -> String {
    let mut kept = String::new();
    while let Some((before, comment)) = css.split_once("/*") {
        kept.push_str(before);
        css = comment.split_once("*/").map_or("", |(_, after)| after);
    }
    kept + css
}

/// Returns the rules that apply on a screen with a light colour scheme, in source order.
pub fn rules(sheet: &str) -> Vec<StyleRule<'_>> {
    let mut rules = Vec::new();
    for (prelude, block) in blocks(sheet) {
        if !prelude.starts_with('@') {
            let selectors = split_list(prelude, b",").filter_map(Selector::parse);
            rules.extend(selectors.map(|selector| StyleRule { selector, block }));
        }
    }
    rules
}

/// Whether [`rules`] leaves out a rule that could apply to a still picture.
pub fn has_unsupported_selector(sheet: &str) -> bool {
    let needs_user = |selector: &str| [":hover", ":focus", ":active"].iter().any(|state| selector.contains(state));
    let preludes = blocks(sheet).into_iter().map(|(prelude, _)| prelude).filter(|prelude| !prelude.starts_with('@'));
    let mut selectors = preludes.flat_map(|prelude| split_list(prelude, b","));
    selectors.any(|selector| !needs_user(selector) && Selector::parse(selector).is_none())
}

/// Returns the name of each `@keyframes` rule, and its keyframes' selectors and declaration blocks.
pub fn keyframes_rules(sheet: &str) -> impl Iterator<Item = (&str, Vec<(&str, &str)>)> {
    blocks(sheet).into_iter().filter_map(|(prelude, block)| {
        let name = prelude.strip_prefix("@keyframes").or_else(|| prelude.strip_prefix("@-webkit-keyframes"))?;
        Some((name.trim().trim_matches(['"', '\'']), blocks(block)))
    })
}

/// Splits a sheet into blocks, each with the selectors or at-rule before it.
fn blocks(mut sheet: &str) -> Vec<(&str, &str)> {
    let mut blocks = Vec::new();
    while let Some((prelude, delimiter, rest)) = split_outside(sheet, b"{};") {
        sheet = rest;
        let prelude = prelude.trim();
        // The rules in a group that applies, such as `@media screen`, are read as if they were at the top level.
        if delimiter != b'{' || group_applies(prelude) {
            continue;
        }
        let (block, _, rest) = split_outside(sheet, b"}").unwrap_or((sheet, b'}', ""));
        sheet = rest;
        blocks.push((prelude, block));
    }
    blocks
}

fn group_applies(prelude: &str) -> bool {
    match prelude.split_at(prelude.find([' ', '(']).unwrap_or(prelude.len())) {
        ("@layer", _) => true,
        ("@supports", condition) => !condition.trim_start().starts_with("not"),
        ("@media", queries) => queries.split(',').any(|query| {
            query.split(" and ").all(|term| {
                matches!(
                    term.replace(' ', "").as_str(),
                    "all"
                        | "screen"
                        | "onlyscreen"
                        | "(prefers-color-scheme:light)"
                        | "(prefers-reduced-motion:no-preference)"
                )
            })
        }),
        _ => false,
    }
}

pub fn declarations(block: &str) -> impl Iterator<Item = Declaration<'_>> {
    split_list(block, b";").filter_map(|declaration| {
        let (name, value) = declaration.split_once(':')?;
        let important = value.rsplit_once('!').filter(|(_, flag)| flag.trim().eq_ignore_ascii_case("important"));
        let name = name.rsplit_once("*/").map_or(name, |(_, after_comment)| after_comment).trim();
        let value = important.map_or(value, |(value, _)| value).trim();
        Some(Declaration { name, value, is_important: important.is_some() })
    })
}

pub fn split_words(value: &str) -> impl Iterator<Item = &str> {
    split_list(value, b" \t\r\n")
}

/// Returns the trimmed, non-empty pieces between delimiters.
pub fn split_list<'a>(text: &'a str, delimiters: &'static [u8]) -> impl Iterator<Item = &'a str> {
    let mut rest = Some(text);
    let pieces = std::iter::from_fn(move || {
        let text = rest.take()?;
        let split = split_outside(text, delimiters);
        rest = split.map(|(_, _, after)| after);
        Some(split.map_or(text, |(piece, ..)| piece))
    });
    pieces.map(str::trim).filter(|piece| !piece.is_empty())
}

/// Splits at the first of these ASCII delimiters that is outside brackets and strings.
pub fn split_outside<'a>(text: &'a str, delimiters: &[u8]) -> Option<(&'a str, u8, &'a str)> {
    let mut depth = 0_usize;
    let mut quote = None;
    let mut bytes = text.bytes().enumerate();
    while let Some((at, byte)) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            // CSS ends an unclosed string at the end of its line.
            _ if quote == Some(byte) || (quote.is_some() && byte == b'\n') => quote = None,
            _ if quote.is_some() => {}
            _ if depth == 0 && delimiters.contains(&byte) => return Some((&text[..at], byte, &text[at + 1..])),
            b'"' | b'\'' => quote = Some(byte),
            b'(' | b'[' | b'{' => depth += 1,
            b')' | b']' | b'}' => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    None
}
