//! Fails the Nth call to the disk of each operation, for every N: that call alone, and then all from it on, which is
//! what a kill leaves too. Nothing wrong may be served, and nothing sound may be lost.

use super::{migration, support::*};
use crate::*;
use std::ops::Range;

/// What a key may have afterwards: `None` for nothing.
type Allowed = Vec<Option<Vec<u8>>>;

/// Inline, in a file that is shared, in that file again, and too large for memory.
fn stored() -> Vec<(EntryId, Vec<u8>)> {
    let sizes = [(SAME, 1, 100), (FIRST, 2, 20_000), (SAME, 2, 20_000), (LAST, 4, 30_000)];
    let mut entries = Vec::from_iter(
        (1..).zip(sizes).map(|(number, (space, seed, size))| (id(space, number), noise(seed, size))),
    );
    entries.push((id(SAME, 5), vec![5; (1 << 20) + 1]));
    entries
}

async fn filled() -> Machine {
    let machine = Machine::new();
    let store = machine.open(LARGE);
    for (id, bytes) in stored() {
        assert!(put(&store, &id, &bytes).await);
    }
    store.local.close().await;
    // This waits until sled has let go of its files.
    drop(disk::Disk::open_table(&disk::SystemDisk, &machine.path("usage")));
    machine
}

/// `operation` gives the keys that it may have changed.
async fn try_every_failure(
    start: &Machine,
    entries: &[(EntryId, Vec<u8>)],
    max_bytes: u64,
    operation: impl AsyncFn(&Store) -> Vec<(EntryId, Allowed)>,
) {
    let once: fn(usize) -> Range<usize> = |n| n..n + 1;
    for failing in [once, |n| n..usize::MAX] {
        for n in 0.. {
            let (machine, calls) = (start.copy(), failing(n));
            let store = machine.open(max_bytes);
            machine.disk.faults.fail(calls.clone());
            let mut allowed = operation(&store).await;
            let unchanged = entries.iter().filter(|(id, _)| allowed.iter().all(|(changed, _)| changed != id));
            allowed
                .extend(Vec::from_iter(unchanged.map(|(id, bytes)| (id.clone(), vec![Some(bytes.clone())]))));
            let check = async |store: &Store, when: &str| {
                for (id, values) in &allowed {
                    assert!(
                        values.contains(&content(store, id).await),
                        "{id} is wrong or lost {when} {calls:?} failed"
                    );
                }
            };

            // After one failure the daemon goes on. After a kill it writes no more.
            let is_killed = calls.len() > 1;
            if is_killed {
                store.local.close().await;
            }
            let has_failed = machine.disk.faults.heal();
            if !is_killed {
                check(&store, "after").await;
                store.local.close().await;
            }
            let store = machine.open(LARGE);
            store.local.maintain().await;
            check(&store, "at the start after").await;
            let on_disk =
                machine.files("blobs").iter().map(|file| file.metadata().unwrap().len()).sum::<u64>();
            let counts = (store.local.stats().blob_bytes, order(&store).await.len());
            assert_eq!(
                counts,
                (on_disk, machine.files("entries").len()),
                "the counts are off after {calls:?} failed"
            );
            if !has_failed {
                assert!(n > 5, "the operation hardly used the disk");
                break;
            }
        }
    }
}

async fn try_on_a_filled_store(max_bytes: u64, operation: impl AsyncFn(&Store) -> Vec<(EntryId, Allowed)>) {
    try_every_failure(&filled().await, &stored(), max_bytes, operation).await;
}

/// Where the operation says that it succeeded, only `new` will do.
fn either(succeeded: bool, old: Option<Vec<u8>>, new: Option<Vec<u8>>) -> Allowed {
    if succeeded { vec![new] } else { vec![old, new] }
}

#[tokio::test]
async fn reading_drops_nothing() {
    try_on_a_filled_store(LARGE, async |store| {
        for (id, bytes) in stored() {
            assert!(content(store, &id).await.is_none_or(|found| found == bytes));
        }
        Vec::new()
    })
    .await;
}

#[tokio::test]
async fn verifying_drops_nothing() {
    try_on_a_filled_store(LARGE, async |store| {
        for (id, _) in stored() {
            assert!(matches!(store.local.verify(&id, |_, _| true).await, Ok(Verified::Sound(_)) | Err(_)));
        }
        Vec::new()
    })
    .await;
}

#[tokio::test]
async fn storing_a_new_entry_that_shares_a_blob() {
    try_on_a_filled_store(LARGE, async |store| {
        let (id, bytes) = (id(SAME, 9), noise(2, 20_000));
        vec![(id.clone(), either(put(store, &id, &bytes).await, None, Some(bytes)))]
    })
    .await;
}

#[tokio::test]
async fn replacing_leaves_the_old_value_or_the_new() {
    try_on_a_filled_store(LARGE, async |store| {
        let (id, bytes) = (id(LAST, 4), noise(9, 40_000));
        vec![(id.clone(), either(put(store, &id, &bytes).await, Some(noise(4, 30_000)), Some(bytes)))]
    })
    .await;
}

#[tokio::test]
async fn a_second_write_never_displaces_the_first() {
    try_on_a_filled_store(LARGE, async |store| {
        assert!(!put(store, &id(FIRST, 2), b"second").await);
        Vec::new()
    })
    .await;
}

#[tokio::test]
async fn an_eviction_that_failed_can_be_repeated() {
    let (start, evicted) = (filled().await, id(SAME, 1));
    for n in 0.. {
        let machine = start.copy();
        let store = machine.open(LARGE);
        store.local.load().await.unwrap();
        machine.disk.faults.fail(n..n + 1);
        let first_try = store.evict(&evicted).await;
        let has_failed = machine.disk.faults.heal();
        assert_eq!(content(&store, &evicted).await, None, "after {first_try:?}");
        store.evict(&evicted).await.unwrap();
        store.local.close().await;
        assert_eq!(content(&machine.open(LARGE), &evicted).await, None);
        if !has_failed {
            break;
        }
    }
}

#[tokio::test]
async fn evicting_one_of_two_users_of_a_blob() {
    try_on_a_filled_store(LARGE, async |store| {
        vec![(id(SAME, 3), either(store.evict(&id(SAME, 3)).await.is_ok(), Some(noise(2, 20_000)), None))]
    })
    .await;
}

#[tokio::test]
async fn making_room_takes_only_the_oldest() {
    // The five take 81,664 bytes, and the first of them 4,864.
    try_on_a_filled_store(82_000, async |store| {
        let stored = put(store, &id(SAME, 9), b"new").await;
        vec![
            (id(SAME, 9), either(stored, None, Some(b"new".into()))),
            (id(SAME, 1), vec![Some(noise(1, 100)), None]),
        ]
    })
    .await;
}

#[tokio::test]
async fn pinning_and_maintenance_lose_nothing() {
    try_on_a_filled_store(LARGE, async |store| {
        let _ = pin(store, &id(LAST, 4)).await;
        store.local.maintain().await;
        store.local.maintain().await;
        Vec::new()
    })
    .await;
}

#[tokio::test]
async fn migrating_loses_nothing() {
    let (machine, entries) = migration::format_1();
    try_every_failure(&machine, &entries, LARGE, async |store| {
        store.local.maintain().await;
        Vec::new()
    })
    .await;
}

#[tokio::test]
async fn evicting_and_rewriting_before_the_migration_lose_nothing_else() {
    let (machine, entries) = migration::format_1();
    try_every_failure(&machine, &entries, LARGE, async |store| {
        let [(evicted, bytes), (rewritten, same), ..] = &entries[..] else { unreachable!() };
        put(store, rewritten, same).await;
        vec![(evicted.clone(), either(store.evict(evicted).await.is_ok(), Some(bytes.clone()), None))]
    })
    .await;
}
