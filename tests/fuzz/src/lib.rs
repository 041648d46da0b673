//! Includes pixgate's parsers as source. Depending on the crate would instrument every codec and the network stack.

#![expect(dead_code, reason = "the callers of some included items are left out")]

#[path = "../../../src"]
mod included {
    pub mod domain;
    pub mod util;

    pub mod media {
        use crate::domain::attachment::{Format, Size};

        /// Everything except PDF.
        pub mod document {
            pub mod office;
            mod parts;
            mod script;
        }

        /// Stands in for the real one, which comes with the codecs.
        pub fn read_header(file: &[u8]) -> Option<(Format, Option<Size>)> {
            imagesize::blob_size(file).ok().map(|it| (Format::Png, Some(Size::new(it.width as u32, it.height as u32))))
        }

        /// Everything except the modules that call resvg.
        pub mod svg {
            mod animation;
            mod css;
            mod document;
            mod emoji;
            mod emoji_line;
            #[path = "../../../tests/fuzz/src/fonts.rs"]
            mod fonts;
            #[expect(unused_imports, reason = "one export is only for the drawing")]
            mod label;
            mod markup;
            mod repair;
            mod source;
            mod transcript;
            mod wrap;
            mod writer;

            pub use repair::repair;
            pub use source::is_svg;
            pub use transcript::transcribe;
        }
    }
}

use std::hash::{DefaultHasher, Hasher};

use fastrand::Rng;
pub use included::*;

/// Returns the generator for a target's random choices. It is seeded from the input, so that a finding can be replayed
/// and the seeds stay plain files.
pub fn choices(input: &[u8]) -> Rng {
    let mut hasher = DefaultHasher::new();
    hasher.write(input);
    Rng::with_seed(hasher.finish())
}

pub fn pick<T>(rng: &mut Rng, options: impl IntoIterator<Item = T, IntoIter: ExactSizeIterator>) -> T {
    rng.choice(options).expect("there are options")
}
