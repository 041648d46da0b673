//! The last step: each image's fate becomes an edit of the body and a line of the report.

use super::{Rewriter, Rewritten, Subject, fate::Fate, subject::Found};
use crate::{
    dialect::{Dialect, Edit, Image, Speaker, Writer, drop_bound_thinking},
    digest::Handle,
    note::{self, Reason},
    picture::{Embed, Format, Original, Rendition, Source, Spelling},
    profile::{Lesson, Profile},
    rejection::{Sent, SentImage},
    report::{ImageReport, Measure, Report, Verdict, text_tokens},
    worker::Rendered,
};

impl Rewriter {
    pub(super) async fn splice(
        &self,
        subject: &Subject<'_>,
        lesson: &Lesson,
        profile: &Profile,
        originals: &[Option<Original>],
        fates: Vec<Fate>,
    ) -> Rewritten {
        let Subject { call, document, model, images, .. } = subject;
        let dialect = call.endpoint.dialect;
        let (mut writer, mut sent, mut reports) = (Writer::new(dialect), Sent::default(), Vec::new());
        for (index, ((found, original), fate)) in images.iter().zip(originals).zip(fates).enumerate() {
            let handle = found.handle(original.as_ref());
            let (mut verdict, mut edit) = edit(found, handle, &fate, dialect);
            edit.moved = fate.is_image() && found.slot.must_move(profile.user_images_only.contains(&dialect));
            if edit.moved && verdict == Verdict::Untouched {
                verdict = Verdict::Mended;
            }
            reports.push(image_report(handle, original.as_ref(), &fate, verdict, &edit, dialect));
            if verdict != Verdict::Untouched {
                sent.first_edited_turn.get_or_insert(found.slot.turn());
            }
            sent.images.extend(sent_image(index, found, &fate, edit.moved));
            if found.slot.must_stay_an_image() && !fate.is_image() {
                edit = self.placard(edit, found.slot.has_refuge() && !matches!(fate, Fate::Withheld(_))).await;
            }
            writer.write(&found.slot, &edit);
        }

        let mut patch = writer.finish();
        if lesson.drop_bound_thinking {
            drop_bound_thinking(dialect, document.root(), &mut patch);
        }
        let body = (!patch.is_empty()).then(|| patch.apply(document.text()));
        let bytes_in = document.text().len();
        sent.bytes = body.as_ref().map_or(bytes_in, |body| body.len());
        let upstream = call.account.upstream.name.clone();
        let report = Report {
            dialect,
            upstream,
            model: model.clone(),
            bytes_in,
            bytes_out: sent.bytes,
            images: reports,
            recovered: Vec::new(),
        };
        Rewritten { body, report, sent }
    }

    /// Makes an edit that is only text fit a position where only an image is legal.
    async fn placard(&self, edit: Edit, text_goes_beside: bool) -> Edit {
        let drawn = if text_goes_beside { note::SEE_BESIDE } else { edit.text.as_deref().unwrap_or_default() };
        let pictures = self.renderer.placard(drawn).await.map(|placard| vec![placard]);
        Edit { pictures, text: edit.text.filter(|_| text_goes_beside), moved: false }
    }
}

fn edit(found: &Found<'_>, handle: Handle, fate: &Fate, dialect: Dialect) -> (Verdict, Edit) {
    let told = |verdict, text| (verdict, Edit { pictures: Some(Vec::new()), text: Some(text), moved: false });
    match fate {
        Fate::Shown(source, rendered) => shown(found, handle, *source, rendered, dialect),
        Fate::Described(text) => told(Verdict::Described, note::described(handle, text)),
        Fate::Recognized(text) => told(Verdict::Transcribed, note::recognized(handle, text)),
        Fate::Transcribed(text) => told(Verdict::Transcribed, note::transcribed(handle, text)),
        // A string that only looked like an image is the tool's text after all.
        Fate::Withheld(Reason::Flawed(_)) if matches!(found.slot.image, Image::Serialized(_)) => Default::default(),
        Fate::Withheld(reason) => {
            let verdict = match reason {
                Reason::Dropped | Reason::Crowded => Verdict::Dropped,
                Reason::Repeated(_) | Reason::AlreadyShown => Verdict::Repeated,
                _ => Verdict::Omitted,
            };
            told(verdict, note::omitted(reason, found.original.as_ref().map(|_| handle)))
        }
        Fate::Linked | Fate::Pixels(_) | Fate::Words => Default::default(),
    }
}

fn shown(found: &Found<'_>, handle: Handle, source: Source, rendered: &Rendered, dialect: Dialect) -> (Verdict, Edit) {
    let slot = &found.slot;
    let (verdict, text) = match (&rendered.rendition, &slot.image) {
        (Rendition::Redrawn { undrawn_text, .. }, _) => {
            let sizes: Vec<_> = rendered.embeds.iter().map(|embed| embed.size).collect();
            let verdict = match source.format {
                _ if sizes.len() > 1 => Verdict::Tiled,
                Format::Svg => Verdict::Rasterized,
                Format::Png | Format::Jpeg => Verdict::Refitted,
                _ => Verdict::Converted,
            };
            (verdict, note::redrawn(handle, source, &sizes, undrawn_text.as_deref()))
        }
        (_, Image::Inline(payload)) => {
            // Gemini's own SDK writes URL-safe base64.
            let legal = rendered.spelling == Spelling::Standard
                || (rendered.spelling, dialect) == (Spelling::UrlSafe, Dialect::Gemini);
            if legal && slot.is_well_wrapped(payload, source.format) {
                return Default::default();
            }
            (Verdict::Mended, None)
        }
        _ => (Verdict::Inlined, None),
    };
    let stood_in_text = matches!(slot.image, Image::Attachment(_) | Image::Serialized(_));
    let text = text.or_else(|| stood_in_text.then(|| note::attached(handle)));
    (verdict, Edit { pictures: Some(rendered.embeds.clone()), text, moved: false })
}

fn sent_image(index: usize, found: &Found<'_>, fate: &Fate, moved: bool) -> Option<SentImage> {
    let (redrawn, animated) = match fate {
        Fate::Shown(source, Rendered { rendition: Rendition::Kept(_), .. }) => (false, source.more_frames),
        Fate::Shown(..) => (true, false),
        Fate::Linked => (false, false),
        _ => return None,
    };
    let speaker = if moved { Speaker::User } else { found.slot.speaker() };
    Some(SentImage {
        id: found.id,
        slot: index,
        turn: found.slot.turn(),
        speaker,
        pictures: fate.pictures().to_vec(),
        redrawn,
        animated,
    })
}

fn image_report(
    handle: Handle,
    original: Option<&Original>,
    fate: &Fate,
    verdict: Verdict,
    edit: &Edit,
    dialect: Dialect,
) -> ImageReport {
    let (source, rendition, reason) = match fate {
        Fate::Shown(source, rendered) => (Some(source), Some(rendered.digest), None),
        Fate::Withheld(reason) => (None, None, Some(reason.clone())),
        _ => (None, None, None),
    };
    let payload = original.map(|original| &original.payload);
    let declared = || payload?.label().and_then(Format::from_mime);
    let measure =
        |embed: &Embed| Measure { format: Some(embed.format), size: Some(embed.size), bytes: embed.base64.len() };
    let picture_tokens: u64 = fate.pictures().iter().map(|embed| dialect.image_tokens(embed.size)).sum();
    ImageReport {
        handle,
        verdict,
        reason,
        moved: edit.moved,
        original: Measure {
            format: source.map(|source| source.format).or_else(declared),
            size: source.map(|source| source.size),
            bytes: payload.map_or(0, |payload| payload.whole().len() - payload.prefix().len()),
        },
        sent: fate.pictures().iter().map(measure).collect(),
        text: edit.text.as_deref().map(Into::into),
        tokens_before: source.map_or(0, |source| dialect.image_tokens(source.size)),
        tokens_after: picture_tokens + edit.text.as_deref().map_or(0, text_tokens),
        rendition,
    }
}
