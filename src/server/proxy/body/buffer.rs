//! The memory that a body is read into.

use memmap2::MmapMut;

/// glibc reuses freed memory for a smaller buffer, but maps a new one of this size or more each time.
const MIN_MAPPED_BYTES: usize = 32 << 20;

pub enum Buffer {
    Heap(Vec<u8>),
    /// A very large body goes on huge pages where the system has them, because faulting in ordinary ones takes longer
    /// than receiving the body.
    Mapped {
        pages: MmapMut,
        len: usize,
    },
}

impl Buffer {
    pub fn with_capacity(capacity: usize) -> Self {
        if capacity >= MIN_MAPPED_BYTES
            && let Ok(pages) = MmapMut::map_anon(capacity)
        {
            #[cfg(target_os = "linux")]
            let _ = pages.advise(memmap2::Advice::HugePage);
            return Self::Mapped { pages, len: 0 };
        }
        // The length is only the client's word, so a buffer that cannot be mapped grows as the bytes arrive.
        Self::Heap(Vec::with_capacity(if capacity < MIN_MAPPED_BYTES { capacity } else { 0 }))
    }

    pub fn append(&mut self, chunk: &[u8]) {
        match self {
            Self::Heap(bytes) => bytes.extend_from_slice(chunk),
            Self::Mapped { pages, len } if chunk.len() <= pages.len() - *len => {
                pages[*len..][..chunk.len()].copy_from_slice(chunk);
                *len += chunk.len();
            }
            Self::Mapped { .. } => *self = Self::Heap([self.as_ref(), chunk].concat()),
        }
    }
}

impl Default for Buffer {
    fn default() -> Self {
        Self::Heap(Vec::new())
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        match self {
            Self::Heap(bytes) => bytes,
            Self::Mapped { pages, len } => &pages[..*len],
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mapped_buffer_holds_what_was_appended_also_beyond_its_capacity() {
        let mut buffer = Buffer::with_capacity(MIN_MAPPED_BYTES);
        let mut expected = Vec::new();
        for byte in 1..=3 {
            let chunk = vec![byte; MIN_MAPPED_BYTES / 2];
            buffer.append(&chunk);
            expected.extend(chunk);
            assert!(buffer.as_ref() == expected);
        }
    }
}
