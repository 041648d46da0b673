//! Excel files until 2003. office_oxide reads their cells.

use std::{collections::HashMap, io::Cursor};

use bytes::Bytes;
use office_oxide::{
    cfb::CfbReader,
    xls::{self, CellValue, XlsDocument, XlsError},
    xlsx::worksheet::SheetHeaderFooter,
};

use super::{Parts, Sheet, styling, with_sign, xls_records::Records};
use crate::{
    domain::document::{LeftOut, PageText},
    media::document::office::{Failure, Findings, markdown, pictures::Placement},
};

pub fn read(file: &Bytes, found: &mut Findings) -> Result<Vec<PageText>, Failure> {
    let document = XlsDocument::from_reader(Cursor::new(file)).map_err(|error| match error {
        XlsError::Encrypted => Failure::Encrypted,
        _ => Failure::Unreadable,
    })?;
    let stream = CfbReader::new(Cursor::new(file)).and_then(|mut it| it.open_stream("Workbook")).unwrap_or_default();
    let records = Records::new(&stream);
    let pictures = document.images().iter().map(|image| (image.index, Bytes::copy_from_slice(&image.data))).collect();
    if document.truncated() {
        found.left_out.insert(LeftOut::UnreadParts);
    }

    let mut parts = Parts::default();
    for source in &document.sheets {
        if source.hidden {
            parts.add_hidden_sheet(&source.name, &mut found.left_out);
        } else {
            parts.add_sheet(&source.name, sheet(source, &records, &pictures, found), &mut found.left_out);
        }
    }
    Ok(parts.finish())
}

fn sheet(source: &xls::Sheet, records: &Records<'_>, pictures: &HashMap<usize, Bytes>, found: &mut Findings) -> Sheet {
    let mut sheet = Sheet::default();
    let details = records.scan_sheet(&source.name, &mut sheet);
    let urls: HashMap<_, _> =
        source.hyperlinks.iter().map(|link| ((link.row_first.into(), link.col_first.into()), &link.target)).collect();
    for (row, (values, styles)) in (0..).zip(source.rows.iter().zip(&source.xf)) {
        for (column, (value, &style)) in (0..).zip(values.iter().zip(styles)) {
            let known = records.styles.get(usize::from(style));
            let text = match (value, known) {
                (CellValue::Empty, _) => continue,
                (&CellValue::Number(number), Some((format, _))) => format.write(number).into(),
                (&CellValue::Number(number), None) => {
                    with_sign(number, source.formats.display(value, style).into_owned(), "").into()
                }
                (other, _) => other.as_text_cow(),
            };
            let runs = details.changes.get(&(row, column)).map(|changes| styling::runs(&text, changes));
            let font = known.map(|&(_, font)| font).unwrap_or_default();
            let text = styling::write(&text, runs.as_ref(), font);
            let url = urls.get(&(row, column)).filter(|url| url.contains(':'));
            sheet.push((row, column), url.map(|url| styling::linked(&text, url)).unwrap_or(text));
        }
    }
    for comment in &source.comments {
        sheet.push_comment((comment.row.into(), comment.col.into()), comment.author.as_deref(), &comment.text);
    }
    let merge =
        |&(top, bottom, left, right): &(u16, u16, u16, u16)| [(top.into(), left.into()), (bottom.into(), right.into())];
    sheet.merges = source.merged_cells.iter().map(merge).collect();

    for (place, index) in details.pictures {
        let file = pictures.get(&index).cloned().unwrap_or_default();
        sheet.floats.push((place, found.pictures.place(file, Placement::default())));
    }
    let charts = details.charts.iter().chain([&source.chart_text]).filter(|texts| !texts.is_empty());
    sheet.remarks.extend(charts.map(|texts| format!("Chart: {}", markdown::clean(&texts.join("; ")))));
    for (label, code) in details.margins {
        sheet.push_margin(label, &SheetHeaderFooter::text(&code, &source.name), found);
    }
    found.left_out.extend(details.has_lines.then_some(LeftOut::Arrows));
    let has_charts = !(details.charts.is_empty() && source.chart_text.is_empty());
    found.left_out.extend(has_charts.then_some(LeftOut::Charts));
    sheet
}
