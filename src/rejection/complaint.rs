//! Recognises a refusal by its subject, verb and numbers, since providers reword their sentences.

use std::sync::LazyLock;

use regex_lite::Regex;

use crate::picture::{Format, Size};

/// A number is the limit that the provider stated, where it stated one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Complaint {
    TextOnly,
    /// With the formats that it takes, if it listed them.
    Format(Vec<Format>),
    Corrupt,
    Bytes(Option<usize>),
    Pixels {
        edge: Option<u32>,
        area: Option<u64>,
    },
    TooSmall {
        edge: Option<u32>,
        area: Option<u64>,
    },
    Aspect(Option<u32>),
    Count(Option<usize>),
    RequestSize(Option<usize>),
    Position,
    DeadUrl,
    NoUrls,
    /// Anthropic found a thinking block behind content other than it was made for.
    BoundThinking,
    /// It names no cause, so it means something only when it repeats.
    ServerError,
}

impl Complaint {
    pub fn name(&self) -> &'static str {
        match self {
            Self::TextOnly => "text_only",
            Self::Format(_) => "format",
            Self::Corrupt => "corrupt",
            Self::Bytes(_) => "bytes",
            Self::Pixels { .. } => "pixels",
            Self::TooSmall { .. } => "too_small",
            Self::Aspect(_) => "aspect",
            Self::Count(_) => "count",
            Self::RequestSize(_) => "request_size",
            Self::Position => "position",
            Self::DeadUrl | Self::NoUrls => "url",
            Self::BoundThinking => "drop_block",
            Self::ServerError => "server_error",
        }
    }
}

macro_rules! patterns {
    ($($name:ident = $pattern:expr;)*) => {
        $(static $name: LazyLock<Regex> = LazyLock::new(|| Regex::new($pattern).expect("the pattern is valid"));)*
    };
}

// They are matched against lower case, in which underscores have become spaces.
patterns! {
    // Errors that speak of images without being about what pixgate can change.
    POLICY = r"safety|policy|policies|moderat|content filter|nsfw|inappropriate|sensitive|prohibited|copyright|flagged|responsibleai|inspection";
    OTHER_SUBJECT = r"image generation|\bdetail\b|context (window|length)|rate limit|quota|billing|api key|image output|output modalit|generat\w+ images?";
    BOUND_THINKING = r"(?s)thinking.*(bound to|block binding|prefix mismatch)";

    IMAGE = r"image|picture|photo|\bvision\b|\bvisual\b|multi-?modal|\bmedia\b|\bmime\b|mmproj|inline ?data|\bvlm\b|\b(png|jpe?g|webp|gif)\b";
    ONLY_TEXT = r#"text[- ]only|only (supports? |accepts? |takes )?['"`]?text|(expected|allowed values?:?|supported (values?|types?)( are| is)?:?|(must|should) be( (of )?type)?) \[?['"`]?(input )?text['"`]?\]?( at |\.|\n| if | when )|content.{0,20} must be a string"#;
    DENIAL = r"(not|n't|cannot|never|no longer) (\w+ ){0,3}(support|accept|allow|permit|enable|available|capable|handle|take|understand|see\b)|unsupported|only (supported|available|allowed)|no \w+ (\w+ ){0,3}(support|accept)|\bnot an? (\w+[ -]){0,2}(multi-?modal|vision|vlm)|lacks|missing|does not have|has no|no (vision|image|multi-?modal)|disabled|unknown (variant|(content |part )*type)|requires? an? (vision|multi-?modal)";
    CAPABILITY = r"(image|vision|visual|multi-?modal)s? (inputs?|content|support|capabilit|understanding|requests?|messages?|parts?|modalit|models?)|\b(model|endpoint|deployment|provider)s?\b|\bimages\b|\bvision\b|multi-?modal|mmproj|image url|input image|\bvlm\b";
    ROLE = r"\brole\b|\btool\b|function (responses?|calls?|outputs?|results?)|is error|(user|assistant|system) (messages?|turns?|content)";
    RESTRICTION = r"only|not |n't|cannot|must|should|unsupported|invalid";
    URL = r"\burls?\b|\buris?\b|https?://|\blinks?\b|\bfile\b|remote";
    NO_URLS = r"\b(urls|url sources?|(remote|external|https?) (image )?\w+) (are|is) not (\w+ )?(supported|allowed)|not support (\w+ ){0,2}urls|only base64";
    UNREACHABLE = r"download(ing)?\b|fetch|retriev|unreachable|accessible|could not (access|reach)|(cannot|unable to) (access|reach)|expired|timed? ?out|file not found|invalid image url\n";

    EXCESS = r"exceed|too (large|big|long|high|wide|tall|many|much)|larger than|greater than|more than|bigger than|maximum|\bmax\b|limit|at most|up to|(less|smaller|fewer) than|under \d|oversize";
    COUNT = r"too (many|much)|number of (\w+ )?(images|media)|(image|media) count|(^|[^\dx.])\d+ (input )?images?\b|(one|single) image|images? per|(images|media) \(?\d+\)?( |\.|\n)|max images";
    SMALLNESS = r"too (small|tiny|narrow|short)|minimum|at least \d|(must|should) be (larger|greater|bigger) than( or equal to)? (factor:)?[1-9]|below the|image too small";
    DIMENSIONS = r"pixel|\d ?px\b|dimension|resolution|\bwidth|\bheight|\bside\b|\bedge\b|patches|\d ?[x×] ?\d|\d ?mp\b";
    REQUEST = r"\b(request|payload|body|entity)( (body|entity|payload|size|content|is|was|length))* ((too (large|big))|exceed|must|larger|limit|of \d)|(maximum|max|total) (allowed )?(request|payload|body|image) (body )?size of all|(maximum|max) (allowed )?(request|payload|body)|total (\w+ ){0,2}size|content[- ]length";
    FORMAT = r"format|\bmime\b|(media|file|image) type|unsupported image[.:\n]|animat|base64 encoded image|invalid image input|\b(webp|gif)\b";
    DAMAGE = r"(not|n't|cannot|unable to|fail(ed|ure)?( to)?|error( while)?) (be )?(\w+ )?(process|decod|load|read|pars|open|identify|recogni[sz])|corrupt|invalid|malformed|truncat|broken|damaged|unreadable|(not|n't) (\w+ ){0,4}valid|not match|appears to be|empty|bad image|parse error";

    BYTE_COUNT = r"(\d[\d,]*(?:\.\d+)?) ?(bytes?|[kmg]i?b|megabytes?|kilobytes?|b)\b";
    AREA = r"(\d[\d,]*) ?[x×] ?(\d[\d,]*)";
    NUMBER = r"(?:^|[^\w.\[])(\d+(?:,\d{3})*)(?:px)?\b";
    FORMAT_NAME = r"\b(png|jpe?g|webp|gif)\b";
    PLACE = r"\b(?:messages|input|contents)[.\[](\d+)\]?(?:\.(?:content|parts)[.\[](\d+))?";
    // Numbers that state no limit: places in the request and status codes.
    NOISE = r"(messages|input|contents)[.\[]\S*|<\d{3}>|(line|column|code:?|status:?|http) \d+|(^|\n)\d+\n|https?://\S+";
}

pub(super) fn read(status: u16, words: &str) -> Vec<Complaint> {
    let text = &words.replace('_', " ").replace("invalid request", "").replace("invalid argument", "");
    let says = |pattern: &Regex| pattern.is_match(text);
    if says(&BOUND_THINKING) {
        return vec![Complaint::BoundThinking];
    }
    if says(&POLICY) || says(&OTHER_SUBJECT) {
        return Vec::new();
    }

    let about_image = says(&IMAGE);
    let mut complaints = Vec::new();
    let mut add = |holds: bool, complaint| complaints.extend(holds.then_some(complaint));
    if let Some(limit) = limit(status, text, about_image) {
        // Whether a size is of one image or of all is often unclear, and shrinking only images is the gentler cure.
        let also_request = status == 413 && !matches!(limit, Complaint::RequestSize(_));
        add(true, limit);
        add(also_request, Complaint::RequestSize(None));
        return complaints;
    }
    let placed = says(&ROLE) && says(&RESTRICTION) && (about_image || says(&ONLY_TEXT));
    let no_urls = says(&NO_URLS);
    let dead_url = says(&UNREACHABLE) && (about_image || says(&URL));
    let format = about_image && says(&FORMAT) && (says(&RESTRICTION) || says(&DAMAGE));
    let damaged = about_image && says(&DAMAGE);
    // "Unsupported image" is about one image; only a denial of images as such is about the model.
    let denied = about_image && says(&DENIAL) && says(&CAPABILITY) && !no_urls && !dead_url && !format;
    let text_only = denied || says(&ONLY_TEXT);
    add(placed, Complaint::Position);
    add(no_urls, Complaint::NoUrls);
    add(dead_url, Complaint::DeadUrl);
    add(text_only, Complaint::TextOnly);
    add(format, Complaint::Format(formats_taken(text)));
    add((damaged || format) && !text_only && !placed, Complaint::Corrupt);
    if complaints.is_empty() && status == 500 {
        complaints.push(Complaint::ServerError);
    }
    complaints
}

/// A complaint that something is too large, too small or too many.
fn limit(status: u16, text: &str, about_image: bool) -> Option<Complaint> {
    let text = &NOISE.replace_all(text, " ");
    let says = |pattern: &Regex| pattern.is_match(text);
    let numbers = || NUMBER.captures_iter(text).filter_map(|found| integer(&found[1])).filter(|&number| number > 0);
    // A refusal states what it got and what it takes, so of two numbers the limit is the nearer to legal.
    let (least, greatest) = (numbers().min(), numbers().max());
    let about_picture =
        about_image || text.contains("aspect ratio") || (text.contains("height") && text.contains("width"));

    if about_picture && text.contains("aspect ratio") {
        return Some(Complaint::Aspect(least.and_then(|ratio| ratio.try_into().ok())));
    }
    if about_picture && says(&SMALLNESS) && !says(&BYTE_COUNT) {
        let stated = SMALLNESS.find_iter(text).last().and_then(|phrase| NUMBER.captures(&text[phrase.start()..]));
        let stated = stated.and_then(|found| integer(&found[1]));
        return Some(if text.contains("total") || text.contains("area") {
            Complaint::TooSmall { edge: None, area: stated.or(greatest) }
        } else {
            Complaint::TooSmall { edge: stated.and_then(|edge| edge.try_into().ok()), area: None }
        });
    }
    if !says(&EXCESS) && !text.contains("only") && status != 413 {
        return None;
    }
    if about_image && says(&COUNT) && !says(&DIMENSIONS) && !says(&BYTE_COUNT) {
        let one = (text.contains("one image") || text.contains("single image")).then_some(1);
        // "0 document pages + 107 images > 100", but also "at most 0 images", which is a model that sees none.
        let none_at_all = text.contains("at most 0 ");
        return Some(if none_at_all {
            Complaint::TextOnly
        } else {
            Complaint::Count(one.or(least).map(|count| count as usize))
        });
    }
    if !says(&EXCESS) && status != 413 {
        return None;
    }
    if about_picture && says(&DIMENSIONS) && !says(&BYTE_COUNT) {
        return Some(too_many_pixels(text, numbers().filter(|&number| number >= 64).min()));
    }
    let bytes = BYTE_COUNT.captures_iter(text).filter_map(|found| byte_count(&found[1], &found[2])).min();
    if says(&REQUEST) || (status == 413 && !about_image) {
        return Some(Complaint::RequestSize(bytes));
    }
    let about_size = bytes.is_some() || ["size", "large", "big"].iter().any(|word| text.contains(word));
    (about_image && (about_size || status == 413)).then_some(Complaint::Bytes(bytes))
}

fn too_many_pixels(text: &str, least: Option<u64>) -> Complaint {
    const LONGEST_CREDIBLE_EDGE: u64 = 65_535;
    if text.contains("patches") {
        // Patches of 32 px, less a margin for the partial ones at two edges.
        return Complaint::Pixels { edge: None, area: least.map(|patches| patches.saturating_mul(32 * 30)) };
    }
    let sizes = AREA.captures_iter(text).filter_map(|found| {
        Some(Size::new(integer(&found[1])?.try_into().ok()?, integer(&found[2])?.try_into().ok()?))
    });
    match (sizes.min_by_key(|size| size.pixels()), least) {
        // A size alone may be that of the image; a limit that it already meets is set aside later.
        (Some(size), least)
            if least.is_none_or(|least| least > LONGEST_CREDIBLE_EDGE || least >= size.long().into()) =>
        {
            let area = least
                .filter(|&least| least > LONGEST_CREDIBLE_EDGE)
                .map_or(size.pixels(), |least| least.min(size.pixels()));
            Complaint::Pixels { edge: Some(size.long()), area: Some(area) }
        }
        (_, Some(area)) if area > LONGEST_CREDIBLE_EDGE => Complaint::Pixels { edge: None, area: Some(area) },
        (_, edge) => Complaint::Pixels { edge: edge.map(|edge| edge as u32), area: None },
    }
}

/// A list that has PNG and JPEG is one of formats that are taken; any other names those that are not.
fn formats_taken(text: &str) -> Vec<Format> {
    let mut named: Vec<_> = FORMAT_NAME.find_iter(text).filter_map(|name| Format::from_mime(name.as_str())).collect();
    named.sort();
    named.dedup();
    if named.starts_with(&[Format::Png, Format::Jpeg]) { named } else { Vec::new() }
}

pub(super) fn place(words: &str) -> (Option<usize>, Option<usize>) {
    let found = PLACE.captures(words);
    let index = |group| found.as_ref()?.get(group)?.as_str().parse().ok();
    (index(1), index(2))
}

fn integer(digits: &str) -> Option<u64> {
    digits.replace(',', "").parse().ok()
}

/// A megabyte is taken as the smaller of its two meanings.
fn byte_count(number: &str, unit: &str) -> Option<usize> {
    let base: f64 = if unit.contains("ib") { 1024.0 } else { 1000.0 };
    let power = ['k', 'm', 'g'].iter().position(|&prefix| unit.starts_with(prefix)).map_or(0, |index| index as i32 + 1);
    Some((number.replace(',', "").parse::<f64>().ok()? * base.powi(power)) as usize).filter(|&bytes| bytes > 0)
}
