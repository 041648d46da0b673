//! Writes a cell's number as the sheet shows it, except where that would change its meaning in plain text.

use ssfmt::{
    DateSystem, FormatOptions,
    ast::{DatePart, FormatPart},
    date_serial::serial_to_date,
};

/// These mark a negative number. The triangles are Japanese usage.
const SIGNS: [char; 7] = ['-', '−', '–', '(', '▲', '△', '▼'];

const SECONDS_A_DAY: f64 = 86_400.0;

pub struct NumberFormat {
    kind: Kind,
    /// Whether a comma after the digits makes the number show in thousands.
    is_scaled: bool,
    options: FormatOptions,
}

enum Kind {
    General,
    /// The format shows nothing, which is how people hide a value.
    Blank,
    Shown(ssfmt::NumberFormat),
    /// The order of day and month depends on the reader's locale, so dates are written as in ISO 8601.
    Date {
        has_day: bool,
        has_time: bool,
    },
    Time,
}

impl NumberFormat {
    /// `code` is what the workbook defines for the format `id`, if anything.
    pub fn of_cell(id: u32, code: Option<&str>, is_1904: bool) -> Self {
        let built_in = match id {
            // The currency of these depends on the reader's locale.
            5 | 6 | 41 | 42 => "#,##0",
            7 | 8 | 43 | 44 => "#,##0.00",
            // These are the dates and times of Chinese, Japanese, Korean and Thai.
            27..=31 | 34..=36 | 50..=58 | 71..=74 | 81 => "y-m-d",
            32 | 33 | 75 | 76 => "h:mm:ss",
            77 => "y-m-d h:mm",
            47 => "mm:ss.0",
            _ => ssfmt::format_code_from_id(id).unwrap_or("General"),
        };
        Self::new(code.unwrap_or(built_in), is_1904)
    }

    pub fn new(code: &str, is_1904: bool) -> Self {
        let date_system = if is_1904 { DateSystem::Date1904 } else { DateSystem::Date1900 };
        let is_digit = |c| matches!(c, '0' | '#' | '?');
        let is_scaled = code
            .match_indices(',')
            .any(|(at, _)| code[..at].ends_with(is_digit) && !code[at + 1..].starts_with(is_digit));
        Self { kind: Kind::of(code), is_scaled, options: FormatOptions { date_system, ..FormatOptions::default() } }
    }

    pub fn write(&self, number: f64) -> String {
        let seconds = (number * SECONDS_A_DAY).round();
        let (day, second) = ((seconds / SECONDS_A_DAY).floor(), seconds.rem_euclid(SECONDS_A_DAY) as u32);
        let time = || match second % 60 {
            0 => format!("{:02}:{:02}", second / 3600, second / 60 % 60),
            rest => format!("{:02}:{:02}:{rest:02}", second / 3600, second / 60 % 60),
        };
        match self.kind {
            _ if !number.is_finite() => general(number),
            Kind::General => general(number),
            Kind::Blank => String::new(),
            Kind::Shown(ref format) => self.shown(format, number),
            Kind::Time if number >= 0.0 => time(),
            Kind::Time => general(number),
            Kind::Date { has_day, has_time } => match self.date(day) {
                Some((year, month, day)) if has_time => format!("{year}-{month:02}-{day:02} {}", time()),
                Some((year, month, day)) if has_day => format!("{year}-{month:02}-{day:02}"),
                Some((year, month, _)) => format!("{year}-{month:02}"),
                None if has_time && day == 0.0 => time(),
                None => general(number),
            },
        }
    }

    fn date(&self, day: f64) -> Option<(i32, u32, u32)> {
        // The last day that Excel knows is in the year 9999.
        (1.0..3e6).contains(&day).then(|| serial_to_date(day, self.options.date_system)).flatten()
    }

    fn shown(&self, format: &ssfmt::NumberFormat, number: f64) -> String {
        // Excel rounds the decimal digits, so 1.005 shows as 1.01 although the nearest binary number is below it.
        // ssfmt cuts a whole number off when it scales it, so such a number must not stay whole.
        let is_plain = !self.is_scaled && (number.fract() == 0.0 || format.has_condition());
        let nudged = if is_plain { number } else { number * (1.0 + 2.0 * f64::EPSILON) };
        let write = |number| format.format(number, &self.options).split_whitespace().collect::<Vec<_>>().join(" ");
        with_sign(number, write(nudged), &if number < 0.0 { write(-nudged) } else { String::new() })
    }
}

/// Adds the sign to a negative number that is `shown` only by its colour. `positive` is how its opposite shows, since a
/// format may have a bracket or a dash for another reason.
pub fn with_sign(number: f64, shown: String, positive: &str) -> String {
    let signs = |text: &str| text.chars().filter(|c| SIGNS.contains(c)).collect::<String>();
    let is_negative = number < 0.0 && shown.contains(|c| matches!(c, '1'..='9'));
    if is_negative && signs(&shown) == signs(positive) && !shown.starts_with('-') { format!("-{shown}") } else { shown }
}

impl Kind {
    fn of(code: &str) -> Self {
        if !code.is_empty() && code.chars().all(|c| c == ';') {
            return Self::Blank;
        }
        // ssfmt lacks the East Asian codes for weekdays and numerals.
        let Ok(format) = ssfmt::NumberFormat::parse(&code.replace("aaaa", "dddd").replace("aaa", "ddd")) else {
            return Self::General;
        };
        let parts = format.sections().first().map_or(&[][..], |section| &section.parts);
        let has =
            |wanted: fn(&DatePart) -> bool| parts.iter().any(|it| matches!(it, FormatPart::DatePart(it) if wanted(it)));
        use DatePart::*;
        let has_year = has(|it| matches!(it, Year2 | Year3 | Year4 | BuddhistYear2 | BuddhistYear4));
        let has_month = has(|it| matches!(it, Month | Month2 | MonthAbbr | MonthFull | MonthLetter));
        let (has_day, has_time) = (has(|it| matches!(it, Day | Day2)), has(|it| matches!(it, Hour | Hour2)));
        let is_duration = parts.iter().any(|part| matches!(part, FormatPart::Elapsed(_)));
        let is_bare = parts.iter().all(|part| {
            matches!(
                part,
                FormatPart::GeneralNumber | FormatPart::TextPlaceholder | FormatPart::Skip(_) | FormatPart::Locale(_)
            )
        });
        match () {
            () if is_duration || has(|it| matches!(it, SubSecond(_))) && !has_day => Self::Shown(format),
            () if has_month && (has_day || has_year) => Self::Date { has_day, has_time },
            () if has_time && !has_day => Self::Time,
            () if is_bare && (!parts.is_empty() || format.sections().len() == 1) => Self::General,
            () => Self::Shown(format),
        }
    }
}

/// Gives the 15 digits that Excel keeps. A narrow column would show fewer, and an id would then lose its end.
pub fn general(number: f64) -> String {
    if number.fract() == 0.0 && number.abs() < 1e15 {
        return (number as i64).to_string();
    }
    let rounded: f64 = format!("{number:.14e}").parse().unwrap_or(number);
    if (1e-9..1e21).contains(&rounded.abs()) { rounded.to_string() } else { format!("{rounded:E}") }
}
