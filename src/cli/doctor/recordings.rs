//! Checks ffmpeg and the transcriber, by having them convert a test file.

use tokio::time::Instant;

use super::CheckResult::{self, Broken, Fine, Weak};
use crate::{
    cli::setup,
    config::Config,
    domain::{
        attachment::{AttachmentKind, Original, Payload, encode},
        recording::{Selection, Time},
    },
    media::test_files,
    services::{
        Services,
        http::Credentials,
        recordings::{Ffmpeg, Recording, Recordings},
        store::{Location, Store},
    },
};

pub(super) async fn check_ffmpeg(config: &Config, services: &Services) -> anyhow::Result<CheckResult> {
    let Some(ffmpeg) = Ffmpeg::find() else {
        return Ok(Weak("no ffmpeg and ffprobe on PATH; with them, any model gets the frames of a video".to_owned()));
    };
    let path = ffmpeg.path().display();
    Ok(match test_file(AttachmentKind::Video, config, services)?.frames(Selection::At(Time(0))).await {
        Ok(_) => Fine(format!("{path} decoded a test video")),
        Err(_) => Broken(format!(
            "{path} could not decode H.264; it may lack that decoder, or be a snap or a wrapper that cannot start in the sandbox"
        )),
    })
}

pub(super) async fn check_transcriber(
    config: &Config,
    services: &Services,
    upstream: Option<&Credentials>,
) -> anyhow::Result<CheckResult> {
    let settings = config.transcriber()?;
    let Some(transcriber) = settings.choose(None) else {
        return Ok(match settings.choose(upstream) {
            Some(own) => Fine(format!("{own}, with each request's own key, which was not tried")),
            None => Weak(
                "auto: the request's own upstream, if it transcribes; auxiliary.transcription names one".to_owned(),
            ),
        });
    };
    let sound = test_file(AttachmentKind::Audio, config, services)?;
    Ok(match sound.for_request(Instant::now()).transcript(Some(&transcriber)).await {
        Ok(_) => Fine(format!("{transcriber} took a test sound")),
        Err(_) => {
            Broken(format!("{transcriber} gave no transcript; check that it runs, the URL, the model and the key"))
        }
    })
}

/// The recording has a store of its own, since a stored result would prove nothing.
fn test_file(kind: AttachmentKind, config: &Config, services: &Services) -> anyhow::Result<Recording> {
    let store = Store::new(&Location::Memory, setup::retention(config))?;
    let recordings = Recordings::new(services.client.clone(), store, services.renderer.pool());
    Ok(recordings.open(&Original::new(Payload::new(encode(&test_files::file(kind)), None))))
}
