//! Writes raised and lowered text so that it cannot join the number before it, as 10⁶ would in `106`.

/// These endings of ordinal numbers and abbreviations mean the same on the line.
const PLAIN_ENDINGS: [&str; 15] = ["st", "nd", "rd", "th", "er", "re", "ère", "ème", "o", "º", "ª", "°", "®", "™", "©"];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Script {
    #[default]
    Normal,
    Raised,
    Lowered,
}

impl Script {
    /// `offset` is the distance above the baseline, in any unit.
    pub fn of_offset(offset: f64) -> Self {
        match offset {
            _ if offset > 0.0 => Self::Raised,
            _ if offset < 0.0 => Self::Lowered,
            _ => Self::Normal,
        }
    }

    /// The binary formats of Word and Excel number them alike.
    #[cfg(feature = "office")]
    pub fn numbered(number: usize) -> Self {
        [Self::Normal, Self::Raised, Self::Lowered].get(number).copied().unwrap_or_default()
    }

    /// Uses Unicode's own forms if the text is a number, and an HTML tag if not.
    pub fn write(self, text: &str, out: &mut String) {
        let (forms, tag) = match self {
            Self::Normal => return out.push_str(text),
            Self::Raised if PLAIN_ENDINGS.contains(&text) => return out.push_str(text),
            Self::Raised => ("⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁻⁽⁾", "sup"),
            Self::Lowered => ("₀₁₂₃₄₅₆₇₈₉₊₋₋₋₍₎", "sub"),
        };
        let form = |c| "0123456789+-−–()".chars().zip(forms.chars()).find(|&(plain, _)| plain == c).map(|pair| pair.1);
        match text.chars().map(form).collect::<Option<String>>() {
            Some(number) => out.push_str(&number),
            None if text.contains(char::is_alphanumeric) => out.push_str(&format!("<{tag}>{text}</{tag}>")),
            None => out.push_str(text),
        }
    }
}
