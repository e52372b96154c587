//! Tenants in one local store, and going through their entries.

use super::support::*;
use crate::*;
use std::collections::BTreeSet;

/// What a small entry is charged.
const ENTRY: u64 = 4096 + 768;

fn of(tenant: &str, number: u8) -> EntryId {
    id(SAME, number).of(&Tenant::named(tenant).unwrap())
}

async fn fill(store: &Store, tenant: &str, numbers: std::ops::Range<u8>) {
    for number in numbers {
        put(store, &of(tenant, number), b"small").await;
    }
}

async fn numbers(store: &Store, tenant: &str) -> Vec<u8> {
    let page = store.local.page(Tenant::named(tenant).as_ref(), None, 256).await.unwrap();
    page.iter().map(|entry| entry.id.key.as_bytes()[0]).collect()
}

fn shares(entries: u64, capped: u64) -> Shares {
    Shares { max_bytes: entries * ENTRY, sizes: [(Tenant::named("capped").unwrap(), capped * ENTRY)].into() }
}

#[tokio::test]
async fn a_flood_takes_no_more_than_its_share_and_a_lower_size_holds_from_the_next_start() {
    let machine = Machine::new();
    let store = machine.open_for(shares(11, 3), 0, None);
    fill(&store, "quiet", 0..2).await;
    fill(&store, "capped", 0..9).await;
    fill(&store, "greedy", 0..30).await;
    assert_eq!(
        (numbers(&store, "quiet").await, numbers(&store, "capped").await),
        (vec![0, 1], vec![6, 7, 8])
    );
    assert_eq!(numbers(&store, "greedy").await.len(), 6);
    // Two with no size come to divide what is left.
    fill(&store, "quiet", 2..30).await;
    assert_eq!((numbers(&store, "quiet").await.len(), numbers(&store, "greedy").await.len()), (4, 4));
    store.local.close().await;
    assert_eq!(numbers(&machine.open_for(shares(11, 1), 0, None), "capped").await, [8]);
}

#[tokio::test]
async fn pins_count_against_their_tenant_and_are_refused_as_a_whole() {
    let machine = Machine::new();
    let store = machine.open_for(shares(8, 2), 0, None);
    fill(&store, "capped", 0..2).await;
    fill(&store, "other", 0..4).await;
    fill(&store, "third", 0..1).await;
    let all = [0, 1, 2, 3].map(|number| of("other", number));
    assert!(
        matches!(store.pin(&all[0], &all[1..], &LARGE.into()).await, Err(PinError::NoRoom { room, .. }) if room == 3 * ENTRY)
    );
    assert_eq!(store.local.stats().pinned_bytes, 0);
    pin(&store, &of("capped", 0)).await.unwrap();
    fill(&store, "capped", 2..9).await;
    assert_eq!(numbers(&store, "capped").await, [0, 8]);
}

#[tokio::test]
async fn a_walk_sees_each_entry_once_however_they_are_used_and_replaced_meanwhile() {
    let machine = Machine::new();
    let store = machine.open(LARGE);
    fill(&store, "a", 0..40).await;
    fill(&store, "b", 40..50).await;
    let (walk, mut seen) = (store.local.walk(&Tenant::named("a").unwrap(), 0).await.unwrap(), Vec::new());
    while let page @ [_, ..] = &walk.next_page(3)[..] {
        seen.extend(page.iter().map(|entry| entry.id.key.as_bytes()[0]));
        let [used, replaced, ..] = noise(seen.len() as u8, 2)[..] else { unreachable!() };
        content(&store, &of("a", used % 40)).await;
        put(&store, &of("a", replaced % 40), b"again").await;
    }
    assert_eq!((&seen[..3], seen.len()), (&[39, 38, 37][..], 40));
    assert_eq!(BTreeSet::from_iter(seen), (0..40).collect());
}
