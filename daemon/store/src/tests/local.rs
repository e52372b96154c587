//! One node's store when nothing goes wrong: eviction, reopening, rules, tenants and pins.

use super::support::*;
use crate::*;
use kiln_proto::{Digest, Key};
use std::{fs, sync::Arc, time::Duration};

#[tokio::test]
async fn blobs_of_every_size_come_back_after_reopening() {
    let machine = Machine::new();
    let sizes = [0, 1, 16 << 10, (16 << 10) + 1, 128 << 10, 1 << 20, (1 << 20) + 1, (2 << 20) + (128 << 10)];
    let store = machine.open(LARGE);
    for (number, size) in (0..).zip(sizes) {
        assert!(put(&store, &id(SAME, number), &noise(number, size)).await);
    }
    let before = store.local.stats();
    assert_eq!((before.spaces[&SAME].entries, machine.files("blobs").len()), (8, 5));
    store.local.close().await;

    let store = machine.open(LARGE);
    store.local.load().await.unwrap();
    assert_eq!(
        (store.local.stats().disk_bytes, store.local.stats().spaces),
        (before.disk_bytes, before.spaces)
    );
    for (number, size) in (0..).zip(sizes) {
        assert!(content(&store, &id(SAME, number)).await == Some(noise(number, size)), "size {size}");
    }
}

#[tokio::test]
async fn the_first_hit_makes_as_many_calls_to_the_disk_however_many_entries_there_are() {
    let machine = Machine::new();
    let store = machine.open(LARGE);
    for number in 0..200 {
        put(&store, &id(SAME, number), b"code").await;
    }
    store.local.close().await;
    // Opening the entry's file, and reading it to its end.
    machine.disk.faults.fail(3..usize::MAX);
    assert_eq!(content(&machine.open(LARGE), &id(SAME, 7)).await, Some(b"code".into()));
}

#[tokio::test]
async fn the_least_recently_used_goes_first_also_after_reopening_with_the_clock_set_back() {
    let machine = Machine::new();
    machine.clock.set(Duration::from_secs(1000));
    let store = machine.open(350_000);
    for number in 1..=3 {
        put(&store, &id(SAME, number), &noise(number, 100_000)).await;
    }
    store.local.close().await;

    machine.clock.set(Duration::ZERO);
    let store = machine.open(350_000);
    content(&store, &id(SAME, 1)).await.unwrap();
    store.local.close().await;

    let store = machine.open(350_000);
    put(&store, &id(SAME, 4), &noise(4, 100_000)).await;
    assert_eq!(order(&store).await, [3, 1, 4]);
    assert_eq!((machine.files("blobs").len(), store.local.stats().spaces[&SAME].evictions), (3, 1));
    store.local.close().await;
    assert_eq!(order(&machine.open(150_000)).await, [4], "a smaller limit holds before anything is stored");
}

#[tokio::test]
async fn an_entry_larger_than_the_store_evicts_nothing() {
    let machine = Machine::new();
    let store = machine.open(200_000);
    assert!(
        put(&store, &id(SAME, 1), b"small").await && !put(&store, &id(SAME, 2), &noise(2, 300_000)).await
    );
    assert_eq!((order(&store).await, machine.files("scratch").len()), (vec![1], 0));
}

#[tokio::test]
async fn a_blob_is_shared_within_a_tenant_and_stays_until_its_last_entry_goes() {
    let machine = Machine::new();
    let (store, bytes) = (machine.open(LARGE), noise(0, 20_000));
    let theirs = EntryId { tenant: Tenant::named("team").unwrap(), ..id(SAME, 1) };
    put(&store, &id(SAME, 1), &bytes).await;
    put(&store, &id(LAST, 2), &bytes).await;
    assert_eq!((machine.files("blobs").len(), content(&store, &theirs).await), (1, None));
    put(&store, &theirs, &bytes).await;
    assert_eq!(machine.files("blobs").len(), 2);

    store.evict(&id(SAME, 1)).await.unwrap();
    assert_eq!(content(&store, &id(LAST, 2)).await.as_ref(), Some(&bytes));
    put(&store, &id(LAST, 2), b"another value").await;
    assert_eq!((machine.files("blobs").len(), content(&store, &theirs).await), (1, Some(bytes)));
}

#[tokio::test]
async fn the_rule_of_a_space_says_which_write_counts_in_memory_too() {
    let machine = Machine::new();
    let store = machine.open_with(LARGE, LARGE, None);
    for (space, kept) in [(FIRST, b"one"), (LAST, b"two")] {
        assert!(put(&store, &id(space, 1), b"one").await);
        assert_eq!(put(&store, &id(space, 1), b"two").await, space == LAST);
        assert_eq!(content(&store, &id(space, 1)).await, Some(kept.into()));
        assert!(store.evict(&id(space, 1)).await.unwrap());
        assert_eq!(content(&store, &id(space, 1)).await, None);
    }
}

#[tokio::test]
async fn an_entry_knows_who_wrote_it_where_and_when() {
    let machine = Machine::new();
    machine.clock.set(Duration::from_secs(9));
    let writer = Principal { name: "ci".into(), ..Default::default() };
    machine.open(LARGE).put(&id(SAME, 1), entry(b"code"), &writer).await.unwrap();
    let found = machine.open(LARGE).get(&id(SAME, 1), Reach::Local).await.unwrap();
    assert_eq!(found.origin, Origin { writer: "ci".into(), node: "node".into(), made: 9_000_000 });
}

#[tokio::test]
async fn a_pinned_entry_outlasts_the_limit_a_later_write_and_the_loss_of_the_index() {
    let machine = Machine::new();
    let store = machine.open(250_000);
    put(&store, &id(LAST, 1), &noise(0, 100_000)).await;
    assert!(pin(&store, &id(LAST, 1)).await.is_ok() && pin(&store, &id(LAST, 9)).await.is_err());
    assert!(!put(&store, &id(LAST, 1), &noise(1, 100_000)).await);
    store.local.close().await;
    fs::remove_dir_all(machine.path("usage")).unwrap();

    let store = machine.open(250_000);
    for number in 2..=4 {
        put(&store, &id(SAME, number), &noise(number, 100_000)).await;
    }
    assert_eq!(order(&store).await, [1, 4]);
    store.unpin(&id(LAST, 1), false).await.unwrap();
    for number in 5..=6 {
        put(&store, &id(SAME, number), &noise(number, 100_000)).await;
    }
    assert_eq!(order(&store).await, [5, 6]);
}

#[tokio::test]
async fn neither_eviction_nor_closing_takes_a_blob_from_its_reader() {
    let machine = Machine::new();
    let (store, bytes) = (machine.open(LARGE), noise(0, 2 << 20));
    put(&store, &id(SAME, 1), &bytes).await;
    let hit = store.get(&id(SAME, 1), Reach::Local).await.unwrap();
    store.evict(&id(SAME, 1)).await.unwrap();
    store.local.close().await;
    assert_eq!(Digest::of_reader(hit.blobs[0].reader().unwrap()).unwrap(), Digest::of(&bytes));
    assert!(!put(&store, &id(SAME, 2), b"late").await && machine.files("entries").is_empty());
}

#[tokio::test]
async fn the_memory_tier_keeps_the_recently_used_within_its_limit() {
    let machine = Machine::new();
    let store = machine.open_with(LARGE, 25_000, None);
    for (number, size) in [(1, 10_000), (2, 10_000), (3, 10_000), (4, 30_000)] {
        put(&store, &id(SAME, number), &noise(number, size)).await;
        content(&store, &id(SAME, 1)).await.unwrap();
    }
    machine.disk.faults.fail(0..usize::MAX);
    for (number, is_held) in [(1, true), (2, false), (3, true), (4, false)] {
        assert_eq!(content(&store, &id(SAME, number)).await.is_some(), is_held, "entry {number}");
    }
}

#[tokio::test]
async fn a_prefix_finds_only_the_spaces_and_the_tenant_that_it_names() {
    let machine = Machine::new();
    let store = machine.open(LARGE);
    let theirs = EntryId { tenant: Tenant::named("team").unwrap(), ..id(SAME, 0xcc) };
    for id in [id(SAME, 0xab), id(SAME, 0xac), id(LAST, 0xbb), theirs] {
        put(&store, &id, b"code").await;
    }
    for (prefix, count) in [("a", 2), ("aba", 1), ("b", 0), ("c", 0), (&"ac".repeat(32), 1)] {
        assert_eq!(
            store.keys_with_prefix(&Tenant::default(), &[SAME], prefix).await.len(),
            count,
            "{prefix}"
        );
    }
}

/// Small entries fill the index, and large ones then push them out.
#[tokio::test]
async fn after_ten_times_its_size_has_been_written_the_folder_is_within_a_quarter_of_it() {
    const LIMIT: u64 = 60 << 20;
    let machine = Machine::new();
    let (store, source) = (Arc::new(machine.open(LIMIT)), noise(0, 4 << 20));
    let (mut number, mut written, mut most) = (0, 0, 0);
    for (size, until) in [(3_000, 1), (1_500_000, 5), (20_000, 6), (900_000, 10)] {
        while written < until * LIMIT {
            number += 1;
            let bytes = &source[number * 7 % (source.len() - size)..][..size];
            let key = Key::from_bytes(*Digest::of(bytes).as_bytes());
            put(&store, &EntryId { key, ..id(SAME, 0) }, bytes).await;
            written += size as u64;
            if written % (LIMIT / 8) < size as u64 {
                store.local.maintain().await;
                most = most.max(disk::used(machine.folder.path()));
            }
        }
    }
    assert!(LIMIT * 3 / 4 < most && most <= LIMIT * 5 / 4, "it took up to {most} bytes");
    assert_eq!(store.local.faults(), 0);
}

/// Stores of format 2 are on users' disks, so these bytes may never change.
#[tokio::test]
async fn format_2_is_as_its_grammar_says() {
    let machine = Machine::new();
    machine.clock.set(Duration::from_micros(5));
    let theirs = EntryId { tenant: Tenant::named("team").unwrap(), ..id(LAST, 0xab) };
    let writer = Principal { name: "w".into(), ..Default::default() };
    machine.open(LARGE).put(&theirs, Entry::new("r", Vec::new()), &writer).await.unwrap();

    let name = format!("{}.last.last.team", "ab".repeat(32));
    let record = b"\x0a\x01r\x1a\x0b\x0a\x01w\x12\x04node\x18\x05";
    let seal = blake3::hash(&[name.as_bytes(), record].concat());
    assert_eq!(
        fs::read(machine.path(&format!("entries/ab/{name}"))).unwrap(),
        [&seal.as_bytes()[..16], record].concat()
    );
    assert_eq!(EntryId::parse(&name), Some(theirs));
}
