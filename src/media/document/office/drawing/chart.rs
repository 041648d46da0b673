//! Writes a chart's titles, and the data that the file has saved with it as a table.

use std::collections::BTreeMap;

use crate::media::document::office::{
    markdown::{Blocks, clean, one_line},
    sheets::NumberFormat,
    table::Table,
    xml::Element,
};

/// The values of a series by the index of their points.
type Points = BTreeMap<u32, String>;

pub fn read(root: Element<'_>) -> String {
    let is_1904 = root.at("date1904").is_some_and(Element::is_on);
    let plots = || root.under("chart/plotArea");
    let kinds = plots().filter_map(|plot| plot.name().strip_suffix("Chart"));
    let kinds: Vec<_> = kinds.chain(root.descendants("series").filter_map(|it| it.attribute("layoutId"))).collect();
    let axes = plots().filter_map(|axis| axis.at("title")).map(title);
    let mut blocks = Blocks::default();
    blocks.push(&heading(&kinds, &root.at("chart/title").map(title).unwrap_or_default(), axes));

    let data = |series: Element<'_>, names: &[&str]| {
        names.iter().find_map(|name| series.at(name)).map(|source| points(source, is_1904)).unwrap_or_default()
    };
    let mut all_series = Vec::new();
    for series in plots().flat_map(|plot| plot.all("ser")) {
        let name = series.at("tx").map(title).unwrap_or_default();
        let (categories, values) = (data(series, &["cat", "xVal"]), data(series, &["val", "yVal"]));
        if values.is_empty() {
            // Libraries such as openpyxl save only where the values are.
            let cells: Vec<_> = series.descendants("f").map(Element::text).collect();
            blocks.push(&clean(&one_line(&format!("Series {name} from the cells {}", cells.join(", ")))));
            continue;
        }
        let sizes =
            series.at("bubbleSize").map(|sizes| (categories.clone(), format!("{name} (size)"), points(sizes, is_1904)));
        all_series.push((categories, name, values));
        all_series.extend(sizes);
    }
    // The kinds of chart that came with Office 2016 keep their data apart from the series.
    for (source, series) in root.under("chartData").filter(|it| it.name() == "data").zip(root.descendants("series")) {
        let name = series.at("tx").map(title).unwrap_or_default();
        all_series.push((data(source, &["strDim"]), name, data(source, &["numDim"])));
    }
    for alike in all_series.chunk_by(|one, other| one.0 == other.0) {
        blocks.push(&table(alike));
    }
    blocks.finish()
}

pub fn heading(kinds: &[&str], title: &str, axes: impl Iterator<Item = String>) -> String {
    let mut heading = format!("Chart ({})", kinds.join(", "));
    if !title.is_empty() {
        heading = format!("{heading}: {title}");
    }
    let axes: Vec<_> = axes.filter(|axis| !axis.is_empty()).collect();
    if !axes.is_empty() {
        heading = format!("{heading}\nAxes: {}", axes.join("; "));
    }
    clean(&heading).into_owned()
}

/// A title is typed in, or taken from a cell.
fn title(element: Element<'_>) -> String {
    let typed = element.find("rich").map(|body| super::text::body(body, None, false));
    let taken = || element.descendants("v").map(Element::text).collect::<Vec<_>>().join(" ");
    one_line(&typed.unwrap_or_else(|| clean(&taken()).into_owned()).replace("**", ""))
}

/// The labels of a point on several levels are joined, the outermost first.
fn points(source: Element<'_>, is_1904: bool) -> Points {
    let code = source.find("formatCode").map(Element::text);
    let code = code.or_else(|| source.at("lvl")?.attribute("formatCode").map(str::to_owned));
    let format = code.map(|code| NumberFormat::new(&code, is_1904));
    let mut points = Points::new();
    for point in source.descendants("pt") {
        let text = clean(point.text().trim()).into_owned();
        let text = format.as_ref().zip(text.parse().ok()).map_or(text, |(format, number)| format.write(number));
        let label = points.entry(point.number("idx").unwrap_or(0)).or_default();
        *label = if label.is_empty() { text } else { format!("{text} / {label}") };
    }
    points
}

/// Each of the series has the same categories.
fn table(series: &[(Points, String, Points)]) -> String {
    let categories = &series[0].0;
    let mut indices: Vec<u32> = categories.keys().chain(series.iter().flat_map(|it| it.2.keys())).copied().collect();
    indices.sort_unstable();
    indices.dedup();
    let mut table = Table::default();
    table.start_row();
    table.push("", 1, 1);
    for (_, name, _) in series {
        table.push(if name.is_empty() { "Value" } else { name }, 1, 1);
    }
    for index in indices {
        table.start_row();
        table.push(&categories.get(&index).cloned().unwrap_or_else(|| format!("#{}", u64::from(index) + 1)), 1, 1);
        series.iter().for_each(|(.., values)| table.push(values.get(&index).map_or("", String::as_str), 1, 1));
    }
    table.finish()
}
