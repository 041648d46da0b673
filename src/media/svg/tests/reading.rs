//! Tests of sniffing, broken markup and transcripts.

use std::io::Write;

use flate2::write::GzEncoder;
use resvg::usvg::roxmltree;

use super::*;
use crate::media::svg::{is_svg, repair, transcribe};

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn repaired_text(file: impl AsRef<[u8]>) -> String {
    let xml = repair(file.as_ref()).unwrap().xml;
    let document = roxmltree::Document::parse(&xml).unwrap();
    document.descendants().filter(roxmltree::Node::is_text).filter_map(|node| node.text()).collect()
}

#[test]
fn every_wrapping_and_encoding_is_sniffed_and_read() {
    let plain = svg("<text>café</text>");
    let latin1 = |text: String| text.chars().map(|c| c as u8).collect::<Vec<_>>();
    let files = [
        gzip(plain.as_bytes()),
        format!("\u{feff}{plain}").into(),
        format!("\u{feff}{plain}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        format!("\u{feff}{plain}").encode_utf16().flat_map(u16::to_be_bytes).collect(),
        latin1(format!(r#"<?xml version="1.0" encoding="ISO-8859-1"?>{plain}"#)),
        latin1(format!(r#"<?xml version="1.0" encoding="UTF-8"?>{plain}"#)),
        format!(r#"<?xml version="1.0" encoding="UTF-16"?>{plain}"#).into(),
        format!("\n<?xml version='1.0'?><!-- {} <html> -->{plain}\0\0", "licence ".repeat(999)).into(),
        format!("```svg\n{plain}\n```").into(),
        r#"<!DOCTYPE svg [<!ENTITY e "&#233;"><!ENTITY w "caf&e;">]><svg><text>&w;</text></svg>"#.into(),
        r#"<ns0:svg xmlns:ns0="http://www.w3.org/2000/svg"><ns0:text>café</ns0:text></ns0:svg>"#.into(),
    ];
    for (index, file) in files.iter().enumerate() {
        assert!(is_svg(file), "file {index}");
        assert_eq!(repaired_text(file), "café", "file {index}");
    }
}

#[test]
fn a_multibyte_encoding_is_recognised() {
    let file = b"<?xml version='1.0' encoding='Shift_JIS'?><svg><text>\x93\xfa\x96\x7b</text></svg>";
    assert_eq!(repaired_text(file), "日本");
}

#[test]
fn a_file_that_only_contains_svg_is_not_svg() {
    let drawing = svg("");
    for file in [
        String::new(),
        format!("<html><body>{drawing}</body></html>"),
        format!("<!doctype html>{drawing}"),
        format!("<!-- {drawing} -->"),
        format!("{}{drawing}", "Some prose. ".repeat(50)),
        format!("PNG\0\0{drawing}"),
        "<svgfont/>".to_owned(),
    ] {
        assert!(!is_svg(file.as_bytes()), "{file}");
    }
}

#[test]
fn stray_characters_and_html_entities_are_text() {
    let file = svg("<text>R & D &copy;&nbsp;1 < 2 &amp;lt; &bogus; &#x41;\u{1}<![CDATA[<&amp;>]]></text>");
    assert_eq!(repaired_text(file), "R & D ©\u{a0}1 < 2 &lt; &bogus; A<&amp;>");
}

#[test]
fn markup_that_went_through_html_is_drawn() {
    let file = r##"<SVG viewbox="0 0 4 4" data-flag><script>if (a<b) {}</script><defs><rect id=a width=4 height=4 height=1 fill=green /></defs><g><use xlink:href="#a"/></SVG>"##;
    assert_eq!(centre(file), GREEN);
}

#[test]
fn an_external_entity_is_not_read() {
    let file = format!(r#"<!DOCTYPE svg [<!ENTITY x SYSTEM "{}">]><svg><text>&x;</text></svg>"#, file!());
    assert_eq!(repaired_text(file), "&x;");
}

#[test]
fn a_file_cut_short_is_damaged_but_still_gives_its_words() {
    let file =
        b"<svg><style>a{}</style><text>Net <tspan>pro</tspan>fit<tspan x='0'>2031</tspan></text><text>R&amp;D<pa";
    assert_eq!(repair(file).unwrap_err(), FileProblem::Damaged);
    assert_eq!(transcribe(file).unwrap(), "Net profit 2031\nR&D");
}

#[test]
fn a_transcript_has_each_label_once_and_whole() {
    assert_eq!(
        transcribe(BOXES_AND_EDGE.as_bytes()).unwrap(),
        "Weigh each parcel and print its customs form\nunder 30 kg\nDock 4 Mon to Fri, 9 m2"
    );
}

#[test]
fn without_words_the_transcript_is_the_start_of_the_source() {
    let file = svg(&"<é/>".repeat(100_000));
    let transcript = transcribe(file.as_bytes()).unwrap();
    assert!(file.starts_with(transcript.strip_suffix('…').unwrap()) && transcript.len() < 4096);
    assert_eq!(transcribe(b" \n"), None);
}

#[test]
fn bombs_are_refused_before_they_grow() {
    let laughs: String = (0..12).map(|n| format!("<!ENTITY e{} '{}'>", n + 1, format!("&e{n};").repeat(10))).collect();
    for file in [
        svg(&"<g>".repeat(200_000)).into_bytes(),
        format!("<!DOCTYPE svg [<!ENTITY e0 'ha'>{laughs}]>{}", svg("<text>&e12;</text>")).into_bytes(),
        [gzip(b"<svg>"), gzip(&vec![b' '; 1 << 20]).repeat(5000)].concat(),
    ] {
        assert_eq!(repair(&file).unwrap_err(), FileProblem::TooCostly);
    }
}

#[test]
fn whatever_is_repaired_is_well_formed() {
    const FRAGMENTS: [&str; 24] = [
        "<",
        ">",
        "&",
        "\"",
        "'",
        "(",
        ")",
        ";",
        ":",
        "é",
        "\0",
        "\\",
        "&#0;",
        "&#xffff;",
        "<br>",
        "</div>",
        "<![CDATA[",
        "var(--a)",
        "--a:var(--a);",
        "font:é",
        "1e39",
        "-",
        "{",
        "日",
    ];
    let sheet = "<style>:root{--a:oklch(.6 .2 14)}@media screen{g>a.b[c='d'],div b{font:bold 9px/2 'x';margin:1em 2%;\
                 color:color-mix(in srgb,var(--a) 9%,#123);fill:url(#a) hsl(from red h calc(s*2) 3%/.5)}}\
                 @keyframes k{0%,9%{opacity:0}to{transform:translateX(-5%)}}g{animation:k 1s steps(3) 2 both}</style>\
                 <text text-anchor='end'>🇨🇳<set attributeName='x' to='4' begin='1s;a.end' id='a' dur='2s'/></text>\
                 <foreignObject width='90' height='90'><table border='1'><tr><td rowspan='2' colspan='2'>a<svg/></td>\
                 </tr><tr><td>b</td></tr></table></foreignObject><rect";
    let original: Vec<char> = BOXES_AND_EDGE.replacen("<rect", sheet, 1).chars().collect();
    let mut repaired = 0;
    for seed in 0..1000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut file = original.clone();
        for _ in 0..random.usize(1..12) {
            let at = random.usize(..file.len() - 4);
            file.splice(at..at + random.usize(..4), FRAGMENTS[random.usize(..FRAGMENTS.len())].chars());
        }
        let file = String::from_iter(file);
        assert!(transcribe(file.as_bytes()).is_some(), "seed {seed}");
        if let Ok(result) = repair(file.as_bytes()) {
            assert_eq!(roxmltree::Document::parse(&result.xml).err(), None, "seed {seed}");
            repaired += 1;
        }
    }
    assert!(repaired > 500, "{repaired}");
}
