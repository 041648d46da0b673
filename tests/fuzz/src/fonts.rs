//! Stands in for `media::svg::fonts`, which needs all of resvg. Repair asks it only how wide a letter is.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Family;

impl Family {
    pub fn of<'a>(_names: impl IntoIterator<Item = &'a str>) -> Self {
        Self
    }

    pub fn name(self) -> &'static str {
        "sans-serif"
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Face {
    pub family: Family,
    pub is_bold: bool,
}

impl Face {
    /// In ems. As in a real font, combining marks take no room.
    pub fn ruler(self) -> impl Fn(char) -> f32 {
        |letter| match letter {
            '\u{300}'..='\u{36f}' => 0.0,
            '\0'..='\x7f' => 0.5,
            _ => 1.0,
        }
    }
}
