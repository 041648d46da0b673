//! A request in each dialect beside what becomes of it. `UPDATE_SNAPSHOTS=1` writes the results anew.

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
        // A better encoder may change a new picture's bytes, but not its size.
        for image in images(&body).into_iter().filter(|image| !before.contains(&image.text)) {
            after = after.replace(&image.text, &format!("<new {}x{}>", image.size().0, image.size().1));
        }
        if env::var_os("UPDATE_SNAPSHOTS").is_some() {
            fs::write(&snapshot, &after).unwrap();
        }
        assert_eq!(after, fs::read_to_string(snapshot).unwrap(), "{dialect}");
    }
}
