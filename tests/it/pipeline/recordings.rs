//! Video and GIF screen recordings become the frames in which something changed.

use std::fs;

use serde_json::{Value, json};

use crate::support::{recordings::*, wire::*, *};

async fn start(mut settings: Value) -> (Provider, Pixgate) {
    let provider = Provider::start().await;
    settings["upstream"] = json!(provider.url);
    settings["models"] =
        json!({"*": {"supports_vision": true}, "still": {"supports_video": false, "supports_audio": false}});
    let pixgate = with_ffmpeg(Home::new(settings)).serve().await;
    (provider, pixgate)
}

async fn start_with_max_images(limit: usize) -> (Provider, Pixgate) {
    let provider = Provider::start().await;
    let upstreams = json!({"up": {"url": provider.url, "limits": {"max_images": limit}}});
    let pixgate = Pixgate::start(&provider, json!({"upstream": "up", "upstreams": upstreams})).await;
    (provider, pixgate)
}

fn states(seen: &Seen) -> Vec<usize> {
    seen.images().iter().map(state).collect()
}

#[tokio::test]
async fn a_gif_screen_recording_becomes_frames_in_every_dialect_without_ffmpeg() {
    let provider = Provider::start().await;
    let mut pixgate = Pixgate::start(&provider, json!({})).await;
    for dialect in [Chat, Responses, Anthropic, Gemini, Converse, Ollama] {
        let seen = pixgate.forward(&provider, &ask(dialect, "sighted", [gif()])).await;
        assert_eq!(states(&seen), STATES, "{dialect:?}");
        assert!(
            ["0:00]", "0:02]", "0:04]", "0:05.2]"].iter().all(|time| seen.prose().contains(time)),
            "{}",
            seen.prose()
        );
    }
    let before = provider.last().body;
    assert!(pixgate.get("/_pixgate/metrics").await.text().contains("pixgate_frames_total 24\n"));
    pixgate.restart().await;
    assert_eq!(pixgate.forward(&provider, &ask(Ollama, "sighted", [gif()])).await.body, before);

    let sticker = ask(Chat, "sighted", [gif_of_size(240, 240)]);
    assert_eq!(pixgate.forward(&provider, &sticker).await.images().len(), 1);
}

#[tokio::test]
async fn a_provider_that_takes_few_images_gets_the_frames_that_show_the_most() {
    let (provider, pixgate) = start_with_max_images(4).await;
    let seen = pixgate.forward(&provider, &ask(Chat, "sighted", [gif()])).await;
    assert!(seen.images().len() == 2 && states(&seen)[1] == 3, "{:?}", states(&seen));
    assert!(seen.prose().contains("; more changed than is shown;") && !seen.prose().contains("omitted"));
}

#[tokio::test]
async fn frames_give_way_to_the_clients_own_images() {
    let (provider, pixgate) = start_with_max_images(5).await;
    let sent = async |turns: &[Value]| pixgate.forward(&provider, &request(Anthropic, "sighted", turns)).await;
    let own = [1, 2, 3, 4].map(images::png);
    let answer = json!({"role": "assistant", "content": "Yes."});

    let later = sent(&[user(Anthropic, [own[0].clone()]), answer.clone(), user(Anthropic, [gif()])]).await.images();
    assert!(later.len() == 4 && later[0] == own[0]);

    let crowded = user(Anthropic, own.iter().cloned().chain([gif()]));
    let first = sent(std::slice::from_ref(&crowded)).await;
    assert!(first.images().len() == 5 && first.images()[..4] == own);
    let next = sent(&[crowded, answer, user(Anthropic, ["And?"])]).await;
    assert!(next.json()["messages"][0] == first.json()["messages"][0]);

    let [call, result] = tool(Anthropic, "c1", own[1..].to_vec());
    let shown = sent(&[user(Anthropic, [own[0].clone(), gif()]), call, result]).await.images();
    assert!(shown == [&own[..1], &first.images()[4..], &own[1..]].concat(), "only the best frame is left");
}

#[tokio::test]
async fn a_gif_of_low_detail_stays_one_image_and_frames_keep_any_other_detail() {
    let provider = Provider::start().await;
    let pixgate = Pixgate::start(&provider, json!({})).await;
    for (level, count) in [("low", 1), ("high", 4)] {
        let in_chat =
            json!({"type": "image_url", "image_url": {"url": gif().url(), "detail": level}, "cache_control": {}});
        let in_responses = json!({"type": "input_image", "image_url": gif().url(), "detail": level});
        for (dialect, part, markers) in [(Chat, in_chat, 1), (Responses, in_responses, 0)] {
            let request = request(dialect, "sighted", &[json!({"role": "user", "content": [part]})]);
            let seen = pixgate.forward(&provider, &request).await;
            let with_level = objects(&seen.json()).iter().filter(|object| object["detail"] == level).count();
            assert_eq!((seen.images().len(), with_level), (count, count), "{dialect} {level}");
            assert_eq!(String::from_utf8_lossy(&seen.body).matches("cache_control").count(), markers);
        }
    }
}

#[tokio::test]
async fn a_text_only_model_gets_a_description_of_each_frame() {
    let (provider, describer) = (Provider::start().await, Provider::describer().await);
    let pixgate = Pixgate::start(&provider, json!({"auxiliary": describer.as_auxiliary()})).await;
    let seen = pixgate.forward(&provider, &ask(Chat, "blind", [gif()])).await;
    assert!(seen.images().is_empty() && describer.seen().len() == 4);
    assert_eq!(seen.prose().matches("<image_content>").count(), 4);
}

#[tokio::test]
#[ignore = "needs ffmpeg"]
async fn an_attached_video_is_prepared_at_once_and_the_proxy_needs_no_ffmpeg_for_it() {
    let ((transcriber, auxiliary), provider) = (transcriber().await, Provider::start().await);
    let home = Home::new(json!({"upstream": provider.url, "auxiliary": auxiliary}));
    fs::write(home.path().join("bug.mp4"), video(&["-f", "lavfi", "-i", "sine=duration=8"]).file()).unwrap();
    let token = with_ffmpeg(home.clone()).stdout(&["attach", "bug.mp4"]).await;
    assert_eq!(transcriber.seen().len(), 1);

    let pixgate = home.serve().await;
    let seen =
        pixgate.forward(&provider, &request(Anthropic, "sighted", &[json!({"role": "user", "content": token})])).await;
    assert_eq!(states(&seen), STATES);
    assert!(seen.prose().contains("\"bug.mp4\": a recording of length 0:08. 4 frames"), "{}", seen.prose());
    assert!(seen.prose().contains("<audio_content>\nHEARD-1\n</audio_content>") && transcriber.seen().len() == 1);
}

#[tokio::test]
#[ignore = "needs ffmpeg"]
async fn a_video_keeps_its_colours_and_a_silent_track_goes_to_no_transcriber() {
    let (transcriber, auxiliary) = transcriber().await;
    let (provider, pixgate) = start(json!({"auxiliary": auxiliary})).await;
    let silent = [
        "-f",
        "lavfi",
        "-i",
        "anullsrc=duration=8",
        "-vf",
        "scale=out_color_matrix=bt709",
        "-colorspace",
        "bt709",
        "-color_primaries",
        "bt709",
        "-color_trc",
        "bt709",
    ];
    let seen = pixgate.forward(&provider, &sending("still", &video(&silent))).await;
    assert_eq!(states(&seen), STATES);
    assert!(seen.prose().contains(": no speech was found in its sound]") && transcriber.seen().is_empty());
}

#[tokio::test]
#[ignore = "needs ffmpeg"]
async fn a_state_that_only_the_last_frame_shows_is_sent() {
    let (provider, pixgate) = start(json!({})).await;
    let seen = pixgate.forward(&provider, &sending("still", &video(&["-frames:v", "51"]))).await;
    assert_eq!(states(&seen), STATES);
}

#[tokio::test]
#[ignore = "needs ffmpeg"]
async fn a_video_is_left_alone_until_it_is_refused() {
    let (provider, pixgate) = start(json!({})).await;
    provider.reply(|seen| Reply::saying(seen, "ok"));
    let request = sending("unknown", &video(&["-f", "lavfi", "-i", "sine=duration=8"]));
    assert_eq!(pixgate.forward(&provider, &request).await.body, request.1.to_string());

    provider.refuse(400, "Invalid input", |seen| objects(&seen.json()).iter().any(|part| part["type"] == "video_url"));
    let seen = pixgate.forward(&provider, &sending("other", &video(&["-f", "lavfi", "-i", "sine=duration=7"]))).await;
    assert_eq!(states(&seen), STATES);
    assert!(seen.prose().contains("[audio omitted: this model cannot take sound, and no transcriber"));
}

#[tokio::test]
#[ignore = "needs ffmpeg"]
async fn what_cannot_be_converted_gets_a_note_with_the_cause() {
    let (provider, pixgate) = start(json!({})).await;
    let whole = video(&[]).file();
    let private = pixgate.home.path().join("private.mp4");
    fs::write(&private, &whole).unwrap();
    let list = format!("ffconcat version 1.0\nfile '{}'\n\0", private.display());
    let three_hours =
        ffmpeg(&["-f", "lavfi", "-i", "color=size=16x16:rate=1/600:duration=10800", "-c:v", "ffv1"], "mkv");
    for (file, cause) in [
        (&whole[..whole.len() / 2], "the file is damaged"),
        (list.as_bytes(), "the file is damaged"),
        (&three_hours, "the recording is longer than 2 hours"),
    ] {
        let seen = pixgate.forward(&provider, &sending("still", &Image::of("video/mp4", file))).await;
        assert!(seen.prose().contains(&format!("[video omitted: {cause}")), "{}", seen.prose());
    }
    fs::write(pixgate.home.path().join("long.mkv"), three_hours).unwrap();
    assert!(pixgate.home.complaint(&["attach", "long.mkv"]).await.contains("longer than 2 hours"));
}

#[tokio::test]
#[ignore = "needs ffmpeg"]
async fn the_note_that_ffmpeg_is_missing_or_broken_is_not_stored() {
    let provider = Provider::start().await;
    let home = Home::new(json!({"upstream": provider.url, "models": {"*": {"supports_video": false}}}));
    let request = sending("sighted", &video(&[]));
    let prose = home.serve().await.forward(&provider, &request).await.prose();
    assert!(prose.contains("ffmpeg, which would convert it, is not installed"), "{prose}");
    #[cfg(unix)]
    {
        let broken = home.clone().with_program("ffmpeg", "exit 1").with_program("ffprobe", "exit 1");
        assert!(
            broken.serve().await.forward(&provider, &request).await.prose().contains("could not be processed just now")
        );
        assert!(String::from_utf8_lossy(&broken.run(&["doctor"]).await.stdout).contains("FAIL ffmpeg"));
    }
    assert_eq!(states(&with_ffmpeg(home).serve().await.forward(&provider, &request).await), STATES);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_program_runs_under_the_caps_and_cannot_read_the_users_files() {
    let provider = Provider::start().await;
    let script = r#"read secret <"$HOME/secret"
        printf '5\t1\t1\t1\t1\t1\t0\t0\t9\t9\t99\t%s' "time=$(ulimit -t); memory=$(ulimit -d); secret=$secret;""#;
    let home = Home::new(json!({"upstream": provider.url})).with_program("tesseract", script);
    fs::write(home.path().join("secret"), "hush\n").unwrap();
    let prose = home.serve().await.forward(&provider, &ask(Chat, "blind", [images::png(1)])).await.prose();

    // Without Landlock in the kernel, a thread that asks for it is not confined either.
    let has_landlock = std::thread::spawn(|| {
        use landlock::{AccessFs, Ruleset, RulesetAttr, RulesetStatus};
        let status = Ruleset::default().handle_access(AccessFs::ReadFile).unwrap().create().unwrap().restrict_self();
        status.unwrap().ruleset != RulesetStatus::NotEnforced
    });
    let secret = if has_landlock.join().unwrap() { "" } else { "hush" };
    assert!(prose.contains(&format!("time=60; memory=1572864; secret={secret};")), "{prose}");
}

#[tokio::test]
async fn frames_reach_the_model_when_the_store_cannot_keep_them() {
    let (provider, pixgate) = start(json!({"store": "memory", "quotas": {"memory_bytes": 1000}})).await;
    assert_eq!(states(&pixgate.forward(&provider, &ask(Chat, "sighted", [gif()])).await), STATES);
}

#[tokio::test]
async fn frames_count_towards_the_limit_of_their_request() {
    let (provider, pixgate) = start(json!({})).await;
    let seen = pixgate.forward(&provider, &ask(Chat, "sighted", [gif()])).await;
    let frames: usize = seen.images().iter().map(|image| image.text.len()).sum();
    let (_provider, pixgate) = start(json!({"limits": {"max_request_bytes": frames - 1}})).await;
    fs::write(pixgate.home.path().join("bug.gif"), gif().file()).unwrap();
    let token = pixgate.home.stdout(&["attach", "bug.gif"]).await;
    let request = request(Chat, "sighted", &[json!({"role": "user", "content": token})]);
    assert_eq!(pixgate.post(&request).await.json()["error"]["code"], "pixgate_request_too_large");
}

#[tokio::test]
async fn attaching_a_screen_gif_draws_no_still_of_it() {
    let (home, mut file) = (Home::new(json!({})), gif().file());
    // A first frame of one pixel far outside the screen makes a still too costly.
    let first_frame = memchr::memmem::find(&file, b"!\xf9\x04").unwrap();
    file.splice(first_frame..first_frame, *b",\0\xf0\0\xf0\x01\0\x01\0\x80\0\0\0\0\0\0\x02\x02\x44\x01\0");
    fs::write(home.path().join("bug.gif"), file).unwrap();
    assert!(home.stdout(&["attach", "bug.gif"]).await.starts_with("[pixgate:"));
}

#[tokio::test]
#[ignore = "needs ffmpeg"]
async fn a_video_whose_picture_is_unreadable_keeps_its_transcript() {
    let (_transcriber, auxiliary) = transcriber().await;
    let (provider, pixgate) = start(json!({"auxiliary": auxiliary})).await;
    let sources = ["-f", "lavfi", "-i", "color=d=2", "-f", "lavfi", "-i", "sine=d=2", "-c:v", "mpeg4", "-c:a", "flac"];
    let mut file = ffmpeg(&sources, "mkv");
    let codec = memchr::memmem::find(&file, b"V_MPEG4/ISO/ASP").unwrap();
    file[codec + 2] = b'X';
    let prose = pixgate.forward(&provider, &sending("still", &Image::of("video/webm", &file))).await.prose();
    assert!(prose.contains("[video omitted: the file is damaged") && prose.contains("HEARD-1"), "{prose}");
    fs::write(pixgate.home.path().join("bug.mkv"), file).unwrap();
    assert!(pixgate.home.stdout(&["attach", "bug.mkv"]).await.starts_with("[pixgate:"));
}
