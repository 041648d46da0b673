//! Splits RTF into a tree of groups.

/// Groups that are nested deeper than this are merged into the one around them.
const MAX_DEPTH: usize = 200;

pub enum Token<'a> {
    Group(Vec<Token<'a>>),
    /// A control word such as `\fs24`, or a control symbol such as `\~`.
    Word(&'a str, Option<i32>),
    /// Text in the current font's code page.
    Text(&'a [u8]),
    /// One byte of such text, written as `\'e9`.
    Byte(u8),
    Binary(&'a [u8]),
}

/// Returns the content of the outermost group, and whether the file ends before that is closed.
pub fn parse(file: &[u8]) -> (Vec<Token<'_>>, bool) {
    let mut outer: Vec<Vec<Token<'_>>> = Vec::new();
    let mut current = Vec::new();
    let mut depth = 0_usize;
    let mut rest = file;
    while let Some((&first, after)) = rest.split_first() {
        let start = std::mem::replace(&mut rest, after);
        match first {
            b'{' => {
                depth += 1;
                if (2..=MAX_DEPTH).contains(&depth) {
                    outer.push(std::mem::take(&mut current));
                }
            }
            // Some producers close one group too many and go on.
            b'}' => {
                if depth <= MAX_DEPTH
                    && let Some(parent) = outer.pop()
                {
                    let group = std::mem::replace(&mut current, parent);
                    current.push(Token::Group(group));
                }
                depth = if depth == 1 && rest.contains(&b'}') { 1 } else { depth.saturating_sub(1) };
            }
            b'\\' => current.extend(control(&mut rest)),
            b'\r' | b'\n' => {}
            _ => {
                rest = start;
                current.push(Token::Text(take_while(&mut rest, |byte| !b"{}\\\r\n".contains(byte))));
            }
        }
    }
    while let Some(mut parent) = outer.pop() {
        parent.push(Token::Group(current));
        current = parent;
    }
    (current, depth > 0)
}

/// Reads what follows a backslash.
fn control<'a>(rest: &mut &'a [u8]) -> Option<Token<'a>> {
    let word = str::from_utf8(take_while(rest, u8::is_ascii_alphabetic)).ok()?;
    if word.is_empty() {
        return match rest.split_off(..1)? {
            b"'" => u8::from_str_radix(str::from_utf8(rest.split_off(..2)?).ok()?, 16).ok().map(Token::Byte),
            &[byte @ (b'{' | b'}' | b'\\')] => Some(Token::Byte(byte)),
            b"\r" | b"\n" => Some(Token::Word("par", None)),
            symbol => Some(Token::Word(str::from_utf8(symbol).ok()?, None)),
        };
    }
    let sign = usize::from(matches!(rest, [b'-', b'0'..=b'9', ..]));
    let digits = rest[sign..].iter().take_while(|byte| byte.is_ascii_digit()).count();
    let parameter = str::from_utf8(rest.split_off(..sign + digits)?).ok()?.parse().ok();
    *rest = rest.strip_prefix(b" ").unwrap_or(rest);
    match (word, parameter) {
        ("bin", Some(length @ 0..)) => rest.split_off(..rest.len().min(length as usize)).map(Token::Binary),
        _ => Some(Token::Word(word, parameter)),
    }
}

fn take_while<'a>(rest: &mut &'a [u8], is_taken: impl Fn(&u8) -> bool) -> &'a [u8] {
    let (taken, after) = rest.split_at(rest.iter().take_while(|byte| is_taken(byte)).count());
    *rest = after;
    taken
}

/// The first control word of a group says what it holds. The flag tells whether a reader may ignore the group.
pub fn destination<'a>(group: &[Token<'a>]) -> (&'a str, bool) {
    match group {
        [Token::Word("*", _), Token::Word(name, _), ..] => (name, true),
        [Token::Word(name, _), ..] => (name, *name == "*"),
        _ => ("", false),
    }
}

pub fn groups<'t, 'a>(tokens: &'t [Token<'a>]) -> impl Iterator<Item = &'t [Token<'a>]> {
    tokens.iter().filter_map(|token| if let Token::Group(group) = token { Some(&group[..]) } else { None })
}

pub fn group<'t, 'a>(tokens: &'t [Token<'a>], name: &str) -> Option<&'t [Token<'a>]> {
    groups(tokens).find(|group| destination(group).0 == name)
}

/// The parameter of the first control word of this name, which is 1 if it has none.
pub fn parameter(tokens: &[Token<'_>], name: &str) -> Option<i32> {
    tokens.iter().find_map(|token| match token {
        Token::Word(word, parameter) if *word == name => Some(parameter.unwrap_or(1)),
        _ => None,
    })
}

/// The bytes of the text that is directly in a group.
pub fn bytes(tokens: &[Token<'_>]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for token in tokens {
        match token {
            Token::Text(text) => bytes.extend_from_slice(text),
            Token::Byte(byte) => bytes.push(*byte),
            _ => {}
        }
    }
    bytes
}
