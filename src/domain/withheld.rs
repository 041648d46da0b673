//! Recognises the words that an agent sends in place of an attachment, if it believes that the model cannot take it.

use std::{fmt, sync::LazyLock};

use memchr::memmem::Finder;

/// An agent that withholds attachments, with the setting that makes it send them.
#[derive(Debug, PartialEq, Eq)]
pub struct Withheld {
    agent: &'static str,
    fix: &'static str,
    /// Each phrase as it stands in JSON, split at the start of one of the [`ANCHORS`].
    phrases: &'static [(&'static str, &'static str)],
}

/// Every phrase holds one of these, so a request is searched only twice.
const ANCHORS: [&str; 2] = ["not support ", "[The user attached an image"];

static AGENTS: [Withheld; 5] = [
    Withheld {
        agent: "OpenCode or Kilo",
        fix: "add image and pdf to the model's modalities.input in its config",
        phrases: &[
            ("(this model does ", "not support image input). Inform the user."),
            ("(this model does ", "not support pdf input). Inform the user."),
        ],
    },
    Withheld {
        agent: "Codex",
        fix: "add image to the model's input_modalities in a model_catalog_json file",
        phrases: &[("image content omitted because you do ", "not support image input")],
    },
    Withheld {
        agent: "Qwen Code",
        fix: "set the model's generationConfig.modalities.image to true in its settings",
        phrases: &[("This model does ", "not support image input. The read_file tool")],
    },
    Withheld {
        agent: "pi or OpenClaw",
        fix: "add image to the model's input in its config",
        phrases: &[
            ("image omitted: model does ", "not support images)"),
            ("[Current model does ", "not support images. The image will be omitted"),
        ],
    },
    Withheld {
        agent: "Hermes",
        fix: "set model.supports_vision to true in its config",
        phrases: &[("", "[The user attached an image but ")],
    },
];

impl Withheld {
    /// Returns the agent whose phrase is in `request`.
    pub fn find(request: &[u8]) -> Option<&'static Self> {
        static FINDERS: LazyLock<[Finder<'static>; 2]> = LazyLock::new(|| ANCHORS.map(Finder::new));
        FINDERS.iter().flat_map(|finder| finder.find_iter(request)).find_map(|at| {
            let (before, after) = request.split_at(at);
            let is_here =
                |(start, end): &(&str, &str)| before.ends_with(start.as_bytes()) && after.starts_with(end.as_bytes());
            AGENTS.iter().find(|agent| agent.phrases.iter().any(is_here))
        })
    }
}

impl fmt::Display for Withheld {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { agent, fix, .. } = self;
        write!(f, "{agent} withheld an attachment, so pixgate never got it; {fix}, or use `pixgate attach`")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_phrase_is_found_and_ordinary_words_are_not() {
        for agent in &AGENTS {
            for (start, end) in agent.phrases {
                let request = format!(r#"{{"text": "We do not support this. {start}{end}"}}"#);
                assert_eq!(Withheld::find(request.as_bytes()), Some(agent), "{request}");
            }
        }
        assert_eq!(Withheld::find(b"Why does this model not support image input?"), None);
    }
}
