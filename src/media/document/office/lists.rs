//! Counts the items of lists. A file stores only the rules, and its text refers to the numbers that they give.

use std::collections::HashMap;

use super::markdown::clean;

/// Word has nine levels, and OpenDocument ten.
pub const LEVELS: usize = 10;

#[derive(Clone, Debug)]
pub struct Level {
    pub start: u32,
    pub numerals: Numerals,
    /// The label, in which `%1` stands for the number of the first level, and so on.
    pub pattern: String,
    /// Whether the higher levels are written in digits too, as in "1.1" below "Article I".
    pub has_only_digits: bool,
}

pub type Levels = [Option<Level>; LEVELS];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Numerals {
    Bullet,
    None,
    Decimal,
    TwoDigits,
    Roman {
        is_upper: bool,
    },
    Chinese,
    /// The letters in order. After the last one, they are doubled.
    Alphabet(&'static str),
}

/// The last number of each level.
#[derive(Clone, Copy, Default)]
pub struct Counter([Option<u32>; LEVELS]);

/// Word's lists. Several instances can share a definition, and then count on from one another.
#[derive(Default)]
pub struct WordLists {
    pub definitions: HashMap<u32, Levels>,
    pub instances: HashMap<u32, Instance>,
    counters: HashMap<u32, Counter>,
}

#[derive(Default)]
pub struct Instance {
    pub definition: u32,
    pub overrides: Levels,
    /// The numbers at which levels start again, when the instance first uses them.
    pub restarts: [Option<u32>; LEVELS],
}

impl WordLists {
    /// Counts an item, and returns its level and label.
    pub fn next(&mut self, instance: u32, level: usize) -> Option<(usize, String)> {
        let instance = self.instances.get_mut(&instance)?;
        let definition = self.definitions.get(&instance.definition)?;
        let counter = self.counters.entry(instance.definition).or_default();
        let restart = instance.restarts.get_mut(level)?.take();
        let rule = |level: usize| instance.overrides[level].as_ref().or(definition[level].as_ref());
        Some((level, counter.next(level, restart, rule)))
    }
}

impl Counter {
    /// Counts an item at `level`, and returns its label. `number` overrides the count.
    pub fn next<'a>(&mut self, level: usize, number: Option<u32>, rule: impl Fn(usize) -> Option<&'a Level>) -> String {
        let level = level.min(LEVELS - 1);
        let start = |level| rule(level).map_or(1, |rule| rule.start);
        self.0[level] = number.or(self.0[level].map(|last| last.saturating_add(1))).or(Some(start(level)));
        self.0[level + 1..].fill(None);
        let Some(own) = rule(level).filter(|own| own.numerals != Numerals::Bullet) else { return "-".to_owned() };
        let mut label = clean(&own.pattern).into_owned();
        for index in (0..=level).rev() {
            let number = *self.0[index].get_or_insert(start(index));
            let numerals = rule(index).filter(|_| index == level || !own.has_only_digits).map(|rule| rule.numerals);
            let numerals = numerals.unwrap_or(Numerals::Decimal);
            label = label.replace(&format!("%{}", index + 1), &numerals.write(number));
        }
        label.trim().to_owned()
    }

    pub fn reset(&mut self, level: usize) {
        self.0[level.min(LEVELS)..].fill(None);
    }
}

impl Numerals {
    /// Takes Word's name for the numerals, or the first of them, which is OpenDocument's name.
    pub fn named(name: &str) -> Self {
        match name.split(',').next().unwrap_or_default() {
            "bullet" => Self::Bullet,
            "none" | "" => Self::None,
            "decimalZero" | "01" => Self::TwoDigits,
            "upperRoman" | "I" => Self::Roman { is_upper: true },
            "lowerRoman" | "i" => Self::Roman { is_upper: false },
            "upperLetter" | "A" => Self::Alphabet("ABCDEFGHIJKLMNOPQRSTUVWXYZ"),
            "lowerLetter" | "a" => Self::Alphabet("abcdefghijklmnopqrstuvwxyz"),
            "russianUpper" | "А" => Self::Alphabet("АБВГДЕЖЗИКЛМНОПРСТУФХЦЧШЩЫЭЮЯ"),
            "russianLower" | "а" => Self::Alphabet("абвгдежзиклмнопрстуфхцчшщыэюя"),
            "decimalEnclosedCircle" | "decimalEnclosedCircleChinese" | "①" => Self::Alphabet("①②③④⑤⑥⑦⑧⑨⑩⑪⑫⑬⑭⑮⑯⑰⑱⑲⑳"),
            "aiueo" | "aiueoFullWidth" | "ア" | "ｱ" => {
                Self::Alphabet("アイウエオカキクケコサシスセソタチツテトナニヌネノ")
            }
            "iroha" | "irohaFullWidth" | "イ" | "ｲ" => {
                Self::Alphabet("イロハニホヘトチリヌルヲワカヨタレソツネナラム")
            }
            "ganada" | "가" => Self::Alphabet("가나다라마바사아자차카타파하"),
            "ideographTraditional" | "甲" => Self::Alphabet("甲乙丙丁戊己庚辛壬癸"),
            name if name.contains("Counting") || name == "ideographDigital" || name == "一" => Self::Chinese,
            _ => Self::Decimal,
        }
    }

    pub fn write(self, number: u32) -> String {
        match (self, number as usize) {
            (Self::Bullet | Self::None, _) => String::new(),
            (Self::TwoDigits, _) => format!("{number:02}"),
            (Self::Roman { is_upper: true }, 1..4000) => roman(number),
            (Self::Roman { is_upper: false }, 1..4000) => roman(number).to_lowercase(),
            (Self::Chinese, number @ 1..100) => {
                let digit = |digit: usize| ["", "一", "二", "三", "四", "五", "六", "七", "八", "九"][digit];
                let tens = if number >= 20 { digit(number / 10) } else { "" };
                format!("{tens}{}{}", if number >= 10 { "十" } else { "" }, digit(number % 10))
            }
            (Self::Alphabet(letters), number @ 1..200) => {
                let rounds = (number - 1) / letters.chars().count() + 1;
                letters.chars().cycle().nth(number - 1).map(String::from).unwrap_or_default().repeat(rounds)
            }
            _ => number.to_string(),
        }
    }
}

fn roman(number: u32) -> String {
    let mut text = "M".repeat(number as usize / 1000);
    for (digit, letters) in [(number / 100 % 10, b"CDM"), (number / 10 % 10, b"XLC"), (number % 10, b"IVX")] {
        let pattern = ["", "0", "00", "000", "01", "1", "10", "100", "1000", "02"][digit as usize];
        text.extend(pattern.bytes().map(|index| char::from(letters[usize::from(index - b'0')])));
    }
    text
}
