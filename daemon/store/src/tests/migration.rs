//! A store of format 1, written here by its grammar. The end-to-end tests open one that the first release wrote.

use super::support::*;
use crate::{
    disk::{Disk, SystemDisk},
    format1,
    seal::seal,
    *,
};
use kiln_proto::{
    Digest, Key,
    v1::{GroupName, Manifest},
};
use prost::Message;
use std::fs;

#[derive(Message)]
struct ArtifactRecord {
    #[prost(message, required, tag = "1")]
    manifest: Manifest,
    #[prost(bytes = "vec", tag = "3")]
    inline: Vec<u8>,
    #[prost(bytes = "vec", tag = "4")]
    blob: Vec<u8>,
}

#[derive(Message)]
struct Usage {
    #[prost(uint64, tag = "1")]
    last_used: u64,
    #[prost(uint64, tag = "2")]
    record_bytes: u64,
    #[prost(bytes = "vec", tag = "3")]
    blob: Vec<u8>,
    #[prost(uint64, tag = "4")]
    blob_bytes: u64,
    #[prost(bool, tag = "5")]
    shared: bool,
}

pub fn manifest(key: Key, bytes: &[u8]) -> Manifest {
    Manifest {
        key: key.to_string(),
        digest: Digest::of(bytes).to_string(),
        size: bytes.len() as u64,
        ..Default::default()
    }
}

/// An artifact's record as format 1 has it, less the bytes.
pub fn record(key: Key, bytes: &[u8]) -> Vec<u8> {
    ArtifactRecord { manifest: manifest(key, bytes), ..Default::default() }.encode_to_vec()
}

/// With its entries, the most recently used first. Only the last has been uploaded.
pub fn format_1() -> (Machine, Vec<(EntryId, Vec<u8>)>) {
    let (machine, key) = (Machine::new(), |number| Key::from_bytes([number; 32]));
    let entries = vec![
        (format1::artifact_id(key(1)), noise(1, 100)),
        (format1::artifact_id(key(2)), vec![2; (1 << 20) + 1]),
        (format1::artifact_id(GroupName::new("n", "k").cache_key().unwrap()), noise(3, 20_000)),
        (format1::request_id(key(4)), Vec::new()),
    ];
    let table = SystemDisk.open_table(&machine.path("index")).unwrap();
    for ((id, bytes), last_used) in entries.iter().zip([40, 30, 20, 10]) {
        let (mut usage, frame) = (
            Usage { last_used, shared: last_used == 10, ..Default::default() },
            zstd::encode_all(&bytes[..], 1).unwrap(),
        );
        let mut record =
            ArtifactRecord { manifest: manifest(id.key, bytes), inline: frame.clone(), blob: Vec::new() };
        if bytes.len() > 16 << 10 {
            let hash = Digest::of(&frame);
            let path = machine.path(&format!("blobs/{:.2}/{hash}", hash.to_string()));
            fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, &frame)).unwrap();
            (record.inline, record.blob, usage.blob_bytes) =
                (Vec::new(), hash.as_bytes().into(), frame.len() as u64);
        }
        usage.blob = record.blob.clone();
        let (tag, record) = if bytes.is_empty() {
            (b"r", [&[0x0a, 32][..], &[1; 32]].concat())
        } else {
            (b"a", record.encode_to_vec())
        };
        usage.record_bytes = 16 + record.len() as u64;
        let row = [tag, &id.key.as_bytes()[..]].concat();
        let usage_row = [b"u", &row[..]].concat();
        table.insert(&row, &seal(&row, &record)).unwrap();
        table.insert(&usage_row, &seal(&usage_row, &usage.encode_to_vec())).unwrap();
    }
    table.flush().unwrap();
    drop(table);
    (machine, entries)
}

#[tokio::test]
async fn the_store_works_before_it_has_been_migrated_and_an_eviction_stays() {
    let (machine, mut entries) = format_1();
    let (store, (evicted, _)) = (machine.open(LARGE), entries.remove(0));
    for (id, bytes) in &entries {
        assert!(content(&store, id).await.as_ref() == Some(bytes));
    }
    assert!(store.evict(&evicted).await.unwrap() && put(&store, &id(SAME, 9), b"new").await);
    store.local.close().await;
    assert_eq!(machine.files("entries").len(), 1);

    let store = machine.open(LARGE);
    assert_eq!(content(&store, &evicted).await, None);
    store.local.maintain().await;
    assert_eq!((content(&store, &evicted).await, machine.files("entries").len()), (None, 4));
}

#[tokio::test]
async fn a_store_that_was_full_loses_nothing_to_the_larger_files_of_format_2() {
    let (machine, entries) = format_1();
    // The blobs take six blocks, and by format 1's reckoning the records less than two.
    for _ in 0..2 {
        let store = machine.open(8 * 4096);
        store.local.maintain().await;
        assert_eq!(order(&store).await.len(), entries.len());
        store.local.close().await;
    }
}

#[tokio::test]
async fn it_keeps_the_records_the_order_of_use_and_what_was_uploaded() {
    let (machine, entries) = format_1();
    let store = machine.open(LARGE);
    store.local.maintain().await;
    store.local.close().await;
    assert!(!machine.path("index").exists());

    let store = machine.open(LARGE);
    let listed = store.local.list(|_| true).await.unwrap().entries;
    assert_eq!(listed, Vec::from_iter(entries.iter().map(|(id, _)| id.clone()).rev().zip([10, 20, 30, 40])));
    assert_eq!((store.local.stats().unshared, store.local.faults()), (3, 0));
    let (id, bytes) = &entries[0];
    assert_eq!(store.record(id).await.unwrap(), record(id.key, bytes));
}

#[tokio::test]
async fn an_index_that_cannot_be_opened_is_set_aside() {
    let (machine, _) = format_1();
    fs::write(machine.path("index/conf"), "segment_size: junk\nand more of it\n").unwrap();
    let store = machine.open(LARGE);
    assert!(put(&store, &id(SAME, 9), b"code").await);
    assert!(fs::read_to_string(machine.path("index.damaged/conf")).unwrap().contains("junk"));
}
