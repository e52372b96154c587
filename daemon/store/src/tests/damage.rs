//! Damage to each thing that the local tier stores.

use super::support::*;
use crate::{
    disk::{Disk, SystemDisk},
    seal::seal,
    *,
};
use proptest::{
    collection::vec,
    prelude::*,
    sample::Index,
    strategy::ValueTree,
    test_runner::{Config, RngSeed, TestRunner},
};
use std::fs;

/// `whole` with each byte flipped, and cut at each length.
fn damaged_copies(whole: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    (0..whole.len())
        .flat_map(|at| [[&whole[..at], &[!whole[at]], &whole[at + 1..]].concat(), whole[..at].to_vec()])
}

/// Seeded copies of `whole` with some bytes replaced, and some put in.
pub fn mutants(whole: &[u8], count: usize) -> impl Iterator<Item = Vec<u8>> {
    let mut runner = TestRunner::new(Config { rng_seed: RngSeed::Fixed(1), ..Config::default() });
    (0..count).map(move |_| {
        let mut bytes = whole.to_vec();
        for (place, byte, replaces) in
            vec(any::<(Index, u8, bool)>(), 1..4).new_tree(&mut runner).unwrap().current()
        {
            let at = place.index(bytes.len());
            bytes.splice(at..at + usize::from(replaces), [byte]);
        }
        bytes
    })
}

#[tokio::test]
async fn any_damage_to_a_blob_or_a_record_is_a_miss_that_heals() {
    for (folder, size) in [("blobs", 20_000), ("blobs", (1 << 20) + 1), ("entries", 4)] {
        let machine = Machine::new();
        let (store, id, bytes) = (machine.open(LARGE), id(FIRST, 1), vec![7; size]);
        put(&store, &id, &bytes).await;
        let path = machine.files(folder).remove(0);
        for damaged in damaged_copies(&fs::read(&path).unwrap()) {
            fs::write(&path, damaged).unwrap();
            assert!(store.get(&id, Reach::Local).await.is_none());
            assert!(put(&store, &id, &bytes).await && store.get(&id, Reach::Local).await.is_some());
        }
        fs::remove_file(&path).unwrap();
        assert!(store.get(&id, Reach::Local).await.is_none());
        assert_eq!(store.local.stats().disk_bytes, 0);
    }
}

#[tokio::test]
async fn damage_to_any_part_of_a_blob_that_several_threads_check_is_a_miss() {
    let machine = Machine::new();
    let (store, id, bytes) = (machine.open(LARGE), id(SAME, 1), noise(1, 7 << 20));
    put(&store, &id, &bytes).await;
    let path = machine.files("blobs").remove(0);
    let whole = fs::read(&path).unwrap();
    let flipped = |at: usize| [&whole[..at], &[!whole[at]], &whole[at + 1..]].concat();
    let resized = [whole[..whole.len() - 1].to_vec(), [&whole[..], &[0]].concat()];
    for damaged in [0, 3 << 20, 4 << 20, whole.len() - 1].map(flipped).into_iter().chain(resized) {
        assert!(put(&store, &id, &bytes).await && store.get(&id, Reach::Local).await.is_some());
        fs::write(&path, damaged).unwrap();
        assert!(store.get(&id, Reach::Local).await.is_none());
    }
}

#[tokio::test]
async fn a_record_under_another_name_is_a_miss() {
    let machine = Machine::new();
    let store = machine.open(LARGE);
    put(&store, &id(SAME, 1), b"one").await;
    put(&store, &id(SAME, 2), b"two").await;
    let mut paths = machine.files("entries");
    paths.sort();
    fs::copy(&paths[0], &paths[1]).unwrap();
    assert_eq!((content(&store, &id(SAME, 2)).await, store.local.faults()), (None, 1));
}

/// As a bug or another release could leave it.
#[tokio::test]
async fn no_record_with_a_sound_seal_gives_other_bytes_than_it_names() {
    let machine = Machine::new();
    let (store, id) = (machine.open(LARGE), id(SAME, 1));
    put(&store, &id, b"the code of a kernel").await;
    let path = machine.files("entries").remove(0);
    for record in mutants(&fs::read(&path).unwrap()[16..], 1000) {
        put(&store, &id, b"the code of a kernel").await;
        fs::write(&path, seal(id.to_string(), &record)).unwrap();
        assert!(
            content(&store, &id)
                .await
                .is_none_or(|bytes| bytes.is_empty() || bytes == b"the code of a kernel")
        );
    }
}

#[tokio::test]
async fn no_row_of_the_index_costs_an_entry_or_keeps_the_store_from_storing() {
    let (filled, kept) = (Machine::new(), id(SAME, 1));
    let store = filled.open(LARGE);
    put(&store, &kept, b"code").await;
    store.local.close().await;
    let row = SystemDisk
        .open_table(&filled.path("usage"))
        .unwrap()
        .get(kept.to_string().as_bytes())
        .unwrap()
        .unwrap();
    let huge =
        b"\x08\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01\x10\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01".to_vec();
    for content_of_row in mutants(&row[16..], 20).chain([huge]) {
        let machine = filled.copy();
        let table = SystemDisk.open_table(&machine.path("usage")).unwrap();
        table.insert(kept.to_string().as_bytes(), &seal(kept.to_string(), &content_of_row)).unwrap();
        table.flush().unwrap();
        drop(table);
        let store = machine.open(u64::MAX / 2);
        assert!(put(&store, &id(SAME, 2), b"more").await);
        assert_eq!(content(&store, &kept).await, Some(b"code".into()));
    }
}

#[tokio::test]
async fn damage_anywhere_in_the_index_loses_no_entry() {
    let filled = Machine::new();
    // Twice, so that sled has a snapshot as well as a log.
    for _ in 0..2 {
        let store = filled.open(LARGE);
        for number in 0..40 {
            put(&store, &id(SAME, number), &noise(number, 20_000)).await;
        }
        store.local.close().await;
    }
    drop(SystemDisk.open_table(&filled.path("usage")).unwrap());
    for round in 0..24 {
        let machine = filled.copy();
        let mut paths = machine.files("usage");
        paths.sort();
        let path = &paths[round % paths.len()];
        let mut file = fs::read(path).unwrap();
        let used: Vec<usize> = (0..file.len()).filter(|at| file[*at] != 0).collect();
        file[used[used.len() * round / 24]] ^= 0xff;
        fs::write(path, file).unwrap();

        let store = machine.open(LARGE);
        store.local.maintain().await;
        for number in 0..40 {
            assert!(content(&store, &id(SAME, number)).await == Some(noise(number, 20_000)), "round {round}");
        }
        assert_eq!((order(&store).await.len(), store.local.outage()), (40, None), "round {round}");
    }
}

#[tokio::test]
async fn the_sweep_removes_only_blobs_without_an_entry() {
    let machine = Machine::new();
    let store = machine.open(LARGE);
    put(&store, &id(SAME, 1), &noise(1, 20_000)).await;
    let kept = machine.files("blobs");
    fs::write(kept[0].with_file_name(kiln_proto::Digest::of(b"stray").to_string()), "stray").unwrap();
    assert_eq!((store.local.sweep().await.unwrap(), machine.files("blobs")), (1, kept));
}
