//! Reads the little-endian structures of the binary formats. A read past the end gives zero or nothing, so a damaged
//! file loses content and cannot cause a panic.

#[derive(Clone, Copy, Default)]
pub struct Binary<'a>(pub &'a [u8]);

impl<'a> Binary<'a> {
    pub fn len(self) -> usize {
        self.0.len()
    }

    pub fn u8(self, offset: usize) -> usize {
        self.0.get(offset).map_or(0, |&byte| byte.into())
    }

    pub fn u16(self, offset: usize) -> usize {
        self.from(offset).0.first_chunk().map_or(0, |&bytes| u16::from_le_bytes(bytes).into())
    }

    pub fn u32(self, offset: usize) -> usize {
        self.from(offset).0.first_chunk().map_or(0, |&bytes| u32::from_le_bytes(bytes) as usize)
    }

    pub fn from(self, offset: usize) -> Self {
        Self(self.0.get(offset..).unwrap_or_default())
    }

    pub fn slice(self, offset: usize, length: usize) -> Self {
        let rest = self.from(offset).0;
        Self(&rest[..length.min(rest.len())])
    }

    /// Splits off the first `length` bytes.
    pub fn take(&mut self, length: usize) -> Self {
        let taken = self.slice(0, length);
        *self = self.from(length);
        taken
    }

    pub fn chunks(self, length: usize) -> impl Iterator<Item = Self> + use<'a> {
        self.0.chunks_exact(length).map(Self)
    }

    pub fn utf16(self) -> String {
        encoding_rs::UTF_16LE.decode_without_bom_handling(self.0).0.into_owned()
    }
}
