//! A made-up screen recording, sound, and a transcriber.

use std::{env, fs, process::Command};

use image::{Delay, Frame, Rgba, RgbaImage, codecs::gif::GifEncoder};
use serde_json::{Value, json};

use super::{Home, Provider, Reply, wire::Image};

/// The states that the recording goes through. They start at 0, 2, 4 and 5 seconds, and it ends at 8.
pub const STATES: [usize; 4] = [0, 1, 2, 3];
const SECONDS: [u32; 4] = [2, 2, 1, 3];
const COLOURS: [[u8; 3]; 4] = [[0, 0, 200], [0, 160, 0], [220, 0, 0], [0, 0, 0]];

pub fn gif() -> Image {
    gif_of_size(480, 270)
}

/// A white screen with a status bar, which has another colour in each state.
pub fn gif_of_size(width: u32, height: u32) -> Image {
    let mut file = Vec::new();
    let frames = COLOURS.into_iter().zip(SECONDS).map(|([red, green, blue], seconds)| {
        let is_bar = |x, y| (16..112).contains(&x) && (16..32).contains(&y);
        let pixel = |x, y| Rgba(if is_bar(x, y) { [red, green, blue, 255] } else { [255; 4] });
        Frame::from_parts(RgbaImage::from_fn(width, height, pixel), 0, 0, Delay::from_numer_denom_ms(seconds * 1000, 1))
    });
    GifEncoder::new(&mut file).encode_frames(frames).unwrap();
    Image::of("image/gif", &file)
}

/// The same recording as an MP4 of ten frames a second. ffmpeg gets `arguments` after the recording's own input.
pub fn video(arguments: &[&str]) -> Image {
    let folder = tempfile::tempdir().unwrap();
    let (source, even) = (folder.path().join("source.gif"), folder.path().join("even.nut"));
    fs::write(&source, gif().file()).unwrap();
    let every_frame =
        ["-i", source.to_str().unwrap(), "-vf", "tpad=stop=-1:stop_mode=clone,fps=10", "-t", "8", "-c:v", "ffv1"];
    fs::write(&even, ffmpeg(&every_frame, "nut")).unwrap();
    let encoding = ["-c:v", "mpeg4", "-q:v", "2", "-pix_fmt", "yuv420p"];
    Image::of("video/mp4", &ffmpeg(&[&["-i", even.to_str().unwrap()], arguments, &encoding].concat(), "mp4"))
}

/// Which state an image of the recording shows. Its colour must be close to the true one.
pub fn state(image: &Image) -> usize {
    let pixel = image.decode().into_rgb8().get_pixel(64, 24).0;
    let is_close = |colour: &[u8; 3]| colour.iter().zip(pixel).all(|(one, other)| one.abs_diff(other) <= 12);
    COLOURS.iter().position(is_close).unwrap_or_else(|| panic!("no state has the colour {pixel:?}"))
}

pub fn ffmpeg(arguments: &[&str], extension: &str) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join(format!("made.{extension}"));
    assert!(
        Command::new("ffmpeg").args(["-v", "error", "-nostdin"]).args(arguments).arg(&file).status().unwrap().success()
    );
    fs::read(file).unwrap()
}

pub fn with_ffmpeg(home: Home) -> Home {
    home.with_variable("PATH", &env::var("PATH").unwrap())
}

/// A server that hears `HEARD-1`, then `HEARD-2` and so on, and the `auxiliary` section that names it.
pub async fn transcriber() -> (Provider, Value) {
    let (transcriber, mut calls) = (Provider::start().await, 0);
    transcriber.reply(move |_| {
        calls += 1;
        Reply::json(200, &json!({"text": format!(" HEARD-{calls}\n")}))
    });
    let section =
        json!({"transcription": {"base_url": format!("{}/v1", transcriber.url), "api_key": "sk-made-up-ear"}});
    (transcriber, section)
}

/// A Chat request with one sound or video.
pub fn sending(model: &str, file: &Image) -> (String, Value) {
    let part = match file.mime.split_once('/') {
        Some(("audio", format)) => json!({"type": "input_audio", "input_audio": {"data": file.text, "format": format}}),
        _ => json!({"type": "video_url", "video_url": {"url": file.url()}}),
    };
    super::wire::request(super::wire::Chat, model, &[json!({"role": "user", "content": [part]})])
}
