//! What a [`Report`] adds to the totals and the statistics.

use super::{
    attachment::Format,
    digest::{Digest, Handle},
    note::OmitReason,
    report::{ImageReport, Report, Verdict},
};

/// One attachment that pixgate changed.
pub struct Change {
    pub handle: Handle,
    /// The model could not have taken it as it was. Otherwise it was changed only to save bytes or tokens.
    pub was_unacceptable: bool,
    /// It was dropped from the history, after the model had had it.
    pub was_dropped: bool,
    pub tokens_saved: i64,
}

impl Report {
    pub fn changes(&self) -> impl Iterator<Item = Change> {
        // The images of pages and frames are part of their file's change.
        let is_clients = |image: &&ImageReport| image.page.is_none() && image.frame.is_none();
        let images = self.images.iter().filter(is_clients).filter(|image| image.verdict != Verdict::Untouched);
        let images = images.map(|image| Change {
            handle: image.handle,
            was_unacceptable: image.was_unacceptable(),
            was_dropped: image.reason == Some(OmitReason::Dropped),
            tokens_saved: image.tokens_saved(),
        });
        let files = self.files.iter().filter(|file| file.verdict != Verdict::Untouched).map(|file| Change {
            handle: file.handle,
            was_unacceptable: matches!(file.verdict, Verdict::Mended | Verdict::Converted),
            was_dropped: file.verdict == Verdict::Dropped && !file.is_lost,
            tokens_saved: 0,
        });
        images.chain(files)
    }

    pub fn changed_images(&self) -> usize {
        self.images.iter().filter(|image| image.verdict != Verdict::Untouched).count()
    }

    pub fn bytes_saved(&self) -> i64 {
        self.bytes_in as i64 - self.bytes_out as i64
    }

    /// The result is negative if tiles or notes cost more than the originals would have.
    pub fn tokens_saved(&self) -> i64 {
        self.images.iter().map(ImageReport::tokens_saved).sum()
    }

    /// The tokens of all that stands in for attachments whose own cost is unknown, such as descriptions and pages.
    pub fn tokens_of_stand_ins(&self) -> u64 {
        let images = self.images.iter().filter(|image| image.tokens_before == 0).map(|image| image.tokens_after);
        images.chain(self.files.iter().map(|file| file.tokens_after)).sum()
    }

    /// Identifies the conversation by its upstream, its model and its first attachment.
    pub fn conversation(&self) -> u64 {
        let first = self.files.first().map(|file| file.handle).or(self.images.first().map(|image| image.handle));
        let first = first.map_or(0, Handle::number);
        Digest::of_parts(&[self.upstream.as_bytes(), self.model.as_bytes(), &first.to_le_bytes()]).handle().number()
    }
}

impl ImageReport {
    /// An image whose original cost is unknown saves nothing.
    fn tokens_saved(&self) -> i64 {
        if self.tokens_before == 0 { 0 } else { self.tokens_before as i64 - self.tokens_after as i64 }
    }

    fn was_unacceptable(&self) -> bool {
        match self.verdict {
            Verdict::Mended | Verdict::Rasterized | Verdict::Described | Verdict::Transcribed => true,
            // Most providers take these two formats, which are also converted when they are merely too large.
            Verdict::Converted => !matches!(self.original.format, Some(Format::Gif | Format::Webp)),
            _ => false,
        }
    }
}
