//! The part of the inspect and convert stages that handles sound, video and GIFs that are screen recordings.

use tokio::time::Instant;

use super::{
    ScannedRequest,
    item::{Converted, Extent, Item, Outcome, Section},
    select::ModelSupport,
};
use crate::{
    domain::{
        attachment::{AttachmentKind, Base64File, Original, encode},
        dialect::{FileEdit, asks_to_edit_images},
        note::{self, OmitReason},
        policy::{
            files::{RecordingPlan, SentRecording},
            screenshots::Coordinates,
            start_in_context,
        },
        provider::Workaround,
        recording::{RecordingProblem, Selection, Time},
        report::{FrameReport, RecordingReport, TranscriptReport},
        warning::{Setting, Warning},
    },
    media,
    services::{
        Services,
        blocking::on_blocking_thread,
        recordings::{Frames, Recording},
    },
};

/// The sections of a file, and the item for each [`Section::Image`] among them.
pub(super) type Sections<'a> = (Converted, Vec<Item<'a, ()>>);

/// Works on the recordings of one request, which share its deadlines.
#[derive(Clone, Copy)]
pub(super) struct Converter<'r> {
    pub services: &'r Services,
    pub request: &'r ScannedRequest<'r>,
    pub support: &'r ModelSupport<'r>,
    pub began: Instant,
}

/// Whether an image is a GIF that has to be played to tell if it is a screen recording.
pub(super) fn may_be_recording(item: &Item<'_, ()>, request: &ScannedRequest<'_>) -> bool {
    let Some(Original { payload, .. }) = &item.original else { return false };
    media::recording::may_be_screen_recording(payload)
        && item.slot().takes_several_parts()
        && item.slot().detail().is_none_or(|level| level != "low")
        && item.coordinates() == Coordinates::Unused
        && !asks_to_edit_images(request.json.root(), &request.model)
}

impl Converter<'_> {
    /// Returns `None` if the sound or video has to be converted.
    pub async fn as_file(self, item: &mut Item<'_, ()>, original: &Original) -> Option<Outcome> {
        let (support, slot, payload) = (self.support, item.slot(), original.payload.clone());
        let max_len = support.profile.max_request_bytes;
        if item.base64_len() > max_len {
            return None;
        }
        let plan = support.files.plan_recording(SentRecording {
            kind: item.kind,
            found: media::file_kind(&payload, item.name().as_deref()).recording_mime(),
            label: payload.label(),
            part: Some(slot.part_type()).filter(|_| !slot.content.is_in_text()),
            base64_len: item.base64_len(),
            was_refused: support.lesson.workaround(&item.id) == Some(Workaround::Reencode),
        });
        let (mime, stays) = match plan {
            RecordingPlan::Keep => return Some(Outcome::File(None)),
            RecordingPlan::Convert => return None,
            RecordingPlan::Transcode => {
                let mp3 = match self.open(original).mp3().await {
                    Err(problem @ RecordingProblem::TooLong) => return Some(Outcome::Omitted(problem.into())),
                    mp3 => mp3.ok().filter(|mp3| mp3.base64.len() <= max_len)?,
                };
                item.is_transcoded = true;
                return Some(Outcome::File(Some(FileEdit::NewPart(mp3))));
            }
            RecordingPlan::Mend(mime) => (mime.to_owned(), true),
            RecordingPlan::NewPart(mime) => (mime.to_owned(), false),
        };
        // The client's text may hold anything, so it is decoded and encoded before it is written into another string.
        let base64 = on_blocking_thread(move || payload.decode().map(|(file, _)| encode(&file))).await?.ok()?;
        let file = Base64File { kind: item.kind, mime, base64 };
        Some(Outcome::File(Some(if stays { FileEdit::InPlace(file) } else { FileEdit::NewPart(file) })))
    }

    /// Returns `None` if the GIF stays an image, as it does after any failure.
    pub async fn gif<'a>(self, file: &mut Item<'a, ()>, original: &Original) -> Option<Sections<'a>> {
        let frames = self.open(original).frames(self.selection()).await.ok().filter(|frames| frames.list.is_screen)?;
        file.kind = AttachmentKind::Video;
        Some(self.with_frames(file, &frames, None))
    }

    pub async fn sound_or_video<'a>(
        self,
        file: &mut Item<'a, ()>,
        original: &Original,
    ) -> Result<Sections<'a>, OmitReason> {
        let recording = self.open(original);
        let tracks = if file.kind == AttachmentKind::Video { Some(recording.tracks().await?) } else { None };
        let Some(tracks) = tracks.filter(|tracks| tracks.video.is_some()) else {
            file.kind = AttachmentKind::Audio;
            let (section, transcript, warning) = self.transcript(file, &recording).await?;
            file.warnings.extend(warning);
            let report = RecordingReport { seconds: None, frames: 0, transcript };
            return Ok((Converted { sections: vec![section], extent: Extent::Recording(report) }, Vec::new()));
        };

        let transcript = async { if tracks.has_sound { Some(self.transcript(file, &recording).await) } else { None } };
        let (frames, transcript) = tokio::join!(recording.frames(self.selection()), transcript);
        let (mut converted, images) = match frames {
            Ok(frames) => self.with_frames(file, &frames, tracks.length),
            Err(problem) if matches!(transcript, Some(Ok((_, TranscriptReport::Sent, _)))) => {
                let reason = problem.into();
                file.warnings.push(Warning::NoFrames(note::file_reason(&reason)));
                let sections = vec![Section::Text(note::file_omitted(AttachmentKind::Video, &reason))];
                let report = RecordingReport { seconds: None, frames: 0, transcript: TranscriptReport::Sent };
                (Converted { sections, extent: Extent::Recording(report) }, Vec::new())
            }
            Err(problem) => return Err(problem.into()),
        };
        if let (Some(transcript), Extent::Recording(report)) = (transcript, &mut converted.extent) {
            let (section, transcript, warning) = transcript.unwrap_or_else(|problem| {
                let reason = problem.into();
                let note = note::file_omitted(AttachmentKind::Audio, &reason);
                let reason = note::file_reason(&reason);
                (Section::Text(note), TranscriptReport::Missing(reason.clone()), Some(Warning::NoTranscript(reason)))
            });
            file.warnings.extend(warning);
            converted.sections.push(section);
            report.transcript = transcript;
        }
        Ok((converted, images))
    }

    fn with_frames<'a>(self, file: &mut Item<'a, ()>, frames: &Frames, length: Option<Time>) -> Sections<'a> {
        let recording = file.handle();
        let room = self.room_for_frames(file);
        let (captions, images): (Vec<_>, Vec<_>) = frames
            .best(room)
            .map(|(time, image)| {
                let frame = Some(FrameReport { recording, seconds: time.seconds() });
                let rank = frames.list.frames.iter().find(|frame| frame.time == time).map_or(0, |frame| frame.rank);
                (
                    Section::Image { caption: note::frame_caption(recording, time) },
                    Item { frame, rank, ..file.section_image(image) },
                )
            })
            .unzip();
        if frames.list.has_more || images.len() < frames.list.frames.len() {
            let provider_takes_more = images.len() < room;
            file.warnings
                .push(Warning::FramesLeftOut(Vec::from_iter(provider_takes_more.then_some(Setting::MaxFrames))));
        }
        let introduction = note::frames_follow(recording, file.name().as_deref(), &frames.list, images.len(), length);
        let sections = [Section::Text(introduction)].into_iter().chain(captions).collect();
        let seconds = Some(length.unwrap_or(frames.list.end).seconds());
        let report = RecordingReport { seconds, frames: images.len(), transcript: TranscriptReport::NoSound };
        (Converted { sections, extent: Extent::Recording(report) }, images)
    }

    /// The recordings of a turn share what its other attachments leave of the provider's limit, and none takes more than
    /// half. Later turns play no part, so the past stays as it was sent.
    fn room_for_frames(self, file: &Item<'_, ()>) -> usize {
        let limit = self.support.profile.max_images;
        let turn = self.request.attachments.iter().filter(|other| file.slot().came_with(&other.slot)).map(Item::new);
        let (recordings, others): (Vec<_>, Vec<_>) =
            turn.partition(|item| item.kind == AttachmentKind::Video || may_be_recording(item, self.request));
        (limit.saturating_sub(others.len()) / recordings.len().max(1)).min(limit.div_ceil(2)).max(1)
    }

    async fn transcript(
        self,
        file: &Item<'_, ()>,
        recording: &Recording,
    ) -> Result<(Section, TranscriptReport, Option<Warning>), RecordingProblem> {
        let context = &self.request.context;
        // A request that only counts tokens pays for no transcript.
        let transcriber = context.settings.transcriber.choose(Some(&context.credentials));
        let text = recording.transcript(transcriber.as_ref().filter(|_| !context.endpoint.counts_tokens)).await?;
        let in_context = start_in_context(text.trim(), self.support.context_tokens).chars().count();
        let max_characters = self.request.model_settings.documents.max_characters.get().min(in_context);
        let note = note::transcript(file.kind, file.handle(), file.name().as_deref(), &text, max_characters);
        let report = if text.is_empty() { TranscriptReport::NoSpeech } else { TranscriptReport::Sent };
        let setting = (max_characters < in_context).then_some(Setting::MaxCharacters);
        let is_cut = text.trim().chars().nth(max_characters).is_some();
        Ok((Section::Text(note), report, is_cut.then(|| Warning::TranscriptCutShort(Vec::from_iter(setting)))))
    }

    fn selection(self) -> Selection {
        Selection::Changes(self.request.context.settings.recordings.max_frames)
    }

    fn open(self, original: &Original) -> Recording {
        self.services
            .recordings
            .open(original)
            .for_request(self.began)
            .with_observer(self.request.context.observer.clone())
    }
}
