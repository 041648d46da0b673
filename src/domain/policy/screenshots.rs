//! Decides whether an image is a screenshot that the model clicks on.
//!
//! A model gives coordinates in the pixels that it saw, and the tool applies them to the screen, so resizing such a
//! screenshot moves every click. Keeping the size of some other image only costs the tokens that it would have cost
//! without pixgate. So where the call leaves a doubt, the size is kept.

use std::sync::LazyLock;

use regex_lite::Regex;
use serde_json::Value as Json;
use wildmatch::WildMatch;

use crate::domain::dialect::{Dialect, Slot, ToolCall};

/// The tools whose screenshots are clicked on, each with the arguments that make it capture something other than the
/// screen or viewport. A row matches the end of a name, and the first row that matches applies.
const SCREENSHOT_TOOLS: &[(&str, &[&str])] = &[
    // Playwright MCP, whose `target` was once called `ref`. Its `element` is only a label.
    ("browser_take_screenshot", &["target", "ref"]),
    ("browser_screen_capture", &[]),
    // browser-use
    ("browser_screenshot", &["full", "selector"]),
    ("browser_exec", &[]),
    ("browser_get_state", &[]),
    // Chrome DevTools MCP (`take_screenshot`), Puppeteer, mobile-mcp and most desktop servers. Figma's
    // `get_screenshot` draws the design node that `nodeId` names.
    ("screenshot", &["uid", "selector", "nodeId"]),
    // Claude in Chrome and Claude's desktop server
    ("computer", &[]),
    ("computer_batch", &[]),
    ("browser_batch", &[]),
    // Codex's desktop server
    ("get_app_state", &[]),
    // Hermes Agent
    ("computer_use", &[]),
    // Cline and its forks
    ("browser_action", &[]),
    // goose
    ("screen_capture", &[]),
    // Windows-MCP
    ("windows_mcp_snapshot", &[]),
    ("state_tool", &[]),
];

/// The arguments with which any tool captures a whole page, whose coordinates are not the viewport's.
const FULL_PAGE_ARGUMENTS: [&str; 2] = ["fullPage", "full_page"];

/// The tools that run a script which calls other tools, as Codex's `exec` does.
const SCRIPT_TOOLS: [&str; 4] = ["exec", "execute", "codemode", "js"];

/// The tools that call one other tool, which their arguments name.
const DISPATCH_TOOLS: [&str; 5] = ["use_mcp_tool", "callmcptool", "call_tool", "tool_call", "mcp"];

/// A call's arguments in a script are read no further than this many bytes.
const MAX_SCRIPT_ARGUMENTS: usize = 1024;

/// How the model points at something in an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Coordinates {
    /// Nothing shows that the image is clicked on.
    Unused,
    /// The model clicks in the image's pixels, so the image keeps its size.
    Pixels,
    /// The model clicks on a grid of 1000 by 1000, as Gemini's computer tool does. The image may be scaled, but not
    /// cut into tiles.
    Grid,
}

impl Coordinates {
    /// What holds unless one of the `calls` that may have returned the image is known to take a screenshot.
    pub fn built_in(dialect: Dialect, slot: &Slot<'_>, calls: &[ToolCall<'_>]) -> Self {
        // With `previous_response_id`, a result comes without its call.
        let is_from_unknown_tool = slot.has_call_id() && calls.is_empty();
        if slot.is_computer_use() && dialect.quirks().clicks_on_grid {
            Self::Grid
        } else if slot.is_computer_use() || is_from_unknown_tool {
            Self::Pixels
        } else {
            Self::Unused
        }
    }

    /// A client that asks for an image's original size means to use its pixels. Codex asks that of every image, and
    /// names itself in the `originator` header.
    pub fn or_as_asked(self, slot: &Slot<'_>, originator: Option<&str>) -> Self {
        let is_codex = originator.is_some_and(|name| name.to_ascii_lowercase().starts_with("codex"));
        let asks_for_original = slot.detail().is_some_and(|level| level == "original") && !is_codex;
        if asks_for_original || slot.forbids_scaling() { Self::Pixels } else { self }
    }
}

/// The tools whose screenshots are clicked on: the well-known ones, amended by `vision.keep_dimensions`.
pub struct ScreenshotTools {
    added: Vec<WildMatch>,
    /// The entries that start with `!`, which take tools off the well-known list.
    removed: Vec<WildMatch>,
}

impl ScreenshotTools {
    pub fn new(keep_dimensions: &[String]) -> Self {
        let mut tools = Self { added: Vec::new(), removed: Vec::new() };
        for entry in keep_dimensions {
            match entry.strip_prefix('!') {
                Some(glob) => tools.removed.push(name_pattern(glob)),
                None => tools.added.push(name_pattern(entry)),
            }
        }
        tools
    }

    /// `calls` are those that may have returned the image, and there is usually one. If none of them takes a
    /// screenshot, `built_in` applies.
    pub fn coordinates(&self, calls: &[ToolCall<'_>], built_in: Coordinates) -> Coordinates {
        let keeps_size = |call: &ToolCall<'_>| {
            let name = normalize(&call.name);
            // One of Gemini's own actions has a name like those of the well-known tools.
            let is_gemini_action = built_in == Coordinates::Grid && call.name == "take_screenshot";
            if is_gemini_action {
                matches_any(&self.added, &name)
            } else {
                self.takes_screenshot(&name, &call.arguments)
            }
        };
        if calls.iter().any(keeps_size) { Coordinates::Pixels } else { built_in }
    }

    /// Whether the tool captures the screen or viewport, by itself or through a tool that it calls.
    fn takes_screenshot(&self, name: &str, arguments: &str) -> bool {
        let parse = || serde_json::from_str::<Json>(arguments).unwrap_or_default();
        if let Some(other_captures) = self.lookup(name) {
            return !sets_any(&parse(), other_captures);
        }
        if is_one_of(name, &DISPATCH_TOOLS) {
            return self.dispatches_screenshot(&parse());
        }
        if is_one_of(name, &SCRIPT_TOOLS) {
            // A custom tool's input is the script itself. A function has it in one of its arguments.
            return match parse() {
                Json::Object(members) => {
                    members.values().filter_map(Json::as_str).any(|script| self.script_takes_screenshot(script))
                }
                _ => self.script_takes_screenshot(arguments),
            };
        }
        false
    }

    fn dispatches_screenshot(&self, arguments: &Json) -> bool {
        let first_of = |keys: &[&str]| keys.iter().find_map(|key| arguments.get(key)).unwrap_or(&Json::Null);
        let server = first_of(&["server_name", "server"]).as_str().unwrap_or_default();
        let tool = first_of(&["tool_name", "toolName", "tool", "name"]).as_str().unwrap_or_default();
        let Some(other_captures) = self.lookup(&normalize(&format!("{server}_{tool}"))) else { return false };
        match first_of(&["arguments", "args"]) {
            Json::String(text) => !sets_any(&serde_json::from_str(text).unwrap_or_default(), other_captures),
            inner => !sets_any(inner, other_captures),
        }
    }

    /// Looks at every `name(` and `["name"](` in JavaScript. A script's images cannot be told apart, so one screenshot
    /// decides for all of them.
    fn script_takes_screenshot(&self, script: &str) -> bool {
        let is_in_callee = |c: char| c.is_ascii_alphanumeric() || "_-.[]\"'`".contains(c);
        script.match_indices('(').any(|(at, _)| {
            let callee = script[..at].rsplit(|c| !is_in_callee(c)).next().unwrap_or_default();
            let other_captures = self.lookup(&normalize(callee));
            other_captures.is_some_and(|keys| !script_sets_any(script_arguments(&script[at..]), keys))
        })
    }

    /// If this is a screenshot tool, returns the arguments that make it capture something else.
    fn lookup(&self, name: &str) -> Option<&'static [&'static str]> {
        let row = SCREENSHOT_TOOLS.iter().find(|(tool, _)| ends_with_words(name, tool));
        let other_captures = row.map(|(_, keys)| *keys);
        if matches_any(&self.added, name) {
            Some(other_captures.unwrap_or_default())
        } else if matches_any(&self.removed, name) {
            None
        } else {
            other_captures
        }
    }
}

/// Writes a name in lower case with one `_` before each word. Agents put the MCP server's name before the tool's in
/// different ways: `mcp__SERVER__TOOL` (Claude Code, Codex), `mcp_SERVER_TOOL` (Gemini CLI), `SERVER_TOOL` (OpenCode).
fn normalize(name: &str) -> String {
    let is_separator = |c: char| c.is_ascii_punctuation() && c != '*' && c != '?';
    let words = name.split(is_separator).filter(|word| !word.is_empty());
    words.flat_map(|word| ["_", word]).collect::<String>().to_lowercase()
}

/// A pattern for the normalized names that end in `glob`.
fn name_pattern(glob: &str) -> WildMatch {
    let glob = normalize(glob);
    // Not every agent writes `mcp`, so it is optional, unless the glob means every MCP tool by it.
    let glob = match glob.strip_prefix("_mcp") {
        Some(rest) if rest.starts_with('_') && !rest.starts_with("_*") => rest,
        _ => &glob,
    };
    WildMatch::new(&format!("*{glob}"))
}

fn matches_any(patterns: &[WildMatch], name: &str) -> bool {
    patterns.iter().any(|pattern| pattern.matches(name))
}

fn is_one_of(name: &str, tools: &[&str]) -> bool {
    tools.iter().any(|tool| ends_with_words(name, tool))
}

fn ends_with_words(name: &str, words: &str) -> bool {
    name.strip_suffix(words).is_some_and(|prefix| prefix.ends_with('_'))
}

/// Whether the arguments ask for a full page or set one of `keys`. Models fill unused arguments with empty values.
fn sets_any(arguments: &Json, keys: &[&str]) -> bool {
    keys.iter().chain(&FULL_PAGE_ARGUMENTS).any(|key| match &arguments[key] {
        Json::Bool(is_set) => *is_set,
        Json::String(text) => !text.is_empty() && text != "false",
        _ => false,
    })
}

/// As [`sets_any`], for JavaScript. Only a literal counts, since a variable may be false.
fn script_sets_any(arguments: &str, keys: &[&str]) -> bool {
    static SET_MEMBER: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"(\w+)["']?\s*:\s*(?:true\b|["'`][^"'`])"#).expect("the pattern is valid"));
    SET_MEMBER
        .captures_iter(arguments)
        .any(|member| keys.iter().chain(&FULL_PAGE_ARGUMENTS).any(|key| *key == &member[1]))
}

/// The text between the parenthesis that `call` starts with and the one that closes it.
fn script_arguments(call: &str) -> &str {
    let call = &call[..call.floor_char_boundary(MAX_SCRIPT_ARGUMENTS)];
    let mut depth = 0;
    for (at, parenthesis) in call.match_indices(['(', ')']) {
        depth += if parenthesis == "(" { 1 } else { -1 };
        if depth == 0 {
            return &call[..at];
        }
    }
    call
}

#[cfg(test)]
mod tests {
    use super::{Coordinates::*, *};

    fn coordinates(setting: &[&str], name: &str, arguments: &str, built_in: Coordinates) -> Coordinates {
        let setting: Vec<_> = setting.iter().map(ToString::to_string).collect();
        ScreenshotTools::new(&setting)
            .coordinates(&[ToolCall { name: name.into(), arguments: arguments.into() }], built_in)
    }

    fn is_kept(name: &str, arguments: &str) -> bool {
        coordinates(&[], name, arguments, Unused) == Pixels
    }

    #[test]
    fn a_well_known_tool_is_found_under_any_prefix() {
        for name in [
            "browser_take_screenshot",
            "mcp__plugin_playwright_playwright__browser_take_screenshot",
            "mcp_chrome-devtools_take_screenshot",
            "chrome-devtools.take_screenshot",
            "browser-use/browser_screenshot",
            "mcp__claude-in-chrome__computer",
            "mcp__Windows-MCP__Snapshot",
            "windows-mcp_State-Tool",
        ] {
            assert!(is_kept(name, "{}") && is_kept(name, "not JSON"), "{name}");
        }
        for name in
            ["", "Read", "view_image", "screenshot_diff", "mcp__screenshot__read", "supercomputer", "cam_snapshot"]
        {
            assert!(!is_kept(name, r#"{"path": "browser_take_screenshot(1).png"}"#), "{name}");
        }
    }

    #[test]
    fn a_capture_of_a_page_or_an_element_is_not_kept() {
        for (name, arguments, expected) in [
            ("browser_take_screenshot", r#"{"fullPage": true}"#, false),
            ("browser_take_screenshot", r#"{"element": "Logo", "target": "e7"}"#, false),
            ("browser_take_screenshot", r#"{"element": "Logo", "ref": "e7"}"#, false),
            ("browser_take_screenshot", r#"{"element": "page", "target": "", "ref": null, "fullPage": false}"#, true),
            ("take_screenshot", r#"{"uid": "1_4"}"#, false),
            ("take_screenshot", r#"{"target": "screen"}"#, true),
            ("browser_screenshot", r#"{"full": true}"#, false),
            ("browser_screenshot", r#"{"full_page": true}"#, false),
            ("figma_get_screenshot", r#"{"nodeId": "1:2"}"#, false),
        ] {
            assert_eq!(is_kept(name, arguments), expected, "{name} {arguments}");
        }
    }

    #[test]
    fn a_script_counts_by_the_tools_that_it_calls() {
        for (script, expected) in [
            ("image((await tools.mcp__playwright__browser_take_screenshot({})).content[1])", true),
            (r#"await tools["mcp__chrome-devtools__take_screenshot"]()"#, true),
            ("await tools.take_screenshot({fullPage: false, uid: ''}); other({fullPage: true})", true),
            ("await tools.browser_click({ref: 'e1'}); await tools.browser_take_screenshot({fullPage: wanted})", true),
            ("await tools.take_screenshot({fullPage: true}); await tools.take_screenshot({", true),
            ("await tools.take_screenshot({filePath: name(1),\n \"fullPage\": true})", false),
            ("await tools.browser_take_screenshot({target: `e1`})", false),
            ("// Open the screenshot (é)\nimage(await tools.view_image({path: 'take_screenshot.png'}))", false),
        ] {
            assert_eq!(is_kept("exec", script), expected, "{script}");
            assert_eq!(is_kept("exec", &serde_json::json!({"code": script}).to_string()), expected, "{script}");
            assert!(!is_kept("write_file", script));
        }
    }

    #[test]
    fn a_dispatcher_counts_by_the_tool_that_it_names() {
        assert!(is_kept("use_mcp_tool", r#"{"server_name": "web", "tool_name": "take_screenshot", "arguments": {}}"#));
        assert!(!is_kept("mcp", r#"{"tool": "take_screenshot", "args": "{\"fullPage\": true}"}"#));
        assert!(!is_kept("CallMcpTool", r#"{"server": "screenshot", "toolName": "read"}"#));
    }

    #[test]
    fn the_setting_adds_and_removes_tools_in_any_spelling() {
        for entry in ["grab", "gr*", "desk_grab", "mcp__desk__grab", "mcp__desk__*"] {
            for name in ["desk_grab", "mcp_desk_grab", "mcp__desk__grab"] {
                assert_eq!(coordinates(&[entry], name, "{}", Unused), Pixels, "{entry} {name}");
            }
            assert_eq!(coordinates(&[entry], "exec", "tools.mcp__desk__grab()", Unused), Pixels, "{entry}");
            assert_eq!(coordinates(&[entry], "other_regrab", "{}", Unused), Unused, "{entry}");
            assert_eq!(coordinates(&[entry], "desk_grab", r#"{"fullPage": true}"#, Unused), Unused, "{entry}");
        }
        assert_eq!(coordinates(&["mcp__*"], "Read", "{}", Unused), Unused);
        assert_eq!(coordinates(&["!*"], "take_screenshot", "{}", Unused), Unused);
        assert_eq!(coordinates(&["!*", "take_screenshot"], "take_screenshot", "{}", Unused), Pixels);
        assert_eq!(coordinates(&["!*"], "computer", "{}", Pixels), Pixels);
    }

    #[test]
    fn only_geminis_own_actions_use_its_grid() {
        assert_eq!(coordinates(&[], "click_at", "{}", Grid), Grid);
        assert_eq!(coordinates(&[], "take_screenshot", "{}", Grid), Grid);
        assert_eq!(coordinates(&[], "mcp_playwright_browser_take_screenshot", "{}", Grid), Pixels);
        assert_eq!(coordinates(&["click_at"], "click_at", "{}", Grid), Pixels);
    }
}
