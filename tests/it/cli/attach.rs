//! `pixgate attach` and `pixgate paste`, and what the proxy makes of their tokens.

use std::{fs, process::Stdio};

use serde_json::json;
use tokio::io::AsyncWriteExt;

use crate::support::{
    Home, Pixgate, Provider,
    images::{damaged, png, svg},
    soon,
    wire::{self, Anthropic, Chat, Dialect, Image, Ollama, Responses},
};

const DIALECTS: [Dialect; 7] = Dialect::ALL;

/// Attaches a file and deletes it, so that the token has to work without it.
async fn attach(home: &Home, image: &Image) -> String {
    let path = home.path().join("my image");
    fs::write(&path, image.file()).unwrap();
    let token = home.stdout(&["attach", "my image"]).await.trim().to_owned();
    fs::remove_file(path).unwrap();
    token
}

/// Returns the files that the provider gets for a message.
async fn files_for(pixgate: &Pixgate, provider: &Provider, message: &str) -> Vec<Vec<u8>> {
    let request = wire::request(Chat, "sighted", &[wire::user(Chat, [message])]);
    pixgate.forward(provider, &request).await.images().iter().map(Image::file).collect()
}

#[tokio::test]
async fn a_token_becomes_its_image_in_every_dialect() {
    let provider = Provider::start().await;
    let pixgate = Pixgate::start(&provider, json!({})).await;
    let (first, second) = (attach(&pixgate.home, &png(1)).await, attach(&pixgate.home, &png(2)).await);
    let typed = format!("Is \"{first}\" like\n{second}, José?");

    let in_lists = DIALECTS.map(|dialect| wire::request(dialect, "sighted", &[wire::user(dialect, [&*typed])]));
    let in_strings = [Chat, Responses, Anthropic, Ollama]
        .map(|dialect| wire::request(dialect, "sighted", &[json!({"role": "user", "content": typed})]));
    let without_messages = [
        ("/v1/responses".to_owned(), json!({"model": "sighted", "input": typed})),
        ("/api/generate".to_owned(), json!({"model": "sighted", "prompt": typed})),
    ];
    for request in in_lists.iter().chain(&in_strings).chain(&without_messages) {
        let seen = pixgate.forward(&provider, request).await;
        let (files, body): (Vec<_>, _) = (seen.images().iter().map(Image::file).collect(), seen.json().to_string());
        assert!(files == [png(1).file(), png(2).file()], "{body}");
        assert!(body.contains(r#"Is \"[image img_"#) && body.contains(" attached], José?"), "{body}");
        assert!(!body.contains("[pixgate:"), "{body}");
    }
}

#[tokio::test]
async fn a_token_that_the_user_did_not_write_stays_text() {
    let provider = Provider::start().await;
    let pixgate = Pixgate::start(&provider, json!({})).await;
    let token = attach(&pixgate.home, &png(1)).await;
    for dialect in DIALECTS {
        let mut turns = vec![wire::user(dialect, ["Go"]), wire::assistant(dialect, &token)];
        turns.extend(wire::tool(dialect, "c1", [&*token]));
        let request = wire::request(dialect, "sighted", &turns);
        assert_eq!(pixgate.forward(&provider, &request).await.body, request.1.to_string(), "{dialect}");
    }
}

#[tokio::test]
async fn an_unknown_token_stays_text_and_is_logged() {
    let provider = Provider::start().await;
    let pixgate = Pixgate::start(&provider, json!({})).await;
    let foreign = attach(&Home::new(json!({})), &png(1)).await;
    let request = wire::request(Chat, "sighted", &[wire::user(Chat, [&*foreign])]);
    assert_eq!(pixgate.forward(&provider, &request).await.body, request.1.to_string());
    assert!(pixgate.log().contains("unknown paste token") && !pixgate.log().contains(&foreign));
}

#[tokio::test]
async fn the_arrays_that_codex_keeps_beside_a_message_stay_aligned() {
    let provider = Provider::start().await;
    let pixgate = Pixgate::start(&provider, json!({})).await;
    let token = attach(&pixgate.home, &png(1)).await;
    let mut message = wire::user(Responses, ["before", &format!("{token} and {token}"), "after"]);
    message["internal_chat_message_metadata_passthrough"] = json!({"content_item_kinds": ["a", "b", "c"]});
    let sent = &pixgate.forward(&provider, &wire::request(Responses, "sighted", &[message])).await.json()["input"][0];
    let types: Vec<_> = sent["content"].as_array().unwrap().iter().map(|part| &part["type"]).collect();
    assert_eq!(types, ["input_text", "input_text", "input_image", "input_image", "input_text"]);
    assert_eq!(
        sent["internal_chat_message_metadata_passthrough"]["content_item_kinds"],
        json!(["a", "b", "b", "b", "c"])
    );
}

#[tokio::test]
async fn an_attachment_is_converted_or_described_like_any_image() {
    let (provider, describer) = (Provider::start().await, Provider::describer().await);
    let pixgate = Pixgate::start(&provider, json!({"auxiliary": describer.as_auxiliary()})).await;
    let turns = [wire::user(Chat, [&*format!("Which pier? {}", attach(&pixgate.home, &svg()).await)])];
    pixgate.home.stdout(&["store", "clear", "renditions", "originals"]).await;

    let seen = pixgate.forward(&provider, &wire::request(Chat, "sighted", &turns)).await;
    assert_eq!(seen.images()[0].mime, "image/png");
    let seen = pixgate.forward(&provider, &wire::request(Chat, "blind", &turns)).await;
    assert!(seen.images().is_empty() && seen.prose().contains("DESCRIBED-1"), "{}", seen.prose());
    assert!(describer.last().prose().contains("Which pier?"));
}

#[tokio::test]
async fn a_file_url_is_attached_like_its_path() {
    let provider = Provider::start().await;
    let pixgate = Pixgate::start(&provider, json!({})).await;
    let path = pixgate.home.path().join("José's shot.png");
    fs::write(&path, png(1).file()).unwrap();
    let token = pixgate.home.stdout(&["attach", url::Url::from_file_path(path).unwrap().as_str()]).await;
    assert_eq!(files_for(&pixgate, &provider, &token).await, [png(1).file()]);
}

#[tokio::test]
async fn a_bad_file_is_refused_with_its_reason_and_the_others_are_attached() {
    let provider = Provider::start().await;
    let pixgate = Pixgate::start(&provider, json!({})).await;
    let files = [("cut.png", damaged().file()), ("good.png", png(1).file()), ("words.png", b"words".to_vec())];
    files.iter().for_each(|(name, file)| fs::write(pixgate.home.path().join(name), file).unwrap());

    let mut command = pixgate.home.command(&["attach", "cut.png", "good.png", "gone.png", "-", "words.png"]);
    let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    process.stdin.take().unwrap().write_all(&png(2).file()).await.unwrap();
    let output = soon(process.wait_with_output()).await.unwrap();

    let (tokens, complaints) = (String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap());
    assert_eq!((output.status.code(), tokens.lines().map(str::len).collect()), (Some(1), vec![42, 42]));
    assert_eq!(files_for(&pixgate, &provider, &tokens).await, [png(1).file(), png(2).file()]);
    for complaint in ["cut.png: the file is damaged", "gone.png: ", "words.png: the file is"] {
        assert!(complaints.contains(complaint), "{complaints}");
    }
}

#[tokio::test]
async fn a_store_that_cannot_hold_an_attachment_gives_no_token() {
    let home = Home::new(json!({"store": "memory"}));
    fs::write(home.path().join("a.png"), png(1).file()).unwrap();
    for command in [&["attach", "a.png"][..], &["paste"]] {
        assert!(home.complaint(command).await.contains("the store is `memory`"));
    }
    home.configure(json!({"store": home.path().join("a.png")}));
    let output = home.run(&["attach", "a.png"]).await;
    assert!(output.stdout.is_empty() && String::from_utf8_lossy(&output.stderr).contains("cannot write to the store"));
}

/// Shell scripts replace the clipboard's programs here. `tests/external/clients/run desktops` uses the real ones.
#[cfg(target_os = "linux")]
mod paste {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    /// This script prints the file that is named after the type in its last argument, as xclip and wl-paste would.
    const OWNER: &str = r#"for type; do :; done
        case $type in
        -in) cat >copied ;;
        TARGETS | --list-types) cat types 2>/dev/null || { echo "Error: target TARGETS not available" >&2; exit 1; } ;;
        *) cat "${type#*/}" ;;
        esac"#;

    fn desktop(home: &Home, variable: &str, programs: &[(&str, &str)]) -> Home {
        let bin = home.path().join("bin");
        fs::create_dir_all(&bin).unwrap();
        for (name, script) in programs {
            fs::write(bin.join(name), format!("#!/bin/sh\nPATH='{}'\n{script}\n", std::env::var("PATH").unwrap()))
                .unwrap();
            fs::set_permissions(bin.join(name), fs::Permissions::from_mode(0o755)).unwrap();
        }
        home.clone().with_variable("PATH", bin.to_str().unwrap()).with_variable(variable, "stand-in")
    }

    fn offer(home: &Home, offers: &[(&str, &[u8])]) {
        let types: Vec<_> = offers.iter().map(|(kind, _)| *kind).collect();
        fs::write(home.path().join("types"), types.join("\n")).unwrap();
        for (kind, data) in offers {
            fs::write(home.path().join(kind.rsplit('/').next().unwrap()), data).unwrap();
        }
    }

    #[tokio::test]
    async fn an_image_a_copied_file_and_a_path_are_all_pasted() {
        let provider = Provider::start().await;
        let pixgate = Pixgate::start(&provider, json!({})).await;
        let (on_clipboard, on_disk, path) = (png(1).file(), png(2).file(), pixgate.home.path().join("my shot.png"));
        fs::write(&path, &on_disk).unwrap();
        let uri = format!("{}\r\n", url::Url::from_file_path(&path).unwrap());
        for (variable, program) in [("DISPLAY", "xclip"), ("WAYLAND_DISPLAY", "wl-paste")] {
            let home = desktop(&pixgate.home, variable, &[(program, OWNER)]);
            for (offers, expected) in [
                (
                    &[("text/uri-list", &b"https://example.com/a.png"[..]), ("image/png", &on_clipboard)][..],
                    &on_clipboard,
                ),
                (&[("image/png", &on_clipboard), ("text/uri-list", uri.as_bytes())], &on_disk),
                (&[("UTF8_STRING", br"~/my\ shot.png")], &on_disk),
            ] {
                offer(&home, offers);
                let token = home.stdout(&["paste"]).await;
                assert_eq!(files_for(&pixgate, &provider, &token).await, [&expected[..]], "{program}");
            }
        }
    }

    #[tokio::test]
    async fn wsl_asks_powershell_and_translates_its_paths() {
        let provider = Provider::start().await;
        let pixgate = Pixgate::start(&provider, json!({})).await;
        let translate = r#"[ "$2" = 'C:\Shots\é.png' ] && echo "$HOME/shot.png""#;
        let home = desktop(&pixgate.home, "WSL_DISTRO_NAME", &[("powershell.exe", "cat said"), ("wslpath", translate)]);
        fs::write(home.path().join("shot.png"), png(2).file()).unwrap();
        for (said, seed) in [(format!("data:;base64,{}", png(1).text), 1), (r"C:\Shots\é.png".to_owned(), 2)] {
            fs::write(home.path().join("said"), said).unwrap();
            assert_eq!(files_for(&pixgate, &provider, &home.stdout(&["paste"]).await).await, [png(seed).file()]);
        }
    }

    #[tokio::test]
    async fn copy_puts_the_token_on_the_first_working_clipboard() {
        let home = desktop(&Home::new(json!({})), "DISPLAY", &[("xclip", OWNER)]).with_variable("WAYLAND_DISPLAY", "w");
        offer(&home, &[("image/png", &png(1).file())]);
        let token = home.stdout(&["paste", "--copy"]).await;
        assert_eq!(fs::read_to_string(home.path().join("copied")).unwrap(), token.trim());
    }

    #[tokio::test]
    async fn each_obstacle_is_named() {
        let bare = || Home::new(json!({}));
        let with_text = desktop(&bare(), "DISPLAY", &[("xclip", OWNER)]);
        offer(&with_text, &[("UTF8_STRING", b"hunter2")]);
        for (home, expected) in [
            (bare(), "neither WAYLAND_DISPLAY nor DISPLAY"),
            (bare().with_variable("SSH_CONNECTION", "1"), "ssh -R"),
            (desktop(&bare(), "DISPLAY", &[]), "install the package xclip"),
            (desktop(&bare(), "WAYLAND_DISPLAY", &[]), "install the package wl-clipboard"),
            (desktop(&bare(), "DISPLAY", &[("xclip", OWNER)]), "the clipboard is empty"),
            (desktop(&bare(), "DISPLAY", &[("xclip", "echo no display >&2; exit 1")]), "xclip failed: no display"),
            (desktop(&bare(), "DISPLAY", &[("xclip", "exec sleep 600")]), "did not answer in time"),
            (with_text, "holds neither an image nor"),
        ] {
            let complaint = home.complaint(&["paste"]).await;
            assert!(complaint.contains(expected) && !complaint.contains("hunter2"), "{complaint}");
        }
    }
}

#[tokio::test]
async fn save_writes_the_original_of_a_token_or_a_handle_and_replaces_nothing_unasked() {
    let (provider, describer) = (Provider::start().await, Provider::describer().await);
    let pixgate = Pixgate::start(&provider, json!({"auxiliary": describer.as_auxiliary()})).await;
    let home = &pixgate.home;
    let saved = || fs::read(home.path().join("saved")).unwrap();
    home.stdout(&["save", &attach(home, &svg()).await, "saved"]).await;
    assert_eq!(saved(), svg().file());

    let sent = pixgate.forward(&provider, &wire::ask(Chat, "blind", [png(1)])).await.json().to_string();
    let handle = &sent[sent.find("img_").unwrap()..][..20];
    // The proxy stores originals in the background.
    soon(async { while !home.complaint(&["save", handle, "saved"]).await.contains("--force") {} }).await;
    assert_eq!(saved(), svg().file());
    home.stdout(&["save", "--force", handle, "saved"]).await;
    assert_eq!(saved(), png(1).file());

    assert!(home.complaint(&["save", "img_0000000000000000", "other"]).await.contains("no original"));
    assert!(home.complaint(&["save", "../config.yaml", "other"]).await.contains("expected a handle"));
    assert!(home.complaint(&["save", handle, "no/folder"]).await.contains("cannot write no/folder"));
    assert!(!home.path().join("other").exists());
}
