//! Choosing what the shared store's collector removes. No I/O.

use super::{collect::Collector, layout::Object};
use crate::{
    format1,
    id::{EntryId, Tenant},
};
use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap, VecDeque},
    time::Duration,
};

/// By this age, an input or a blob that has no record is not part of any work in progress.
const ABANDONED: Duration = Duration::from_secs(6 * 3600);

/// An object as it was listed.
#[derive(Clone)]
pub struct Listed {
    pub object: Object,
    pub bytes: u64,
    pub age: Duration,
}

/// What is left of a store as entries are taken from it.
#[derive(Default)]
struct Heap {
    /// Each entry with its record first, and the blobs that only it still needed.
    garbage: Vec<Vec<Listed>>,
    blobs: HashMap<Object, Listed>,
    users: HashMap<Object, usize>,
    bytes: BTreeMap<Tenant, u64>,
}

/// An entry that is not pinned, or a blob that none needs.
#[derive(Default)]
struct Candidate {
    objects: Vec<Listed>,
    is_new: bool,
}

impl Heap {
    /// A new entry stays for now, but counts as gone. Else other tenants would make room for a flood of new ones.
    fn make_room(&mut self, tenant: &Tenant, Candidate { objects, is_new }: Candidate) {
        let before = self.garbage.len();
        self.remove(tenant, objects);
        if is_new {
            self.garbage.truncate(before);
        }
    }

    fn remove(&mut self, tenant: &Tenant, mut objects: Vec<Listed>) {
        for blob in Vec::from_iter(objects.iter().filter_map(shared_blob)) {
            if *self.users.entry(blob.clone()).and_modify(|count| *count -= 1).or_default() == 0 {
                objects.extend(self.blobs.remove(&blob));
            }
        }
        self.bytes.entry(tenant.clone()).and_modify(|bytes| *bytes -= size(&objects));
        self.garbage.extend((!objects.is_empty()).then_some(objects));
    }
}

impl Collector {
    /// What to remove: what is abandoned or past its age, then the least recently used of each tenant that is over its
    /// size, then of whichever is furthest over its share. `uses` has the time since each reported use.
    pub(super) fn choose(&self, listing: Vec<Listed>, uses: &HashMap<EntryId, Duration>) -> Vec<Vec<Listed>> {
        let (mut heap, mut entries, mut other_bytes) =
            (Heap::default(), HashMap::<EntryId, Vec<Listed>>::new(), 0);
        for listed in listing {
            shared_blob(&listed).into_iter().for_each(|blob| *heap.users.entry(blob).or_default() += 1);
            match &listed.object {
                Object::Record(id) | Object::Use(id, _) | Object::Pin(id) => {
                    *heap.bytes.entry(id.tenant.clone()).or_default() += listed.bytes;
                    entries.entry(id.clone()).or_default().push(listed)
                }
                Object::Blob(tenant, _) => {
                    *heap.bytes.entry(tenant.clone()).or_default() += listed.bytes;
                    heap.blobs.insert(listed.object.clone(), listed);
                }
                Object::Input(_) if listed.age > ABANDONED => heap.garbage.push(vec![listed]),
                Object::Tombstone(_) if listed.age > Collector::EVICTION_LIFE => {
                    heap.garbage.push(vec![listed])
                }
                Object::Input(_) | Object::Tombstone(_) => other_bytes += listed.bytes,
                Object::Report(_) => {}
            }
        }
        let unused = Vec::from_iter(heap.blobs.extract_if(|blob, _| !heap.users.contains_key(blob)));
        let mut candidates = self.remove_by_age(&mut heap, entries, uses);
        // What evicted entries have left goes first where room is needed. A writer marks a blob before it writes it.
        for (blob, listed) in unused {
            let Object::Blob(tenant, _) = blob else { continue };
            if listed.age > ABANDONED {
                heap.remove(&tenant, vec![listed]);
            } else {
                let is_new = listed.age <= self.grace;
                candidates.entry(tenant).or_default().push_front(Candidate { objects: vec![listed], is_new });
            }
        }
        for (tenant, oldest) in &mut candidates {
            while heap.bytes[tenant] > self.shares.limit(tenant)
                && let Some(entry) = oldest.pop_front()
            {
                heap.make_room(tenant, entry);
            }
        }
        while heap.bytes.values().sum::<u64>() + other_bytes > self.shares.max_bytes {
            let usage = Vec::from_iter(heap.bytes.iter().map(|(tenant, bytes)| (tenant, *bytes)));
            // What cannot go, such as pins, is no reason to take from a tenant that is within its share.
            let over = self.shares.over_share(&usage, self.shares.max_bytes.saturating_sub(other_bytes));
            let can_give = |tenant: &Tenant| {
                over.contains(tenant) && candidates.get(tenant).is_some_and(|entries| !entries.is_empty())
            };
            let Some(tenant) = self.shares.furthest_over(&usage, can_give).cloned() else { break };
            heap.make_room(
                &tenant,
                candidates.get_mut(&tenant).and_then(VecDeque::pop_front).unwrap_or_default(),
            );
        }
        heap.garbage
    }

    /// Gives each tenant's entries that may go for the sake of room, the least recently used first.
    fn remove_by_age(
        &self,
        heap: &mut Heap,
        entries: HashMap<EntryId, Vec<Listed>>,
        uses: &HashMap<EntryId, Duration>,
    ) -> BTreeMap<Tenant, VecDeque<Candidate>> {
        let is_record = |listed: &Listed| matches!(listed.object, Object::Record(_));
        let mut entries = Vec::from_iter(entries.into_iter().map(|(id, objects)| {
            let written = objects.iter().map(|listed| listed.age).min().unwrap_or_default();
            (uses.get(&id).map_or(written, |idle| written.min(*idle)), written, id, objects)
        }));
        entries.sort_by_key(|(idle, ..)| Reverse(*idle));
        let mut candidates = BTreeMap::<_, VecDeque<_>>::new();
        for (idle, written, id, mut objects) in entries {
            objects.sort_by_key(|listed| !is_record(listed));
            let (has_record, is_new) = (is_record(&objects[0]), idle <= self.grace);
            let is_pinned = objects.iter().any(|listed| matches!(listed.object, Object::Pin(_)));
            let is_too_old =
                if has_record { !is_pinned && !is_new && idle > self.max_age } else { written > ABANDONED };
            if is_too_old {
                heap.remove(&id.tenant, objects);
            } else if has_record {
                // Each write renews the uses that it needs, so older ones are of values that it has replaced.
                let replaced = objects[0].age + ABANDONED;
                let left_over =
                    objects.extract_if(.., |listed| shared_blob(listed).is_some() && listed.age > replaced);
                heap.remove(&id.tenant, left_over.collect());
                candidates
                    .entry(id.tenant)
                    .or_default()
                    .extend((!is_pinned).then_some(Candidate { objects, is_new }));
            }
        }
        candidates
    }
}

pub fn size(objects: &[Listed]) -> u64 {
    objects.iter().map(|listed| listed.bytes).sum()
}

/// The blob that `listed` is a mark for.
fn shared_blob(listed: &Listed) -> Option<Object> {
    match &listed.object {
        Object::Use(id, digest) if !format1::has(id) => Some(Object::content(id, *digest)),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        id::{Rule, Space},
        shares::Shares,
    };
    use kiln_proto::{Digest, Key};

    const HOUR: u64 = 3600;

    fn artifact(number: u8) -> EntryId {
        format1::artifact_id(Key::from_bytes([number; 32]))
    }

    fn record(number: u8) -> Object {
        Object::Record(artifact(number))
    }

    fn blob(number: u8) -> Object {
        Object::content(&artifact(number), Digest::of(b""))
    }

    /// What goes of these objects, each of 100 bytes and so many seconds old.
    fn garbage(max_bytes: u64, objects: &[(Object, u64)]) -> Vec<Object> {
        garbage_of(max_bytes.into(), objects, HashMap::new())
    }

    fn garbage_of(
        shares: Shares,
        objects: &[(Object, u64)],
        uses: HashMap<EntryId, Duration>,
    ) -> Vec<Object> {
        let seconds = Duration::from_secs;
        let collector =
            Collector { shares, max_age: seconds(24 * HOUR), period: seconds(HOUR), grace: seconds(15) };
        let listed =
            |(object, age): &(Object, u64)| Listed { object: object.clone(), bytes: 100, age: seconds(*age) };
        collector
            .choose(objects.iter().map(listed).collect(), &uses)
            .into_iter()
            .flatten()
            .map(|listed| listed.object)
            .collect()
    }

    #[test]
    fn the_oldest_go_until_the_rest_fit_and_a_record_before_its_blob() {
        let objects = [(blob(1), 61), (record(1), 60), (blob(2), 91), (record(2), 90), (record(3), 30)];
        assert_eq!(garbage(500, &objects), []);
        assert_eq!(garbage(499, &objects), [record(2), blob(2)]);
        assert_eq!(garbage(100, &objects), [record(2), blob(2), record(1), blob(1)]);
    }

    #[test]
    fn an_entry_past_its_age_goes_unless_it_is_being_written_again() {
        let objects = [(record(1), 25 * HOUR), (record(2), 25 * HOUR), (blob(2), 1), (record(3), 23 * HOUR)];
        assert_eq!(garbage(u64::MAX, &objects), [record(1)]);
    }

    #[test]
    fn work_in_progress_stays_however_full_the_store_is() {
        let input = |number| Object::Input(Key::from_bytes([number; 32]));
        let objects =
            [(record(1), 5), (blob(2), HOUR), (input(3), HOUR), (blob(4), 8 * HOUR), (input(5), 7 * HOUR)];
        assert_eq!(garbage(0, &objects), [input(5), blob(4)]);
    }

    #[test]
    fn a_pinned_entry_and_a_tombstone_outlast_both_limits() {
        let tombstone = |number| Object::Tombstone(artifact(number));
        let old = 1000 * HOUR;
        let objects = [
            (record(1), old),
            (blob(1), old),
            (Object::Pin(artifact(1)), old),
            (tombstone(2), old),
            (tombstone(3), 3 * old),
        ];
        assert_eq!(garbage(0, &objects), [tombstone(3)]);
    }

    #[test]
    fn a_shared_blob_goes_with_its_last_user_or_when_that_is_replaced() {
        let (space, digest) = (Space::new("http", Rule::Replaceable), Digest::of(b""));
        let [a, b] =
            [1, 2].map(|number| EntryId::new(&Tenant::default(), space, Key::from_bytes([number; 32])));
        let [record_a, record_b] = [&a, &b].map(|id| Object::Record(id.clone()));
        let [use_a, use_b] = [&a, &b].map(|id| Object::Use(id.clone(), digest));
        let blob = Object::content(&a, digest);
        let objects = [(&blob, 99 * HOUR), (&record_a, 90), (&use_a, 91), (&record_b, 60), (&use_b, 61)]
            .map(|(object, age)| (object.clone(), age));
        assert_eq!(garbage(400, &objects), [record_a.clone(), use_a.clone()]);
        assert_eq!(garbage(0, &objects), [record_a.clone(), use_a.clone(), record_b, use_b, blob.clone()]);
        let replaced = [(blob.clone(), 9 * HOUR), (use_a.clone(), 9 * HOUR), (record_a, HOUR)];
        assert_eq!(garbage(u64::MAX, &replaced), [use_a, blob]);
    }

    #[test]
    fn a_reported_use_counts_for_both_limits() {
        let objects =
            [(record(1), 99 * HOUR), (record(2), 25 * HOUR), (record(3), 9 * HOUR), (record(4), 8 * HOUR)];
        let uses = HashMap::from([(artifact(1), Duration::from_secs(HOUR))]);
        assert_eq!(garbage_of(200.into(), &objects, uses), [record(2), record(3)]);
    }

    #[test]
    fn a_tenant_is_held_to_its_size_and_the_one_furthest_over_its_share_makes_room() {
        let [a, b, c] = ["a", "b", "c"].map(|name| Tenant::named(name).unwrap());
        let of = |tenant, number| Object::Record(artifact(number).of(tenant));
        let entries = [(&a, 1..3), (&b, 1..4), (&c, 1..7)].into_iter();
        // Tenant a has the oldest entries, and c the newest.
        let objects = entries.flat_map(|(tenant, numbers)| numbers.map(move |number| of(tenant, number)));
        let objects = Vec::from_iter(objects.zip((100..200).rev()));
        let within = |max_bytes| {
            garbage_of(Shares { max_bytes, sizes: [(b.clone(), 200)].into() }, &objects, HashMap::new())
        };
        assert_eq!(within(u64::MAX), [of(&b, 1)]);
        assert_eq!(within(800), [of(&b, 1), of(&c, 1), of(&c, 2)]);
    }

    #[test]
    fn nobody_makes_room_for_a_flood_that_is_too_new_to_go() {
        let flood = Tenant::named("flood").unwrap();
        let new = (1..9).map(|number| (Object::Record(artifact(number).of(&flood)), 5));
        assert_eq!(garbage(400, &Vec::from_iter(new.chain([(record(1), HOUR)]))), []);
    }

    #[test]
    fn nobody_makes_room_for_anothers_pins_or_for_the_blobs_of_its_evicted_entries() {
        let other = Tenant::named("other").unwrap();
        let blobs = Vec::from_iter((1..6).map(|number| Object::Blob(other.clone(), Digest::of(&[number]))));
        let orphans = blobs.iter().map(|blob| (blob.clone(), 60));
        let removed = garbage(400, &Vec::from_iter(orphans.chain([(record(1), HOUR)])));
        assert!(removed.len() == 2 && removed.iter().all(|object| blobs.contains(object)));
        let pins = (1..4)
            .map(|number| artifact(number).of(&other))
            .flat_map(|id| [Object::Record(id.clone()), Object::Pin(id)]);
        assert_eq!(garbage(400, &Vec::from_iter(pins.chain([record(1)]).map(|object| (object, HOUR)))), []);
    }
}
