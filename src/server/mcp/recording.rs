//! The part of `vision_analyze` that shows recordings.

use rmcp::model::ContentBlock;

use super::{Analyzer, arguments::Arguments, error::ToolError};
use crate::{
    domain::{
        attachment::{AttachmentKind, Original},
        document::FileKind,
        note,
        recording::{RecordingProblem, Selection, Time},
    },
    media,
    services::recordings::{Frames, Recording},
};

/// Agents limit the result of a tool, Claude Code to 25,000 tokens. These two limits keep an answer below that.
const MAX_FRAMES: usize = 8;
const MAX_CHARACTERS: usize = 30_000;

impl Analyzer {
    /// Shows the moment that the call names, or else the frames in which something changed and a transcript. Returns
    /// `None` for a file that is no recording.
    pub(super) async fn show_recording(
        &self,
        original: &Original,
        kind: FileKind,
        arguments: &Arguments,
    ) -> Result<Option<Vec<ContentBlock>>, ToolError> {
        let recording = self.services.recordings.open(original);
        let changes = Selection::Changes(self.settings.recordings.max_frames);
        let (length, has_frames, has_sound) = match kind {
            FileKind::Audio(_) => (None, false, true),
            FileKind::Video(_) => {
                let tracks = recording.tracks().await?;
                (tracks.length, tracks.video.is_some(), tracks.has_sound)
            }
            _ if media::recording::may_be_screen_recording(&original.payload) => {
                match recording.frames(changes).await {
                    Ok(Frames { list, .. }) if list.is_screen || arguments.time.is_some_and(|time| time > Time(0)) => {
                        (Some(list.end), true, false)
                    }
                    _ => return Ok(None),
                }
            }
            _ => return Ok(None),
        };

        let mut content = Vec::new();
        match arguments.time {
            _ if !has_frames => {}
            Some(time) => return self.show_moment(original, &recording, time, length, arguments).await.map(Some),
            None if arguments.region.is_some() => return Err(ToolError::RegionNeedsTime),
            None => {
                let frames = recording.frames(changes).await?;
                let (name, shown) = (original.payload.name(), frames.best(MAX_FRAMES).count());
                let handle = original.digest.handle().for_document();
                content.push(ContentBlock::text(note::frames_follow(
                    handle,
                    name.as_deref(),
                    &frames.list,
                    shown,
                    length,
                )));
                for (time, frame) in frames.best(MAX_FRAMES) {
                    content.extend(self.show_frame(original, time, &frame, arguments).await?);
                }
            }
        }
        if has_sound {
            let kind = if has_frames { AttachmentKind::Video } else { AttachmentKind::Audio };
            let transcript = recording.transcript(self.settings.transcriber.choose(None).as_ref()).await;
            content.push(ContentBlock::text(match transcript {
                Ok(text) => {
                    note::transcript(kind, original.digest.handle().for_document(), None, &text, MAX_CHARACTERS)
                }
                Err(problem) if has_frames => note::file_omitted(AttachmentKind::Audio, &problem.into()),
                Err(problem) => return Err(problem.into()),
            }));
        }
        Ok(Some(content))
    }

    async fn show_moment(
        &self,
        original: &Original,
        recording: &Recording,
        time: Time,
        length: Option<Time>,
        arguments: &Arguments,
    ) -> Result<Vec<ContentBlock>, ToolError> {
        // Notes give the length in whole seconds, and a model that asks for that time means the last frame.
        let time = match length {
            Some(length) if time.0 > length.0 + 1000 => return Err(ToolError::NoSuchTime(Some(length))),
            Some(length) => time.min(Time(length.0.saturating_sub(1))),
            None => time,
        };
        let frame = match recording.frames(Selection::At(time)).await {
            Ok(frames) => frames.best(1).next(),
            Err(RecordingProblem::Unreadable) if time > Time(0) => None,
            Err(problem) => return Err(problem.into()),
        };
        let (_, frame) = frame.ok_or(ToolError::NoSuchTime(length))?;
        self.show_frame(original, time, &frame, arguments).await
    }

    async fn show_frame(
        &self,
        recording: &Original,
        time: Time,
        frame: &Original,
        Arguments { region, question, .. }: &Arguments,
    ) -> Result<Vec<ContentBlock>, ToolError> {
        let mut content = vec![ContentBlock::text(note::frame_caption(recording.digest.handle().for_document(), time))];
        content.extend(self.show_image(frame, *region, question).await?);
        self.keep(frame).await;
        Ok(content)
    }
}
