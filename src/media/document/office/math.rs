//! Writes equations as LaTeX. Signs stay the Unicode characters that they are.

use super::{markdown::clean, xml::Element};

/// An equation in Office's own markup, OMML.
pub fn office(equation: Element<'_>) -> String {
    delimited(&omml(equation))
}

pub fn mathml(equation: Element<'_>) -> String {
    delimited(&presentation(equation))
}

fn delimited(latex: &str) -> String {
    if latex.trim().is_empty() { String::new() } else { format!("${}$", clean(latex.trim())) }
}

fn omml(element: Element<'_>) -> String {
    let part = |name| element.at(name).map(omml).unwrap_or_default();
    let each = |parent: Element<'_>, separator: &str| parent.all("e").map(omml).collect::<Vec<_>>().join(separator);
    // RTF gives a property's value as text.
    let property = |name: &str, default: &str| match element.at(&format!("{}Pr/{name}", element.name())) {
        Some(property) => property.attribute("val").map_or_else(|| property.text(), str::to_owned),
        None => default.to_owned(),
    };
    match element.name() {
        "t" => escaped(&element.text()),
        "f" if property("type", "") == "noBar" => format!("{{{} \\atop {}}}", part("num"), part("den")),
        "f" => format!("\\frac{{{}}}{{{}}}", part("num"), part("den")),
        "sSub" | "sSup" | "sSubSup" => scripted(&part("e"), &part("sub"), &part("sup")),
        "sPre" => scripted("", &part("sub"), &part("sup")) + &part("e"),
        "limLow" => scripted(&part("e"), &part("lim"), ""),
        "limUpp" => scripted(&part("e"), "", &part("lim")),
        "nary" => format!("{} {}", scripted(&property("chr", "∫"), &part("sub"), &part("sup")), part("e")),
        "rad" => root(&part("e"), &part("deg")),
        "func" => format!("{} {}", part("fName"), part("e")),
        "acc" => accented(&part("e"), &property("chr", "\u{302}")),
        "bar" if property("pos", "") == "top" => accented(&part("e"), "¯"),
        "bar" => format!("\\underline{{{}}}", part("e")),
        "d" => {
            let [open, close] = [("begChr", "("), ("endChr", ")")].map(|(name, usual)| escaped(&property(name, usual)));
            format!("{open}{}{close}", each(element, &property("sepChr", "|")))
        }
        "m" => matrix(element.all("mr").map(|row| each(row, " & "))),
        "eqArr" => matrix(element.all("e").map(omml)),
        "oMathPara" => element.all("oMath").map(omml).collect::<Vec<_>>().join(" \\\\ "),
        name if name == "del" || name.ends_with("Pr") => String::new(),
        _ => element.children().map(omml).collect(),
    }
}

fn presentation(element: Element<'_>) -> String {
    let parts: Vec<String> = element.children().map(presentation).collect();
    match (element.name(), &parts[..]) {
        ("mi" | "mo", _) if element.text().trim().chars().count() > 1 => {
            format!(" {} ", escaped(element.text().trim()))
        }
        ("mi" | "mn" | "mo" | "ms", _) => escaped(element.text().trim()),
        ("mtext", _) => format!("\\text{{{}}}", escaped(&element.text())),
        ("mspace", _) => " ".to_owned(),
        ("mfrac", [above, below]) => format!("\\frac{{{above}}}{{{below}}}"),
        ("mover", [base, accent]) if element.flag("accent") => accented(base, accent),
        ("msub" | "munder", [base, below]) => scripted(base, below, ""),
        ("msup" | "mover", [base, above]) => scripted(base, "", above),
        ("msubsup" | "munderover", [base, below, above]) => scripted(base, below, above),
        ("mmultiscripts", [base, below, above]) => scripted(base, below, above),
        ("mmultiscripts", [base, below, above, _, before_below, before_above]) => {
            scripted("", before_below, before_above) + &scripted(base, below, above)
        }
        ("mmultiscripts", [base, _, below, above]) => scripted("", below, above) + base,
        ("msqrt", _) => root(&parts.concat(), ""),
        ("mroot", [base, degree]) => root(base, degree),
        ("mfenced", _) => {
            let [open, close] =
                [("open", "("), ("close", ")")].map(|(name, usual)| element.attribute(name).unwrap_or(usual));
            format!("{}{}{}", escaped(open), parts.join(","), escaped(close))
        }
        ("mtable", _) => matrix(parts.into_iter()),
        ("mtr", _) => parts.join(" & "),
        ("annotation" | "annotation-xml" | "mphantom", _) => String::new(),
        _ => parts.concat(),
    }
}

fn scripted(base: &str, below: &str, above: &str) -> String {
    let mut latex = if base.chars().count() == 1 { base.to_owned() } else { format!("{{{base}}}") };
    for (mark, script) in [('_', below), ('^', above)] {
        if !script.is_empty() {
            latex.push_str(&format!("{mark}{{{script}}}"));
        }
    }
    latex
}

fn root(base: &str, degree: &str) -> String {
    if degree.is_empty() { format!("\\sqrt{{{base}}}") } else { format!("\\sqrt[{degree}]{{{base}}}") }
}

fn accented(base: &str, accent: &str) -> String {
    let command = match accent {
        "\u{302}" | "^" => "hat",
        "\u{303}" | "~" => "tilde",
        "\u{304}" | "\u{305}" | "¯" | "‾" => "overline",
        "\u{307}" | "˙" => "dot",
        "\u{308}" | "¨" => "ddot",
        "\u{20d7}" | "→" => "vec",
        _ => return format!("\\overset{{{accent}}}{{{base}}}"),
    };
    format!("\\{command}{{{base}}}")
}

fn matrix(rows: impl Iterator<Item = String>) -> String {
    format!("\\begin{{matrix}}{}\\end{{matrix}}", rows.collect::<Vec<_>>().join(" \\\\ "))
}

fn escaped(text: &str) -> String {
    text.chars().flat_map(|c| "{}%$#_".contains(c).then_some('\\').into_iter().chain([c])).collect()
}
