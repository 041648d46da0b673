//! What release 0.2.0 stored opens whole. That release wrote the fixture's store, and sent `sent.json` for `request.json`.

use std::{fs, path::Path};

use serde_json::{Value, json};

use crate::support::{wire::turns, *};

#[tokio::test]
async fn descriptions_ocr_text_skips_attachments_and_statistics_are_still_there() {
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/store-0.2.0");
    let read = |name| serde_json::from_slice::<Value>(&fs::read(fixture.join(name)).unwrap()).unwrap();
    let (provider, describer) = (Provider::start().await, Provider::start().await);
    describer.reply(|_| Reply::error(401, "Incorrect API key"));
    let mut auxiliary = describer.as_auxiliary();
    auxiliary["vision"]["max_images"] = json!(2);
    let home = Home::new(json!({"upstream": provider.url, "auxiliary": auxiliary}));
    for namespace in fs::read_dir(fixture.join("store/v1")).unwrap().map(Result::unwrap) {
        let copy = home.path().join("store/v1").join(namespace.file_name());
        fs::create_dir_all(&copy).unwrap();
        for entry in fs::read_dir(namespace.path()).unwrap().map(Result::unwrap) {
            fs::write(copy.join(entry.file_name()), fs::read(entry.path()).unwrap()).unwrap();
        }
    }
    let stats: Value = serde_json::from_str(&home.stdout(&["stats", "--json"]).await).unwrap();
    assert_eq!([&stats["total"]["requests"], &stats["total"]["attachments_changed"]], [2, 5]);
    assert_eq!([&stats["total"]["attachments_lost"], &stats["total"]["descriptions"]], [0, 0]);

    let pixgate = home.serve().await;
    let sent = pixgate.forward(&provider, &("/v1/chat/completions".to_owned(), read("request.json"))).await;
    assert_eq!(turns(&sent.json())[1..], turns(&read("sent.json"))[1..]);
    assert!(sent.prose().contains("The north berth costs 1450."));
    assert_eq!(describer.seen().len(), 1, "only the image with OCR text is still to be described");
}
