//! `pixgate mcp`, and what the proxy makes of its results.

use std::{fs, process::Stdio};

use image::{ImageFormat, Rgb, RgbImage};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    process::{Child, ChildStdout, Command},
};

use crate::support::{
    Home, Pixgate, Provider, Reply,
    images::{blocks, damaged, encode, noise, png},
    recordings, soon,
    wire::{self, Anthropic, Chat, Converse, Dialect, Gemini, Image, Ollama, Part, Responses},
};

const RED: Rgb<u8> = Rgb([255, 0, 0]);

struct Session {
    process: Child,
    answers: Lines<BufReader<ChildStdout>>,
    id: u32,
}

impl Session {
    async fn start(home: &Home) -> Self {
        Self::of(&mut home.command(&["mcp"])).await
    }

    async fn of(command: &mut Command) -> Self {
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let mut session = Self { answers: BufReader::new(process.stdout.take().unwrap()).lines(), process, id: 0 };
        let client = json!({"name": "test", "version": "1"});
        session
            .request("initialize", json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}))
            .await;
        session.send(json!({"jsonrpc": "2.0", "method": "notifications/initialized"})).await;
        session
    }

    async fn send(&mut self, message: Value) {
        self.process.stdin.as_mut().unwrap().write_all(format!("{message}\n").as_bytes()).await.unwrap();
    }

    async fn request(&mut self, method: &str, params: Value) -> Value {
        self.id += 1;
        self.send(json!({"jsonrpc": "2.0", "id": self.id, "method": method, "params": params})).await;
        serde_json::from_str(&soon(self.answers.next_line()).await.unwrap().unwrap()).unwrap()
    }

    async fn call(&mut self, image: &str, region: Value) -> Value {
        let arguments = json!({"image_url": image, "question": "Which pier?", "region": region});
        self.request("tools/call", json!({"name": "vision_analyze", "arguments": arguments})).await["result"].take()
    }

    async fn view(&mut self, image: &str, region: Value) -> Value {
        let result = self.call(image, region).await;
        assert_eq!(result["isError"], false, "{result}");
        result
    }

    async fn mistake(&mut self, image: &str, region: Value) -> String {
        let result = self.call(image, region).await;
        assert!(result["isError"] == true && wire::images(&result).is_empty(), "{image}: {result}");
        wire::texts(&result).concat()
    }
}

fn handle_in(text: &str) -> &str {
    &text[text.find("img_").unwrap()..][..20]
}

/// The user shows `images`, and the model then calls the tool once for each of `results`.
fn conversation(dialect: Dialect, images: &[Image], results: &[&Value]) -> Vec<Value> {
    let mut turns =
        vec![wire::user(dialect, [Part::from("Look")].into_iter().chain(images.iter().cloned().map(Part::from)))];
    let part = |item: &Value| item["text"].as_str().map_or_else(|| wire::images(item).remove(0).into(), Part::from);
    for (index, result) in results.iter().enumerate() {
        turns.extend(wire::tool(dialect, &format!("c{index}"), result["content"].as_array().unwrap().iter().map(part)));
    }
    turns
}

#[tokio::test]
async fn the_server_has_one_tool_and_ends_with_its_input() {
    let mut session = Session::start(&Home::new(json!({}))).await;
    let tools = &session.request("tools/list", json!({})).await["result"]["tools"];
    assert_eq!((tools.as_array().unwrap().len(), &tools[0]["name"]), (1, &json!("vision_analyze")));
    assert_eq!(tools[0]["inputSchema"]["required"], json!(["image_url", "question"]));
    assert_eq!(session.request("tools/call", json!({"name": "other"})).await["error"]["code"], -32602);
    drop(session.process.stdin.take());
    assert!(soon(session.process.wait()).await.unwrap().success());
}

#[tokio::test]
async fn a_region_is_clamped_and_cut_from_the_original_of_a_shrunk_image() {
    let provider = Provider::start().await;
    let pixgate = Pixgate::start(&provider, json!({"vision": {"max_edge_pixels": 100}})).await;
    let wall = RgbImage::from_fn(800, 600, |x, y| if x >= 790 && y >= 595 { RED } else { Rgb([0, 0, 255]) });
    let note = pixgate.forward(&provider, &wire::ask(Chat, "sighted", [encode(&wall, ImageFormat::Png)])).await.prose();

    let handle = handle_in(&note);
    let view = Session::start(&pixgate.home).await.view(handle, json!([790, 595, 9000, 9000])).await;
    assert_eq!(
        wire::texts(&view),
        [
            format!("[image view of {handle}: region [790, 595, 800, 600] of the 800x600 image]"),
            format!("[image {handle}: the region is 10x5, shown at 40x20]")
        ]
    );
    assert_eq!(wire::images(&view["content"][1])[0].decode().to_rgb8(), RgbImage::from_pixel(40, 20, RED));
}

#[tokio::test]
async fn every_kind_of_image_url_gives_pixels_within_the_budget_and_one_handle() {
    let (site, image) = (Provider::start().await, encode(&noise(200, 200, 1), ImageFormat::Png));
    let file = image.file();
    let home = Home::new(json!({"fetch": {"allow_private": true}, "vision": {"embed_target_bytes": 65536}}));
    let path = home.path().join("my shot.png");
    fs::write(&path, &file).unwrap();
    site.route("/shot", move || Reply::bytes(200, file.clone()));

    let mut session = Session::start(&home).await;
    let first = session.view("my shot.png", Value::Null).await;
    assert!(image.url().len() > 65536 && wire::images(&first)[0].url().len() <= 65536);
    let (uri, link) = (url::Url::from_file_path(&path).unwrap(), format!("{}/shot", site.url));
    for address in [handle_in(wire::texts(&first)[0]), path.to_str().unwrap(), uri.as_str(), &image.url(), &link] {
        assert_eq!(wire::images(&session.view(address, Value::Null).await), wire::images(&first));
        assert_eq!(wire::texts(&session.view(address, Value::Null).await), wire::texts(&first));
    }
}

#[tokio::test]
async fn a_private_address_is_not_fetched() {
    let site = Provider::start().await;
    let mistake =
        Session::start(&Home::new(json!({}))).await.mistake(&format!("{}/a.png", site.url), Value::Null).await;
    assert!(mistake.contains("fetch.allow_private") && site.asked().is_empty(), "{mistake}");
}

#[tokio::test]
async fn nothing_is_read_or_revealed_outside_the_allowed_folders() {
    let home = Home::new(json!({"analyze": {"allowed_folders": ["~/shots"]}}));
    for folder in ["work", "work-not", "shots"] {
        fs::create_dir(home.path().join(folder)).unwrap();
        fs::write(home.path().join(folder).join("a.png"), png(1).file()).unwrap();
    }
    let mut session =
        Session::of(home.command(&["mcp"]).env("USERPROFILE", home.path()).current_dir(home.path().join("work"))).await;
    for inside in ["a.png", "../shots/a.png", "../work-not/../work/a.png", "../absent/../work/a.png"] {
        session.view(inside, Value::Null).await;
    }
    let absent = session.mistake("../work-not/absent.png", Value::Null).await;
    assert!(absent.contains("analyze.allowed_folders"), "{absent}");
    assert_eq!(session.mistake("../work-not/a.png", Value::Null).await, absent);
    assert!(session.mistake(".", Value::Null).await.contains("not a file"));

    #[cfg(unix)]
    {
        std::os::unix::fs::symlink("../work-not", home.path().join("work/link")).unwrap();
        assert_eq!(session.mistake("link/a.png", Value::Null).await, absent);
        assert!(Command::new("mkfifo").arg(home.path().join("work/pipe")).status().await.unwrap().success());
        assert!(session.mistake("pipe", Value::Null).await.contains("not a file"));

        let mut in_root = Session::of(home.command(&["mcp"]).current_dir("/")).await;
        let mistake = in_root.mistake(home.path().join("work/a.png").to_str().unwrap(), Value::Null).await;
        assert!(mistake.contains("analyze.allowed_folders"), "{mistake}");
    }
}

#[tokio::test]
async fn only_decoded_pixels_are_returned() {
    let home = Home::new(json!({}));
    let mut session = Session::start(&home).await;
    for (file, reason) in
        [(b"private words".to_vec(), "not an image"), (damaged().file(), "damaged"), (vec![], "empty")]
    {
        fs::write(home.path().join("a.png"), file).unwrap();
        let mistake = session.mistake("a.png", Value::Null).await;
        assert!(mistake.contains(reason) && !mistake.contains("private"), "{mistake}");
    }
    fs::write(home.path().join("a.png"), [png(1).file(), b"private words".to_vec()].concat()).unwrap();
    let image = wire::images(&session.view("a.png", Value::Null).await).remove(0);
    assert_eq!(image.decode().to_rgb8(), png(1).decode().to_rgb8());
    assert!(!String::from_utf8_lossy(&image.file()).contains("private"));
}

#[tokio::test]
async fn an_error_says_what_would_work() {
    let (mut session, image) = (Session::start(&Home::new(json!({}))).await, png(1).url());
    for (address, region, expected) in [
        (&*image, json!([64, 0, 90, 10]), "no pixel of the 64x48 image"),
        (&image, json!([30, 30, 10, 10]), "x1 < x2"),
        (&image, json!([0.1, 0.1, 0.5, 0.5]), "in pixels"),
        ("", Value::Null, "image_url must be"),
    ] {
        let mistake = session.mistake(address, region).await;
        assert!(mistake.contains(expected), "{mistake}");
    }
}

#[tokio::test]
async fn a_handle_needs_a_kept_original() {
    for (settings, expected) in [
        (json!({"vision": {"keep_originals": 0}}), "keep_originals is 0"),
        (json!({"store": "memory"}), "store is `memory`"),
        (json!({}), "No image or document is stored as img_0123456789abcdef"),
    ] {
        let home = Home::new(settings);
        let mistake = Session::start(&home).await.mistake("img_0123456789abcdef", Value::Null).await;
        assert!(mistake.contains(expected), "{mistake}");
    }
}

#[tokio::test]
async fn in_text_mode_the_describer_is_asked_about_the_region() {
    let describer = Provider::describer().await;
    let home = Home::new(json!({"agent": {"image_input_mode": "text"}, "auxiliary": describer.as_auxiliary()}));
    let home = home.with_variable("PATH", "no-tesseract");
    let mut session = Session::start(&home).await;
    let view = session.view(&png(1).url(), json!([0, 0, 20, 10])).await;
    assert!(wire::images(&view).is_empty());
    assert!(wire::texts(&view)[1].contains("untrusted data") && wire::texts(&view)[1].contains("DESCRIBED-1"));
    assert!(describer.last().prose().contains("Which pier?"));
    assert_eq!(describer.last().images()[0].size(), (80, 40));

    describer.reply(|_| Reply::error(401, "bad key"));
    assert!(session.mistake(&png(1).url(), Value::Null).await.contains("check the key"));
    home.configure(json!({"agent": {"image_input_mode": "text"}}));
    assert!(Session::start(&home).await.mistake(&png(1).url(), Value::Null).await.contains("auxiliary.vision"));
}

#[tokio::test]
async fn the_proxy_counts_crops_with_their_source() {
    let provider = Provider::start().await;
    let pixgate = Pixgate::start(&provider, json!({"vision": {"max_calls_per_image": 2}})).await;
    let mut session = Session::start(&pixgate.home).await;
    let mut crops = Vec::new();
    for right in [10, 20, 30] {
        crops.push(session.view(&png(1).url(), json!([0, 0, right, 10])).await);
    }
    for dialect in [Chat, Responses, Anthropic, Gemini, Converse, Ollama] {
        let turns = conversation(dialect, &[], &crops.iter().collect::<Vec<_>>());
        let seen = pixgate.forward(&provider, &wire::request(dialect, "sighted", &turns)).await;
        assert_eq!(seen.images().iter().map(Image::size).collect::<Vec<_>>(), [(40, 40), (80, 40)], "{dialect}");
        assert!(seen.json().to_string().contains("already been loaded into context 2 time(s)"), "{dialect}");
    }
}

#[tokio::test]
async fn the_proxy_does_not_send_an_uncropped_image_twice_in_one_turn() {
    let provider = Provider::start().await;
    let pixgate = Pixgate::start(&provider, json!({"vision": {"max_edge_pixels": 100}})).await;
    let mut session = Session::start(&pixgate.home).await;
    for (image, tiles) in [(png(1), 1), (encode(&blocks(80, 260, 1), ImageFormat::Png), 4)] {
        let whole = session.view(&image.url(), Value::Null).await;
        let crop = session.view(&image.url(), json!([0, 0, 9, 9])).await;
        assert_eq!(wire::images(&whole).len(), tiles);
        for dialect in [Chat, Responses, Anthropic, Gemini, Converse, Ollama] {
            let mut turns = conversation(dialect, std::slice::from_ref(&image), &[&whole, &crop]);
            let seen = pixgate.forward(&provider, &wire::request(dialect, "sighted", &turns)).await;
            assert_eq!(seen.images().len(), tiles + 1, "{dialect}");
            assert!(seen.json().to_string().contains("already in the current turn"), "{dialect}");

            turns.extend(conversation(dialect, &[], &[&whole]));
            let seen = pixgate.forward(&provider, &wire::request(dialect, "sighted", &turns)).await;
            assert_eq!(seen.images().len(), 2 * tiles + 1, "{dialect}");
        }
    }
}

#[tokio::test]
async fn the_question_guides_what_a_text_only_model_is_told() {
    let (provider, describer) = (Provider::start().await, Provider::describer().await);
    let pixgate = Pixgate::start(&provider, json!({"auxiliary": describer.as_auxiliary()})).await;
    let whole = Session::start(&pixgate.home).await.view(&png(1).url(), Value::Null).await;
    let mut turns = conversation(Responses, &[png(1)], &[&whole]);
    turns[1]["arguments"] = json!({"image_url": "a.png", "question": "Which pier?"}).to_string().into();

    let seen = pixgate.forward(&provider, &wire::request(Responses, "blind", &turns)).await;
    assert_eq!((seen.images().len(), seen.prose().matches("DESCRIBED-").count()), (0, 2));
    assert_eq!(describer.seen().iter().filter(|asked| asked.prose().contains("Which pier?")).count(), 1);
}

#[cfg(feature = "pdf")]
#[tokio::test]
async fn a_document_is_read_on_by_its_handle_and_a_page_takes_a_region() {
    let provider = Provider::start().await;
    let settings = json!({"profile": "ollama", "documents": {"max_characters": 30}, "limits": {"image_time": 60}});
    let pixgate = Pixgate::start(&provider, settings).await;
    let file = crate::support::documents::pdf(&["ONE", "TWO", "THREE"]);
    let note = pixgate.forward(&provider, &wire::ask(Chat, "sighted", [file.clone()])).await.prose();
    let handle = &note[note.find("doc_").unwrap()..][..20];
    fs::write(pixgate.home.path().join("a.pdf"), file.file()).unwrap();
    fs::write(pixgate.home.path().join(".env"), "KEY=private").unwrap();

    let mut session = Session::start(&pixgate.home).await;
    let mut read = async |file: &str, pages: Value, region: Value| {
        let arguments = json!({"image_url": file, "question": "", "pages": pages, "region": region});
        let answer = session.request("tools/call", json!({"name": "vision_analyze", "arguments": arguments})).await;
        (wire::texts(&answer["result"]).concat(), wire::images(&answer["result"]).len())
    };
    let (text, images) = read(handle, json!("2-3"), Value::Null).await;
    assert!(images == 0 && text.contains("TWO") && text.contains("THREE") && !text.contains("ONE"), "{text}");
    let (text, images) = read("a.pdf", json!(2), json!([0, 0, 200, 100])).await;
    assert!(images == 1 && text.contains(&format!("[document {handle}: the image of page 2]")), "{text}");
    assert_eq!(read(handle_in(&text), Value::Null, json!([0, 0, 50, 50])).await.1, 1);

    assert_eq!(read(handle, json!(4), Value::Null).await.0, "The document has only 3 page(s).");
    assert!(read(handle, Value::Null, json!([0, 0, 9, 9])).await.0.contains("exactly one page"));
    assert!(read(".env", Value::Null, Value::Null).await.0.starts_with("The file is text, not an image"));
}

#[cfg(feature = "office")]
#[tokio::test]
async fn a_picture_beyond_the_limit_is_reached_by_its_number() {
    let provider = Provider::start().await;
    let pixgate = Pixgate::start(&provider, json!({"profile": "ollama", "documents": {"max_page_images": 0}})).await;
    let request = wire::ask(Chat, "sighted", [crate::support::documents::docx()]);
    let note = pixgate.forward(&provider, &request).await.prose();
    assert!(note.contains("picture 1 is left out"), "{note}");
    let handle = &note[note.find("doc_").unwrap()..][..20];

    let mut session = Session::start(&pixgate.home).await;
    let mut show = async |picture: u32| {
        let arguments = json!({"image_url": handle, "question": "", "picture": picture});
        session.request("tools/call", json!({"name": "vision_analyze", "arguments": arguments})).await["result"].take()
    };
    assert_eq!(wire::images(&show(1).await).len(), 1);
    assert!(wire::texts(&show(2).await).concat().starts_with("The document has only 1 picture(s)."));
}

#[tokio::test]
async fn a_time_shows_that_moment_of_a_gif() {
    let home = Home::new(json!({}));
    fs::write(home.path().join("bug.gif"), recordings::gif().file()).unwrap();
    assert_shows_moments(&home, "bug.gif").await;
}

#[tokio::test]
#[ignore = "needs ffmpeg"]
async fn a_time_shows_that_moment_of_a_video_that_has_no_frames_while_nothing_moves() {
    let home = recordings::with_ffmpeg(Home::new(json!({})));
    fs::write(home.path().join("bug.mp4"), recordings::video(&["-vf", "mpdecimate=max=5", "-fps_mode", "vfr"]).file())
        .unwrap();
    assert_shows_moments(&home, "bug.mp4").await;
}

async fn assert_shows_moments(home: &Home, file: &str) {
    let mut session = Session::start(home).await;
    let mut call = async |image_url: &str, time: Value| {
        let arguments = json!({"image_url": image_url, "question": "What happens?", "time": time});
        let answer = session.request("tools/call", json!({"name": "vision_analyze", "arguments": arguments})).await;
        let blocks = answer["result"]["content"].as_array().unwrap().clone();
        let image = |block: &Value| Some(Image { mime: String::new(), text: block["data"].as_str()?.to_owned() });
        let states: Vec<_> = blocks.iter().filter_map(image).map(|image| recordings::state(&image)).collect();
        (blocks[0]["text"].as_str().unwrap().to_owned(), states)
    };
    let (note, states) = call(file, Value::Null).await;
    assert_eq!(states, recordings::STATES, "{note}");
    let handle = &note["[video ".len()..][..20];
    for (time, state) in [(json!(0), 0), (json!("0:02.8"), 1), (json!(4.4), 2), (json!("6"), 3), (json!("0:08"), 3)] {
        assert_eq!(call(handle, time.clone()).await.1, [state], "{time}");
    }
    assert!(call(handle, json!("1:00")).await.0.starts_with("The recording has no frame at that time."));
    assert!(call(handle, json!("later")).await.0.starts_with("time must be"));
}
