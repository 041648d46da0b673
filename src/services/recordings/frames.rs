//! Has frames taken from a video or a GIF. ffmpeg writes straight to the process that chooses them, so the proxy never
//! holds more than the chosen images.

use std::process::Stdio;

use bytes::Bytes;
use tokio::io::{AsyncWriteExt, BufReader};

use super::{Recording, find_ffmpeg, permit};
use crate::{
    domain::{
        attachment::{Original, Payload},
        recording::{FrameList, RecordingProblem, Selection, Time},
    },
    media::recording::Source,
    services::worker::{FramesAnswer, ProgramError, Running, frame, read_answer, start_frames, within},
};

/// A GIF gets the processor time of this many images. If that is too little, it stays an image.
const GIF_TIME_FACTOR: u32 = 2;

/// The frames of a recording, with their images.
pub struct Frames {
    pub list: FrameList,
    images: Vec<Bytes>,
}

impl Frames {
    /// The `count` frames that show the most, in order, each with its time.
    pub fn best(&self, count: usize) -> impl Iterator<Item = (Time, Original)> {
        let frames = self.list.frames.iter().zip(&self.images).filter(move |(frame, _)| frame.rank < count);
        frames.map(|(frame, image)| {
            (frame.time, Original { payload: Payload::new(image.clone(), None), digest: frame.digest })
        })
    }
}

type Answer = Result<Bytes, RecordingProblem>;

impl Recording {
    /// For [`Selection::Changes`], a GIF that is no screen recording gives no frames.
    pub async fn frames(&self, selection: Selection) -> Result<Frames, RecordingProblem> {
        let step = serde_json::to_vec(&selection).unwrap_or_default();
        let make = async move |recording: Self| {
            if recording.is_gif {
                recording.gif_frames(selection).await
            } else {
                recording.video_frames(selection).await
            }
        };
        let stored = self.get_or_make(&step, make).await?;
        let (list, images) = frame::unpack(stored).ok_or(RecordingProblem::Unprocessed)?;
        Ok(Frames { list, images })
    }

    async fn gif_frames(&self, selection: Selection) -> Answer {
        let _permit = permit(&self.shared.ffmpeg_permits).await?;
        let (file, caps) = (self.decoded().await?, self.shared.caps.times(GIF_TIME_FACTOR));
        let mut chooser = start_frames(Source::Gif, selection, Stdio::piped(), caps)?;
        let pipe = chooser.input.take();
        let write = async move { pipe?.write_all(&file).await.ok() };
        within(caps, async { tokio::join!(write, self.read_answers(chooser)).1 }).await?
    }

    async fn video_frames(&self, selection: Selection) -> Answer {
        let (ffmpeg, tracks) = (find_ffmpeg()?, self.tracks().await?);
        let track = tracks.video.ok_or(RecordingProblem::Unreadable)?;
        let _permit = permit(&self.shared.ffmpeg_permits).await?;
        let caps = self.caps_for(tracks);
        let (samples, decoder) = ffmpeg.start_video(self.file().await?, track, selection, caps)?.split();
        let samples = samples.try_into().map_err(ProgramError::from)?;
        // ffmpeg starts its output at the time that is wanted.
        let selection = if let Selection::At(_) = selection { Selection::At(Time(0)) } else { selection };
        let chooser = start_frames(Source::Y4m(track.matrix), selection, samples, caps)?;
        let choose = async {
            let answer = self.read_answers(chooser).await?;
            // If the chooser has read to the end, that may be where ffmpeg failed.
            if matches!(answer, Ok(_) | Err(RecordingProblem::Unreadable)) {
                decoder.wait().await?;
            }
            Ok(answer)
        };
        within(caps, choose).await?
    }

    async fn read_answers(&self, chooser: Running) -> Result<Answer, ProgramError> {
        let (output, ending) = chooser.split();
        let mut output = BufReader::new(output);
        while let Some((answer, images)) = read_answer(&mut output).await.ok().and_then(frame::unpack) {
            match answer {
                FramesAnswer::Reached(time) => self.report(time),
                FramesAnswer::Done(list) => {
                    ending.wait().await?;
                    return Ok(list.map(|list| frame::pack(&list, &images)));
                }
            }
        }
        Err(match ending.wait().await {
            Err(ProgramError::TooCostly) => ProgramError::TooCostly,
            _ => ProgramError::Transient("the process that chooses frames gave no answer".to_owned()),
        })
    }
}
