//! Compares a rewritten request in each dialect with its snapshot. `UPDATE_SNAPSHOTS=1` rewrites the snapshots.

use std::{env, fs, path::Path};

use serde_json::json;

use crate::support::{wire::*, *};

#[tokio::test]
async fn each_dialects_fixture_is_rewritten_as_recorded() {
    let (home, folder) = (Home::new(json!({})), Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/requests"));
    for dialect in Dialect::ALL {
        let (source, snapshot) =
            (folder.join(format!("{dialect}.json")), folder.join(format!("{dialect}.rewritten.json")));
        let (before, mut after) =
            (fs::read_to_string(&source).unwrap(), home.stdout(&["rewrite", source.to_str().unwrap()]).await);
        let body = serde_json::from_str(&after).unwrap();
        assert_eq!(strict_refusal(&body), None);
        // A better encoder may change a new image's bytes, but not its size.
        for image in images(&body).into_iter().filter(|image| !before.contains(&image.text)) {
            after = after.replace(&image.text, &format!("<new {}x{}>", image.size().0, image.size().1));
        }
        if env::var_os("UPDATE_SNAPSHOTS").is_some() {
            fs::write(&snapshot, &after).unwrap();
        }
        assert_eq!(after, fs::read_to_string(snapshot).unwrap(), "{dialect}");
    }
}

/// Release 0.1.0 wrote this store, and only the lesson's expiry was edited, to a later date. Never regenerate it.
#[tokio::test]
async fn a_store_of_format_v1_gives_the_same_requests_as_when_it_was_written() {
    // These were the defaults of that release.
    let home = Home::new(json!({"vision": {"max_edge_pixels": 1568, "tile_dense": false}}));
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/store-v1");
    for namespace in fs::read_dir(folder.join("store/v1")).unwrap().map(Result::unwrap) {
        let copy = home.path().join("store/v1").join(namespace.file_name());
        fs::create_dir_all(&copy).unwrap();
        for entry in fs::read_dir(namespace.path()).unwrap().map(Result::unwrap) {
            // `fs::copy` may keep the modification time, which would make the entry look expired.
            fs::write(copy.join(entry.file_name()), fs::read(entry.path()).unwrap()).unwrap();
        }
    }
    // Both requests need the stored attachment, and the second also a lesson and a description.
    for model in ["unknown", "learned"] {
        let request = folder.join(format!("{model}.json"));
        let command = ["rewrite", "--upstream", "http://127.0.0.1:18123/v1", request.to_str().unwrap()];
        let recorded = fs::read_to_string(folder.join(format!("{model}.rewritten.json"))).unwrap();
        assert_eq!(home.stdout(&command).await, recorded);
    }
}
