//! What the programs that parse strangers' files may cost, and what they may see.

use serde_json::json;

use crate::support::{images::*, wire::*, *};

/// A PDF without a cross-reference table, which readers rebuild. Each page has one of the content streams.
#[cfg(feature = "pdf")]
fn pdf(contents: &[Vec<u8>]) -> Vec<u8> {
    use std::io::Write;

    use flate2::{Compression, write::ZlibEncoder};

    let kids: String = (0..contents.len()).map(|index| format!("{} 0 R ", 3 + 2 * index)).collect();
    let mut file = Vec::new();
    writeln!(file, "%PDF-1.7\n1 0 obj << /Type /Catalog /Pages 2 0 R >> endobj").unwrap();
    let resources = "/Resources << /Font << /F << /Subtype /Type1 /BaseFont /Helvetica >> >> >>";
    writeln!(file, "2 0 obj << /Type /Pages /Kids [{kids}] /MediaBox [0 0 600 800] {resources} >> endobj").unwrap();
    for (content, page) in contents.iter().zip((3..).step_by(2)) {
        let mut encoder = ZlibEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(content).unwrap();
        let packed = encoder.finish().unwrap();
        writeln!(file, "{page} 0 obj << /Type /Page /Parent 2 0 R /Contents {} 0 R >> endobj", page + 1).unwrap();
        writeln!(file, "{} 0 obj << /Filter /FlateDecode /Length {} >> stream", page + 1, packed.len()).unwrap();
        file.extend(packed);
        writeln!(file, "\nendstream endobj").unwrap();
    }
    writeln!(file, "trailer << /Root 1 0 R >>\nstartxref\n0\n%%EOF").unwrap();
    file
}

#[cfg(feature = "pdf")]
#[tokio::test]
async fn a_costly_page_costs_one_worker_once_and_loses_no_other_page() {
    const MEMORY_BYTES: usize = 16 << 20;
    let page = |words: &str| format!("BT /F 12 Tf 50 700 Td ({words}) Tj ET").into_bytes();
    let file = pdf(&[page("FIRST 11"), vec![b' '; 2 * MEMORY_BYTES], page("THIRD 33")]);
    let data = String::from_utf8(pixgate::domain::attachment::encode(&file).into()).unwrap();
    let part = json!({"type": "file", "file": {"filename": "a.pdf", "file_data": format!("data:application/pdf;base64,{data}")}});
    let body = json!({"model": "sighted", "messages": [{"role": "user", "content": [part]}]});
    let request = ("/local/v1/chat/completions".to_owned(), body);

    let provider = Provider::start().await;
    let upstreams = json!({"local": {"url": provider.url, "profile": "llama.cpp"}});
    let config = json!({"upstreams": upstreams, "limits": {"image_memory_bytes": MEMORY_BYTES}});
    let pixgate = Pixgate::start(&provider, config).await;
    for _ in 0..2 {
        let prose = pixgate.forward(&provider, &request).await.prose();
        assert!(prose.contains("FIRST 11") && prose.contains("THIRD 33"), "{prose}");
        assert!(pixgate.get("/_pixgate/metrics").await.text().contains("worker_kills_total 1\n"));
    }
}

/// Landlock can only be entered with this flag, which the kernel shows whether or not it has Landlock.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn every_thread_of_a_worker_is_in_the_sandbox() {
    use std::fs;

    let provider = Provider::start().await;
    let pixgate = Pixgate::start(&provider, json!({})).await;
    pixgate.forward(&provider, &ask(Chat, "sighted", [png(1)])).await;

    let parent = format!("PPid:\t{}\n", pixgate.process.id().unwrap());
    let folders = |path| fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path());
    let status = |folder: &std::path::Path| fs::read_to_string(folder.join("status")).unwrap_or_default();
    let worker = folders("/proc".into()).find(|process| status(process).contains(&parent)).unwrap();
    let confined: Vec<_> =
        folders(worker.join("task")).map(|thread| status(&thread).contains("NoNewPrivs:\t1")).collect();
    assert!(confined.len() >= 2 && !confined.contains(&false), "{confined:?}");
}

#[cfg(unix)]
#[tokio::test]
async fn tesseract_gets_no_keys() {
    let provider = Provider::start().await;
    let home = Home::new(json!({"upstream": provider.url}))
        .with_program(
            "tesseract",
            r#"printf '5\t1\t1\t1\t1\t1\t0\t0\t9\t9\t99\t%s' "key=$OPENAI_API_KEY; models=$TESSDATA_PREFIX""#,
        )
        .with_variable("OPENAI_API_KEY", KEY)
        .with_variable("TESSDATA_PREFIX", "/models");
    let prose = home.serve().await.forward(&provider, &ask(Chat, "blind", [png(1)])).await.prose();
    assert!(prose.contains("key=; models=/models"), "{prose}");
}
