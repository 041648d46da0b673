//! Tells whether a tool's text may be a file that the agent will edit and write back. Lifting base64 out of such a text
//! would destroy it in the file, while text that stays is what the model would get without pixgate.

use std::sync::LazyLock;

use regex_lite::Regex;

use crate::domain::dialect::ToolCall;

/// The files whose text can look like a tool's own JSON or Markdown. `.json()` is a method.
static SOURCE_NAME: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"\.(mdx?|markdown|[qr]md|txt|json[5cl]?|ndjson|ipynb|ya?ml|har|gltf|excalidraw|snap|b64)($|[^\w(])")
});
/// The words of a command, a tool's name or a parameter's name that read a file.
static READING: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(^|[^a-z]|\\n)(read|[bz]?cat|head|tail|sed|awk|nl|jq|grep|rg|git|get-content|path|(read)?file(path|name)?s?)($|[^a-z])",
    )
});
static ATTACHMENT_NAME: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\.(png|jpe?g|gif|webp|bmp|tiff?|avif|heic|pdf)($|[^\w.])"));

fn pattern(text: &str) -> Regex {
    Regex::new(&format!("(?i){text}")).expect("the pattern is valid")
}

pub fn reads_source_file(call: &ToolCall<'_>) -> bool {
    let reads = READING.is_match(&call.name) || READING.is_match(&call.arguments);
    SOURCE_NAME.is_match(&call.arguments) || (reads && !ATTACHMENT_NAME.is_match(&call.arguments))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_reads_source_if_it_names_such_a_file_or_reads_one_that_is_no_attachment() {
        for (name, arguments, expected) in [
            ("bash", r#"{"command":"cat README.md"}"#, true),
            ("open", r#"{"target":"Plots.IPYNB"}"#, true),
            ("bash", r#"{"command":"cd docs\ncat NOTES"}"#, true),
            ("bash", r#"{"command":"ls a.png; cat theme.json"}"#, true),
            ("Read", r#"{"target":".themerc"}"#, true),
            ("editor", r#"{"filePath":"scene.tldr"}"#, true),
            ("read_media_file", r#"{"path":"shot.png"}"#, false),
            ("bash", r#"{"command":"cat shot.png | base64"}"#, false),
            ("exec", "text(await (await fetch(location)).json())", false),
            ("take_screenshot", "{}", false),
        ] {
            let call = ToolCall { name: name.into(), arguments: arguments.into() };
            assert_eq!(reads_source_file(&call), expected, "{name} {arguments}");
        }
    }
}
