use super::*;
use crate::{domain::policy::Unsupported, util::yaml::Yaml};

fn load(file: &str, variables: &[(&str, &str)]) -> anyhow::Result<Loaded> {
    let variables = variables.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
    Sources {
        file: Some(ConfigFile { path: "config.yaml".into(), text: file.to_owned() }),
        variables,
        flags: Vec::new(),
    }
    .load()
}

fn error_for(file: &str) -> String {
    load(file, &[]).err().unwrap_or_else(|| panic!("accepted: {file}")).to_string()
}

const EXAMPLE: &str = include_str!("../../config.example.yaml");

/// Removes only the `#` before each key, as the example tells its reader to.
fn uncomment(text: &str) -> String {
    regex_lite::Regex::new(r#"(?m)^( *)#([a-z"])"#).unwrap().replace_all(text, "$1$2").into_owned()
}

#[test]
fn a_copy_of_the_example_sets_nothing() {
    fn has_value(value: &serde_json::Value) -> bool {
        value.as_object().map_or(!value.is_null(), |section| section.values().any(has_value))
    }
    assert!(!has_value(&Yaml::parse(EXAMPLE).unwrap().value));
    let loaded = load(EXAMPLE, &[]).unwrap();
    assert!(loaded.config == Config::default() && loaded.warnings.is_empty());
}

#[test]
fn the_example_shows_every_key_at_its_default() {
    let is_sample = |line: &str| line.ends_with('}');
    let uncommented = uncomment(&EXAMPLE.lines().filter(|line| !is_sample(line)).collect::<Vec<_>>().join("\n"));
    let loaded = load(&uncommented, &[]).unwrap();
    assert!(loaded.config == Config::default() && loaded.warnings.is_empty());
    let written = Yaml::parse(&uncommented).unwrap().lines;
    for (key, _) in keys::keys() {
        assert!(written.contains_key(&key), "{key}");
    }
}

#[test]
fn the_samples_in_the_example_file_load() {
    let uncommented = uncomment(EXAMPLE);
    let Loaded { config, warnings, .. } = load(&uncommented, &[]).unwrap();
    assert_eq!((config.upstreams.len(), config.models.len(), warnings.len()), (3, 2, 0));
}

#[test]
fn flags_beat_variables_which_beat_the_file() {
    let sources = Sources {
        file: Some(ConfigFile {
            path: "f".into(),
            text: "listen: 127.0.0.1:1\nvision: {max_tiles: 2, tile_dense: true}".into(),
        }),
        variables: vec![
            ("PIXGATE_LISTEN".into(), "127.0.0.1:2".into()),
            ("PIXGATE_VISION_MAX_TILES".into(), "3".into()),
        ],
        flags: vec![("listen", "127.0.0.1:3".into())],
    };
    let Config { listen, vision, .. } = sources.load().unwrap().config;
    assert_eq!((&*listen, vision.max_tiles.get(), vision.tile_dense), ("127.0.0.1:3", 3, true));
}

#[test]
fn every_kind_of_setting_has_a_variable() {
    let variables = [
        ("PIXGATE_AUXILIARY_VISION_API_KEY", "007"),
        ("PIXGATE_VISION_KEEP_DIMENSIONS", "a, b"),
        ("PIXGATE_VISION_KEEP_ORIGINALS", "2h"),
        ("PIXGATE_VISION_REPLAY_RECENT_IMAGES", "3"),
        ("PIXGATE_MODELS", "{m: {vision: {unsupported_formats: omit}}}"),
        ("PIXGATE_PORT", "tcp://10.0.0.1:7494"),
        ("PIXGATE_UPSTRAEM", "x"),
    ];
    let Loaded { config, warnings, .. } = load("", &variables).unwrap();
    assert_eq!(config.auxiliary.vision.api_key.as_deref(), Some("007"));
    assert_eq!(config.vision.keep_dimensions, ["a", "b"]);
    assert_eq!(
        (config.vision.keep_originals, config.vision.replay_recent_images),
        (ConfigDuration::seconds(7200), Some(3))
    );
    assert_eq!(config.models["m"].unsupported_formats, Some(Unsupported::Omit));
    assert_eq!(warnings, ["PIXGATE_UPSTRAEM is no setting; did you mean PIXGATE_UPSTREAM?"]);
    let error = load("", &[("PIXGATE_VISION_TILE_DENSE", "maybe")]).err().unwrap().to_string();
    assert!(error.starts_with("PIXGATE_VISION_TILE_DENSE: ") && error.ends_with("true or false"), "{error}");
}

#[test]
fn addresses_and_upstreams_are_read_as_people_type_them() {
    for (typed, address) in [
        ("7510", "127.0.0.1:7510"),
        ("':7510'", "127.0.0.1:7510"),
        ("0.0.0.0", "0.0.0.0:7494"),
        ("localhost", "127.0.0.1:7494"),
        ("'::1'", "[::1]:7494"),
        ("http://127.0.0.1:7510/", "127.0.0.1:7510"),
    ] {
        assert_eq!(load(&format!("listen: {typed}"), &[]).unwrap().config.address().unwrap().to_string(), address);
    }
    for (file, expected) in [
        ("upstream: DeepSeek", "deepseek https://api.deepseek.com deepseek"),
        ("{upstream: mine, upstreams: {mine: {url: 8000}}}", "mine http://127.0.0.1:8000 generic"),
        ("upstream: 8000", "upstream http://127.0.0.1:8000 generic"),
        ("{upstream: 'localhost:1', profile: ollama}", "upstream http://localhost:1 ollama"),
        ("{upstream: mine, upstreams: {mine: {url: 'box:1', profile: groq}}}", "mine http://box:1 groq"),
    ] {
        let upstream = load(file, &[]).unwrap().config.router().unwrap().default.unwrap();
        assert_eq!(format!("{} {} {}", upstream.name, upstream.url, upstream.provider.name), expected);
    }
}

#[test]
fn values_are_read_as_people_type_them() {
    let typed = "vision: {max_edge_pixels: '700', replay_recent_images: '3', tile_dense: 'False', keep_originals: 2H}
agent: {image_input_mode: TEXT}
auxiliary: {vision: {provider: Auto, model: 'GLM-5'}}
access: {token: '007'}
models: {'Qwen*': {embed_target_bytes: 1.5 MiB, unsupported_formats: Omit}}
upstreams: {a: {url: 'http://a', limits: {formats: [PNG], max_image_bytes: 5MB}}}";
    let clean = "vision: {max_edge_pixels: 700, replay_recent_images: 3, tile_dense: false, keep_originals: 2h}
agent: {image_input_mode: text}
auxiliary: {vision: {provider: Auto, model: 'GLM-5'}}
access: {token: '007'}
models: {'Qwen*': {embed_target_bytes: 1572864, unsupported_formats: omit}}
upstreams: {a: {url: 'http://a', limits: {formats: [png], max_image_bytes: 5000000}}}
quotas: {memory_bytes: 64000}";
    let Loaded { config, warnings, .. } = load(typed, &[("PIXGATE_QUOTAS_MEMORY_BYTES", "64kb")]).unwrap();
    assert!(config == load(clean, &[]).unwrap().config && warnings.is_empty(), "{warnings:?}");
    assert_eq!(config.access.token.unwrap(), "007");
    assert_eq!(
        load("{upstream: '8080', profile: VLLM}", &[]).unwrap().config.router().unwrap().default.unwrap().provider.name,
        "vllm"
    );
    assert!(error_for("vision: {max_tiles: 1MB}").contains("expected a whole number"));
    for size in ["lots", "-1MB", "1MB 2"] {
        assert!(error_for(&format!("quotas: {{memory_bytes: {size}}}")).contains("such as 300kB"), "{size}");
    }
}

#[test]
fn a_reload_applies_what_it_can_and_lists_the_rest() {
    let changes = |running: &str, saved: &str| {
        let [running, saved] = [running, saved].map(|file| load(file, &[]).unwrap().config);
        let Changes { applied, needs_restart, may_miss_prompt_caches, .. } = Changes::between(&running, saved, true);
        (applied.join(" "), needs_restart.join(" "), may_miss_prompt_caches)
    };
    for (running, saved, applied, needs_restart, may_miss) in [
        ("", "# a comment", "", "", false),
        ("", "vision: {max_tiles: 2}\nlimits: {workers: 2}", "vision.max_tiles", "limits.workers", true),
        ("", "access: {token: t}\nstore: memory", "access.token", "store", false),
        ("models: {a: {max_tiles: 2}}", "models: {b: {}}", "models.a models.b", "", true),
        ("", "vision: {keep_originals: 1h}", "vision.keep_originals", "vision.keep_originals", false),
        // The token is still needed while the proxy listens on the old address.
        ("listen: 0.0.0.0:1\naccess: {token: t}", "listen: 1", "", "access.token listen", false),
    ] {
        assert_eq!(changes(running, saved), (applied.to_owned(), needs_restart.to_owned(), may_miss), "{saved}");
    }
}

#[test]
fn a_hermes_config_works_with_one_warning() {
    let file = "---\ntelegram: {token: t}\nmodel: {default: m}\nterminal: {backend: local}\nagent: {max_turns: 9, image_input_mode: text}\n\
        auxiliary:\n  vision: {provider: auto, model: '', base_url: '', api_key: '', download_timeout: 30}\n  web_extract: {timeout: 1}\n";
    let Loaded { config, warnings, .. } = load(file, &[]).unwrap();
    assert!(config.agent.image_input_mode == Mode::Text && config.auxiliary == Auxiliary::default());
    assert!(warnings.len() == 1 && warnings[0].contains("agent.max_turns"), "{warnings:?}");
}

#[test]
fn a_key_that_belongs_elsewhere_is_an_error_that_says_where() {
    for (file, place) in [
        ("supports_vision: false", "models.NAME.supports_vision"),
        ("base_url: http://a", "upstream"),
        ("vision: {model: m}", "auxiliary.vision.model"),
    ] {
        let error = load(file, &[]).err().unwrap().to_string();
        assert!(error.ends_with(&format!("it is {place}")), "{error}");
    }
}

#[test]
fn a_provider_of_hermes_counts_as_auto() {
    for provider in ["kimi-coding", "custom:local"] {
        let warnings = load(&format!("auxiliary: {{vision: {{provider: '{provider}'}}}}"), &[]).unwrap().warnings;
        assert!(warnings[0].ends_with("counts as auto"), "{warnings:?}");
    }
}

#[test]
fn an_error_gives_its_line_and_a_hint() {
    for (file, expected) in [
        (
            "vision:\n  embed_target_byts: 5",
            "line 2: vision.embed_target_byts: there is no such key; did you mean embed_target_bytes?",
        ),
        ("\nupsteam: x", "line 2: upsteam: there is no such key; did you mean upstream?"),
        (
            "models:\n  gpt-4.1:\n    support_vision: true",
            "line 3: models.gpt-4.1.support_vision: there is no such key; did you",
        ),
        ("max_tiles: 1", "line 1: max_tiles: this key is in the wrong section; it is vision.max_tiles"),
        ("vision.max_tiles: 1", "line 1: vision.max_tiles: write a dotted key as sections"),
        ("limits: {speed: 1}", "limits.speed: there is no such key; the keys here are client_timeout"),
        (
            "agent:\n  image_input_mode: pixels",
            "line 2: agent.image_input_mode: unknown variant `pixels`, expected one of `auto`, `native`",
        ),
        ("vision:\n  max_tiles: 0", "expected a whole number above 0"),
        ("upstreams:\n  a: {url: 'htp://a'}", "line 2: upstreams.a.url: expected a URL that starts with http"),
        ("upstream: vllm", "vllm has no fixed address"),
        ("upstream: {url: 'http://a'}", "one value on the same line"),
        ("models:\n  *: {supports_vision: false}", "starts with * in quotes"),
        ("upstream: olama", "did you mean ollama?"),
        ("listen: 70000", "line 1: listen: expected a port"),
        ("upstreams:\n  a: {url: 'http://a', profile: lama.cpp}", "did you mean llama.cpp?"),
        ("\naccess: {token:abc}", "line 2: access.token: put a space after the colon"),
        ("access: {token: 007}", "expected text, which needs quotes"),
        (r#"store: "D:\temp""#, "line 1: store: put a Windows path in single quotes"),
        (r#"store: "C:\Users""#, "put a Windows path in single quotes"),
        ("store: $HOME/images", "variables are not expanded"),
        ("store: memory\n---\nlisten: 127.0.0.1:1", "line 3: a second YAML document"),
        ("access:\ntoken: abc", "line 2: token: the access token goes under"),
        ("access_token: abc", "the access token goes under"),
        ("server:\n  access: {token: abc}", "line 2: server.access.token: the access token goes under"),
        ("access:\n\u{a0}\u{a0}token: abc", "line 2: \\u{a0}\\u{a0}token: this line has a no-break"),
        ("port: 8000", "set listen instead"),
        ("profile: antropic", "did you mean anthropic?"),
        ("upstream: [\n", "config.yaml, line 2: not valid YAML"),
        ("listen: 127.0.0.1:1\nlisten: 127.0.0.1:2", "line 2"),
    ] {
        assert!(error_for(file).contains(expected), "{}", error_for(file));
    }
}

#[test]
fn no_error_quotes_a_secret() {
    for file in [
        "auxiliary:\n  vision: sk-hush",
        "auxiliary:\n  vision: {timeout: sk-hush, api: sk-hush}",
        "auxiliary:\n  vision: {provider: sk-hush}",
        "auxiliary:\n  vision: {api_key: \"sk-hush}",
        "access: sk-hush",
        "access: {token:sk-hush}",
        "access: {token: sk-hush/}",
        "upstream: https://user:sk-hush@host",
        "upstreams: {a: 'https://host/?key=sk-hush'}",
        "store: postgres://user:sk-hush@host",
    ] {
        assert!(!error_for(file).contains("hush"), "{}", error_for(file));
    }
    assert!(!error_for("access: {token: 1234567890123456789012}").contains("2345"));
}

#[test]
fn a_key_in_a_variable_that_is_not_set_gets_a_warning() {
    for key in ["api_key: '${NO_SUCH_KEY}'", "api_key_env: NO_SUCH_KEY"] {
        let warnings = load(&format!("auxiliary: {{vision: {{base_url: 'http://a', {key}}}}}"), &[]).unwrap().warnings;
        assert!(warnings[0].ends_with("is not set: NO_SUCH_KEY"), "{warnings:?}");
    }
}

#[test]
fn a_bad_replay_setting_counts_as_zero() {
    for setting in ["-1", "many", "2.5", "true"] {
        let Loaded { config, warnings, .. } =
            load(&format!("vision: {{replay_recent_images: {setting}}}"), &[]).unwrap();
        assert_eq!((config.vision.replay_recent_images, warnings.len()), (Some(0), 1));
    }
}

#[test]
fn a_profile_alone_does_not_select_the_providers_key_variable() {
    let config =
        load("upstreams: {mine: {url: 'http://a', profile: openai}, gpt: {url: 'https://api.openai.com/v1'}}", &[])
            .unwrap()
            .config;
    let upstreams = config.known_upstreams().unwrap();
    assert!(upstreams["mine"].key_variables().is_empty());
    assert_eq!(upstreams["gpt"].key_variables(), ["OPENAI_API_KEY"]);
}
