//! Decides which pages of a converted document a model gets, and which of them come with an image.

use std::ops::RangeInclusive;

use super::DocumentSettings;
use crate::domain::{
    document::{Conversion, ImageReason, Overview, Page, Picture},
    warning::{Setting, Warning},
};

/// The line that starts each page has about this many characters.
const HEADING_CHARS: usize = 20;

/// English has about four bytes to a token. Tables and other scripts have fewer, and the estimate must not be too low.
const BYTES_PER_TOKEN: usize = 3;

/// A page's image costs about this much with most models.
const IMAGE_TOKENS: usize = 1500;

/// The pages of a document that fit the limits.
pub struct Excerpt<'a> {
    pub conversion: &'a Conversion,
    /// The pages are consecutive.
    pub pages: Vec<ExcerptPage<'a>>,
    /// The pages that were asked for and did not fit. The range may be empty.
    pub left_out: RangeInclusive<u32>,
    /// Whether the first page is too long by itself, so that only its start is here.
    pub is_cut_inside_page: bool,
    /// The settings that left out pages, the images of pages, and pictures. The model's context did any other cutting.
    page_limits: Vec<Setting>,
    image_limit: Option<Setting>,
    picture_limit: Option<Setting>,
}

pub struct ExcerptPage<'a> {
    pub page: Page<'a>,
    pub has_image: bool,
    /// The first of the page's pictures, as far as they fit.
    pub pictures: Vec<Picture>,
}

impl<'a> Excerpt<'a> {
    /// Takes the `wanted` pages in order while they fit `settings` and half of `context_tokens`, and at least one.
    pub fn new(
        conversion: &'a Conversion,
        wanted: RangeInclusive<u32>,
        settings: &DocumentSettings,
        context_tokens: Option<usize>,
    ) -> Self {
        let last_wanted = conversion.page_count().min(*wanted.end());
        let max_tokens = context_tokens.map_or(usize::MAX, |context| context / 2);
        let max_images = (settings.max_page_images as usize).min((max_tokens / IMAGE_TOKENS).max(1));
        let max_characters = settings.max_characters.get();

        let mut pages = Vec::new();
        let mut is_cut_inside_page = false;
        let mut characters = 0;
        let mut tokens = 0;
        let mut images = 0;
        let mut tokens_left = 0;
        let mut page_limits = Vec::new();
        for mut page in (*wanted.start()..=last_wanted).map_while(|number| conversion.page(number)) {
            characters += page.characters + HEADING_CHARS;
            tokens += (page.text.len() + HEADING_CHARS) / BYTES_PER_TOKEN;
            if page.image.is_some() && images < max_images {
                images += 1;
                tokens += IMAGE_TOKENS;
            }
            let fits = characters <= max_characters && tokens <= max_tokens;
            let context_has_room =
                if pages.is_empty() { max_characters / BYTES_PER_TOKEN < max_tokens } else { tokens <= max_tokens };
            if characters > max_characters && context_has_room && page_limits.is_empty() {
                page_limits.push(Setting::MaxCharacters);
            }
            if !fits && pages.is_empty() {
                let start = start_of(page.text, max_characters, max_tokens.saturating_mul(BYTES_PER_TOKEN));
                is_cut_inside_page = start.len() < page.text.len();
                page.text = start;
            } else if !fits {
                break;
            }
            tokens_left = max_tokens.saturating_sub(tokens);
            pages.push(ExcerptPage { page, has_image: false, pictures: Vec::new() });
        }

        choose_images(&mut pages, max_images);
        // The text comes first, so pictures get only the room that it leaves.
        let mut room = max_images.min(tokens_left / IMAGE_TOKENS);
        let limit_within = |tokens: usize| {
            ((settings.max_page_images as usize) < tokens / IMAGE_TOKENS).then_some(Setting::MaxPageImages)
        };
        let (image_limit, picture_limit) = (limit_within(max_tokens), limit_within(tokens_left));
        for chosen in &mut pages {
            chosen.pictures = chosen.page.pictures().take(room).collect();
            room -= chosen.pictures.len();
        }
        // Scans beyond the limit on images would be nothing but headings.
        let with_scans = pages.len();
        while pages.len() > 1 && pages.pop_if(|last| last.lacks_its_image() && last.page.text.is_empty()).is_some() {}
        page_limits.extend(image_limit.filter(|_| pages.len() < with_scans));
        let first_left_out = pages.last().map_or(*wanted.start(), |last| last.page.number + 1);
        Self {
            conversion,
            pages,
            left_out: first_left_out..=last_wanted,
            is_cut_inside_page,
            page_limits,
            image_limit,
            picture_limit,
        }
    }

    /// Tells the user all that the model does not get of the document.
    pub fn warnings(&self) -> Vec<Warning> {
        let Overview { unit, left_out: lacking, .. } = &self.conversion.overview;
        let numbers_of = |is_listed: fn(&ExcerptPage<'_>) -> bool| {
            let numbers: Vec<_> = self.pages.iter().filter(|it| is_listed(it)).map(|it| it.page.number).collect();
            (!numbers.is_empty()).then_some(numbers)
        };
        let warnings = [
            self.is_cut_inside_page.then(|| Warning::PageCutShort(*unit, self.page_limits.clone())),
            (!self.left_out.is_empty()).then(|| Warning::PagesLeftOut {
                unit: *unit,
                numbers: self.left_out.clone(),
                total: self.conversion.page_count(),
                settings: self.page_limits.clone(),
            }),
            numbers_of(|it| it.lacks_its_image())
                .map(|numbers| Warning::PageImagesLeftOut(numbers, Vec::from_iter(self.image_limit))),
            self.left_out_pictures()
                .map(|numbers| Warning::PicturesLeftOut(numbers, Vec::from_iter(self.picture_limit))),
            numbers_of(|it| it.page.is_unread && !it.has_image).map(|numbers| Warning::PagesUnread(*unit, numbers)),
            (!lacking.is_empty()).then(|| Warning::TextLacks(lacking.iter().copied().collect())),
        ];
        warnings.into_iter().flatten().collect()
    }

    /// The numbers of the pictures whose places are in the text, but which the limits left without an image.
    pub fn left_out_pictures(&self) -> Option<RangeInclusive<u32>> {
        let mut numbers =
            self.pages.iter().flat_map(|it| it.page.pictures().skip(it.pictures.len())).map(|it| it.number);
        let first = numbers.next()?;
        Some(first..=numbers.last().unwrap_or(first))
    }
}

impl ExcerptPage<'_> {
    /// Whether the page needs an image, but the limit on images left it without.
    pub fn lacks_its_image(&self) -> bool {
        self.page.image.is_some() && !self.has_image
    }
}

/// Pages whose words exist only as pixels come first, then figures, and then tables, whose text is there in any case.
fn choose_images(pages: &mut [ExcerptPage<'_>], max_images: usize) {
    let mut candidates: Vec<_> = pages.iter_mut().filter(|candidate| candidate.page.image.is_some()).collect();
    candidates.sort_by_key(|candidate| match candidate.page.image {
        Some(ImageReason::Scan | ImageReason::UnreadableText) => 0,
        Some(ImageReason::Figure) => 1,
        Some(ImageReason::RuledTable) | None => 2,
    });
    for candidate in candidates.into_iter().take(max_images) {
        candidate.has_image = true;
    }
}

/// The start of `text` that fits half of `context_tokens`.
pub fn start_in_context(text: &str, context_tokens: Option<usize>) -> &str {
    context_tokens.map_or(text, |context| start_of(text, usize::MAX, (context / 2).saturating_mul(BYTES_PER_TOKEN)))
}

fn start_of(text: &str, max_characters: usize, max_bytes: usize) -> &str {
    let end = text.char_indices().nth(max_characters).map_or(text.len(), |(offset, _)| offset);
    &text[..text.floor_char_boundary(end.min(max_bytes))]
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::domain::document::{DocumentType, Extraction, PageText, Unit};

    fn conversion(pages: &[(&str, Option<ImageReason>)]) -> Conversion {
        let overview = Overview { document_type: DocumentType::Pdf, unit: Unit::Page, left_out: BTreeSet::new() };
        let pages = pages.iter().map(|&(text, image)| PageText { image, ..PageText::of(text.to_owned()) });
        Conversion::new(Extraction { overview, pages: pages.collect() })
    }

    fn settings(max_characters: usize, max_page_images: u32) -> DocumentSettings {
        DocumentSettings { max_characters: max_characters.try_into().unwrap(), max_page_images }
    }

    #[test]
    fn the_text_is_cut_at_a_page_by_the_setting_or_by_half_the_context() {
        let page = "a".repeat(280);
        let book = conversion(&[(page.as_str(), None); 10]);
        assert_eq!(Excerpt::new(&book, 1..=u32::MAX, &settings(1000, 20), None).left_out, 4..=10);
        assert_eq!(Excerpt::new(&book, 1..=u32::MAX, &settings(1000, 20), Some(500)).left_out, 3..=10);
        assert!(Excerpt::new(&book, 8..=12, &settings(1000, 20), None).left_out.is_empty());
    }

    #[test]
    fn a_text_is_measured_against_the_context_in_bytes() {
        assert_eq!(start_in_context("九千円です", Some(6)), "九千円");
        assert_eq!(start_in_context("nine thousand", Some(6)), "nine thou");
        assert_eq!(start_in_context("九千円です", None), "九千円です");
    }

    #[test]
    fn pictures_take_only_the_room_that_the_text_leaves() {
        let overview = Overview { document_type: DocumentType::Docx, unit: Unit::Part, left_out: BTreeSet::new() };
        let page = PageText { pictures: vec![0, 1], ..PageText::of("a".repeat(2980)) };
        let book = Conversion::new(Extraction { overview, pages: vec![page; 3] });
        let excerpt = |max_images, context| Excerpt::new(&book, 1..=3, &settings(100_000, max_images), context);
        assert_eq!(excerpt(20, None).left_out_pictures(), None);
        assert_eq!(excerpt(3, None).left_out_pictures(), Some(4..=6));
        assert_eq!(excerpt(20, Some(10_000)).pages.len(), 3);
        assert_eq!(excerpt(20, Some(10_000)).left_out_pictures(), Some(2..=6));
    }

    #[test]
    fn a_warning_names_a_setting_only_if_that_did_the_cutting() {
        let warnings = |book: &Conversion, settings, context| {
            let warnings = Excerpt::new(book, 1..=u32::MAX, &settings, context).warnings();
            warnings.iter().map(ToString::to_string).collect::<Vec<_>>().join(" ")
        };
        let page = "a".repeat(280);
        let book = conversion(&[(page.as_str(), None); 10]);
        assert_eq!(warnings(&book, settings(9000, 20), None), "");
        assert_eq!(
            warnings(&book, settings(1000, 20), None),
            "The model did not get pages 4-10 of 10. To send more, raise documents.max_characters."
        );
        assert_eq!(
            warnings(&book, settings(1000, 20), Some(500)),
            "The model did not get pages 3-10 of 10. More would not fit in half of the model's context."
        );
        let scan = ("", Some(ImageReason::Scan));
        let scans = conversion(&[("chart", Some(ImageReason::Figure)), scan, scan]);
        assert_eq!(
            warnings(&scans, settings(1000, 1), None),
            "The model did not get page 3 of 3. To send more, raise documents.max_page_images. The model got no image \
             of page 1, where there is more than text. To send more, raise documents.max_page_images."
        );
    }

    #[test]
    fn a_first_page_that_is_too_long_is_cut_inside() {
        let book = conversion(&[("九千円です", None), ("b", None)]);
        let excerpt = Excerpt::new(&book, 1..=2, &settings(3, 20), None);
        assert_eq!((excerpt.pages[0].page.text, excerpt.is_cut_inside_page, excerpt.left_out), ("九千円", true, 2..=2));
    }

    #[test]
    fn scans_get_their_images_before_tables_and_those_beyond_the_limit_are_left_out() {
        let scan = ("", Some(ImageReason::Scan));
        let book = conversion(&[("table", Some(ImageReason::RuledTable)), scan, scan, scan, scan]);
        let excerpt = Excerpt::new(&book, 1..=5, &settings(1000, 2), None);
        assert_eq!(excerpt.pages.iter().map(|page| page.has_image).collect::<Vec<_>>(), [false, true, true]);
        assert_eq!(excerpt.left_out, 4..=5);
    }
}
