//! Tests that a file which a provider would refuse is never sent unchanged.

use super::*;
use crate::{domain::attachment::FileProblem, media::read_header};

const DAMAGED: Rendition = Rendition::Omitted(FileProblem::Damaged);

fn common_files() -> [Vec<u8>; 4] {
    [ImageFormat::Png, ImageFormat::Jpeg, ImageFormat::Gif, ImageFormat::WebP]
        .map(|format| file(photo(64, 64, 40), format))
}

#[test]
fn a_file_without_its_end_or_its_middle_is_damaged() {
    for file in common_files() {
        let format = read_header(&file).unwrap().0;
        let third = file.len() / 3;
        assert_eq!(render(&file[..2 * third], None, &recipe()), DAMAGED, "{format:?} cut");
        assert_eq!(
            render(&[&file[..third], &file[2 * third..]].concat(), None, &recipe()),
            DAMAGED,
            "{format:?} holed"
        );
    }
    assert_eq!(render(b"", None, &recipe()), Rendition::Omitted(FileProblem::Empty));
}

#[test]
fn a_wrong_checksum_in_a_png_loses_no_pixel() {
    let file = png(page(64, 64, 1));
    // These are the checksums of the header, the pixels and their chunk.
    for (at, is_incomplete) in [(30, false), (file.len() - 18, true), (file.len() - 14, false)] {
        let mut file = file.clone();
        file[at] ^= 1;
        assert!(pixels(&only_image(&file, &recipe())) == page(64, 64, 1), "{at}");
        assert_eq!(info(&file, &recipe()).is_incomplete, is_incomplete, "{at}");
    }
}

#[test]
fn a_file_that_lacks_less_than_a_tenth_is_shown_and_called_incomplete() {
    for format in [ImageFormat::Png, ImageFormat::Jpeg, ImageFormat::Gif, ImageFormat::Bmp] {
        let file = file(photo(200, 400, 40), format);
        assert!(info(&file[..file.len() / 100 * 97], &recipe()).is_incomplete, "{format:?}");
        assert_eq!(render(&file[..file.len() / 100 * 80], None, &recipe()), DAMAGED, "{format:?}");
    }
}

#[test]
fn a_gif_with_an_odd_header_is_shown_whole() {
    let gif = file(page(64, 64, 1), ImageFormat::Gif);
    let first_block = 13 + if gif[10] & 0x80 == 0 { 0 } else { 6 << (gif[10] & 7) };
    let (header, blocks) = gif.split_at(first_block);
    for odd in [
        [&gif[..6], &[0; 4], &gif[10..]].concat(),
        [&gif[..6], &[9, 0, 9, 0], &gif[10..]].concat(),
        [header, b"\0", blocks].concat(),
        [header, b"!\xf9\x05\0\0\0\0\0\0", blocks].concat(),
    ] {
        assert!(pixels(&only_image(&odd, &recipe())) == page(64, 64, 1));
    }
}

#[test]
fn bytes_after_the_end_do_no_harm() {
    for file in common_files() {
        assert!(matches!(render(&[&file[..], b"\n17"].concat(), None, &recipe()), Rendition::Kept(_)));
    }
}

#[test]
fn whole_pixels_in_a_file_that_others_would_refuse_are_redrawn() {
    let [png, jpeg, gif, _] = common_files();
    for file in [&png[..png.len() - 3], &png[..png.len() - 12], &jpeg[..jpeg.len() - 2], &gif[..gif.len() - 1]] {
        assert_eq!(only_image(file, &recipe()).size, Size::new(64, 64));
    }
    assert_eq!(only_image(&fixture("card/arithmetic.jpg"), &recipe()).size, Size::new(33, 17));
}

#[test]
fn no_truncated_fixture_is_kept() {
    let recipe = Recipe { animation: true, ..recipe() };
    for (name, file) in ["card", "animated", "bilevel"].into_iter().flat_map(fixtures) {
        for length in (1..file.len()).step_by(file.len() / 24) {
            assert!(!matches!(render(&file[..length], None, &recipe), Rendition::Kept(_)), "{name} cut at {length}");
        }
    }
}

#[test]
fn absurd_sizes_are_refused_from_the_header() {
    let [_, mut jpeg, mut gif, _] = common_files();
    let frame = memchr::memmem::find(&jpeg, b"\xff\xc0").unwrap();
    jpeg[frame + 5..][..4].fill(0xf0);
    gif[6..10].fill(0xff);
    let mut png = Vec::new();
    let mut writer = ::png::Encoder::new(&mut png, 50_000, 50_000).write_header().unwrap();
    writer.write_chunk(::png::chunk::IDAT, &[0x78, 1]).unwrap();
    drop(writer);
    for file in [&png[..], &jpeg, &gif, b"P6 90000 90000 255 "] {
        assert_eq!(render(file, None, &recipe()), Rendition::Omitted(FileProblem::TooCostly));
    }
}

/// `read_header` runs in the proxy itself, where no worker process contains a panic.
#[test]
fn reading_a_damaged_header_never_panics() {
    let mut rng = fastrand::Rng::with_seed(2);
    for (name, file) in ["card", "animated", "bilevel"].into_iter().flat_map(fixtures) {
        assert!(read_header(&file).is_some(), "{name}");
        for _ in 0..300 {
            let mut file = file[..rng.usize(file.len() / 2..=file.len())].to_vec();
            for _ in 0..4 {
                let at = rng.usize(..file.len().min(300));
                file[at] = [0, 1, 0xff, rng.u8(..)][rng.usize(..4)];
            }
            read_header(&file);
        }
    }
}

#[test]
fn the_type_of_a_file_that_is_not_an_image_is_named() {
    use crate::domain::attachment::ActualType::*;
    for (file, actual_type) in [
        (&b"version https://git-lfs.github.com/spec/v1\noid sha256:0"[..], GitLfsPointer),
        (b"\n<!DOCTYPE html><title>404</title>", Html),
        (b"%PDF-1.7\n\xe2\xe3", Pdf),
        ("Datei nicht gefunden: \u{e4}\n".as_bytes(), Text),
        (b"\x07\xfe\x03 noise", Unknown),
    ] {
        assert_eq!(render(file, None, &recipe()), Rendition::Omitted(FileProblem::NotAnImage(actual_type)));
    }
}
