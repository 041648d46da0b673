//! Small documents and sound for the tests. They use [`Image`] as a media type with base64.

use std::fmt::Write;

use super::wire::Image;

pub const PDF: &str = "application/pdf";

/// In the pages of [`pdf`], this stands for a page that is one image and has no text.
pub const SCAN: &str = "a scan";

/// A PDF with one line of text on each page. The pages are cheap to draw, and just too short to be tiled.
pub fn pdf(pages: &[&str]) -> Image {
    write_pdf(pages, "")
}

/// No password matches the made-up keys of this file.
pub fn pdf_with_password() -> Image {
    let key = "41".repeat(32);
    let encryption = format!("/Encrypt << /Filter /Standard /V 1 /R 2 /P -4 /O <{key}> /U <{key}> >> /ID [<01> <01>]");
    write_pdf(&["SECRET"], &encryption)
}

/// A Word file with a table, then a picture, and then the words "The end".
#[cfg(feature = "office")]
pub fn docx() -> Image {
    Image::of("application/octet-stream", include_bytes!("../../../fixtures/documents/report.docx"))
}

pub fn wav() -> Image {
    Image::of(
        "audio/wav",
        b"RIFF\x28\0\0\0WAVEfmt \x10\0\0\0\x01\0\x01\0\x40\x1f\0\0\x40\x1f\0\0\x01\0\x08\0data\x04\0\0\0abcd",
    )
}

fn write_pdf(pages: &[&str], trailer_entries: &str) -> Image {
    let stream =
        |entries: &str, data: &str| format!("<< {entries} /Length {} >>\nstream\n{data}\nendstream", data.len());
    let kids: Vec<_> = (0..pages.len()).map(|index| format!("{} 0 R", 5 + 2 * index)).collect();
    let pixels: String = (0..200 * 100).map(|index| if index / 4 % 3 == 0 { '!' } else { '~' }).collect();
    let mut objects = vec![
        "<< /Type /Catalog /Pages 2 0 R >>".to_owned(),
        format!("<< /Type /Pages /Kids [{}] /Count {} >>", kids.join(" "), pages.len()),
        "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica >>".to_owned(),
        stream(
            "/Type /XObject /Subtype /Image /Width 200 /Height 100 /ColorSpace /DeviceGray /BitsPerComponent 8",
            &pixels,
        ),
    ];
    for &text in pages {
        let resources = "<< /Font << /F1 3 0 R >> /XObject << /Scan 4 0 R >> >>";
        let contents = objects.len() + 2;
        objects.push(format!(
            "<< /Type /Page /Parent 2 0 R /MediaBox [0 0 600 250] /Contents {contents} 0 R /Resources {resources} >>"
        ));
        objects.push(match text {
            SCAN => stream("", "600 0 0 250 0 0 cm /Scan Do"),
            text => stream("", &format!("BT /F1 12 Tf 20 70 Td ({text}) Tj ET")),
        });
    }

    let size = objects.len() + 1;
    let mut file = "%PDF-1.4\n".to_owned();
    let mut table = format!("xref\n0 {size}\n0000000000 65535 f \n");
    for (object, number) in objects.iter().zip(1..) {
        writeln!(table, "{:010} 00000 n ", file.len()).unwrap();
        writeln!(file, "{number} 0 obj\n{object}\nendobj").unwrap();
    }
    let trailer =
        format!("trailer\n<< /Size {size} /Root 1 0 R {trailer_entries} >>\nstartxref\n{}\n%%EOF\n", file.len());
    Image::of(PDF, format!("{file}{table}{trailer}").as_bytes())
}
