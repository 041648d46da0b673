use std::{fs, path::Path, time::SystemTime};

use super::{files::Files, *};

const RETENTION: Retention = Retention {
    quotas: Quotas { memory_bytes: 10_000, picture_bytes: 10_000, description_bytes: 10_000 },
    keep_originals: Duration::from_secs(3600),
};

fn open(folder: &Path) -> Store {
    Store::new(&Location::Folder(folder.to_owned()), RETENTION).unwrap()
}

fn key(namespace: Namespace, number: u8) -> Key {
    namespace.key(Digest::of(&[number]))
}

fn path(folder: &Path, key: Key) -> PathBuf {
    folder.join(FORMAT).join(key.namespace.name()).join(key.digest.to_string())
}

fn age(folder: &Path, key: Key, seconds: u64) {
    let file = fs::File::options().write(true).open(path(folder, key)).unwrap();
    file.set_modified(SystemTime::now() - Duration::from_secs(seconds)).unwrap();
}

#[tokio::test]
async fn the_first_write_wins_across_processes_until_it_is_damaged() {
    let (folder, key) = (tempfile::tempdir().unwrap(), key(Namespace::Descriptions, 0));
    assert_eq!(open(folder.path()).add(key, "first".into()).await, "first");
    assert_eq!(open(folder.path()).add(key, "second".into()).await, "first");

    let mut file = fs::read(path(folder.path(), key)).unwrap();
    *file.last_mut().unwrap() ^= 1;
    fs::write(path(folder.path(), key), file).unwrap();
    assert_eq!(open(folder.path()).get(key).await, None);
    open(folder.path()).add(key, "third".into()).await;
    assert_eq!(open(folder.path()).get(key).await.unwrap(), "third");
}

#[tokio::test]
async fn processes_that_upgrade_one_entry_at_once_agree_on_its_final_text() {
    use crate::domain::text_entry::{ModelText, StoredText, TextEntry};

    let (folder, key) = (tempfile::tempdir().unwrap(), key(Namespace::Descriptions, 0));
    let bystander = open(folder.path());
    bystander.upgrade_text_entry(key, &StoredText::Postponed.into()).await;
    let upgrade = async |number: u8| {
        let text = StoredText::Final(ModelText { text: number.to_string(), gaps: None });
        open(folder.path()).upgrade_text_entry(key, &text.into()).await
    };
    let entries: Vec<TextEntry> = futures_util::future::join_all((0..16).map(upgrade)).await;
    assert!(entries[0].is_final());
    assert_eq!(entries, vec![bystander.text_entry(key).await.unwrap(); 16]);
}

#[tokio::test]
async fn callers_share_one_computation_and_a_failure_is_not_kept() {
    let (store, key) = (Store::new(&Location::Memory, RETENTION).unwrap(), key(Namespace::Renditions, 0));
    assert_eq!(store.get_or_compute(key, || async { None }).await, None);
    let compute = |value: &'static str| store.get_or_compute(key, move || async move { Some(value.into()) });
    assert_eq!(tokio::join!(biased; compute("a"), compute("b")), (Some("a".into()), Some("a".into())));
}

#[tokio::test]
async fn a_store_that_cannot_be_written_remembers_in_memory() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let (store, key) = (open(&file.path().join("store")), key(Namespace::Descriptions, 0));
    store.add(key, "first".into()).await;
    assert_eq!(store.add(key, "second".into()).await, "first");
    assert_eq!(store.counters().errors.load(Relaxed), 2);
}

#[test]
fn a_sweep_evicts_by_last_use_within_each_quota_group() {
    let folder = tempfile::tempdir().unwrap();
    let files = Files::new(folder.path(), RETENTION);
    let renditions = [0, 1, 2, 3].map(|number| key(Namespace::Renditions, number));
    let others =
        [Namespace::Descriptions, Namespace::Attachments, Namespace::Originals].map(|namespace| key(namespace, 0));
    for (key, seconds) in renditions.into_iter().chain(others).zip([40, 30, 20, 10, 9000, 9000, 9000]) {
        files.add(key, vec![0; 4000].into()).unwrap();
        age(folder.path(), key, seconds);
    }
    files.get(renditions[0]).unwrap();
    assert!(files.take_sweep_due() && !files.take_sweep_due());
    files.sweep().unwrap();
    assert_eq!(renditions.map(|key| path(folder.path(), key).exists()), [true, false, false, true]);
    assert_eq!(others.map(|key| path(folder.path(), key).exists()), [true, true, false]);
}

#[test]
fn a_redis_password_is_not_shown() {
    assert_eq!(Location::Redis("rediss://user:p@ss@cache:6380/1?pass=x".into()).to_string(), "rediss://cache:6380/1");
}

#[test]
fn a_damaged_file_is_replaced_when_its_value_is_used_again() {
    let (folder, key) = (tempfile::tempdir().unwrap(), key(Namespace::Originals, 0));
    let files = Files::new(folder.path(), RETENTION);
    files.add(key, "whole".into()).unwrap();
    fs::write(path(folder.path(), key), "").unwrap();
    files.touch_or_add(key, "whole".into()).unwrap();
    assert_eq!(files.get(key).unwrap().unwrap(), "whole");
}
