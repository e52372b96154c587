//! Filling the catalog from the index and the entries' files. No hit waits for this.

use super::{
    catalog::Catalog,
    files::{ENTRIES, Files},
    index::Index,
    migrate::OldIndex,
    row::IndexRow,
};
use crate::{counter::Counter, id::EntryId, seal::is_damage};
use std::io;

pub fn load(files: &Files, index: &mut Index, old: &OldIndex, faults: &Counter) -> io::Result<Catalog> {
    let rows = index.open()?;
    faults.add(rows.is_none().into());
    let (mut rows, mut old_rows) = (rows.unwrap_or_default(), old.rows(files)?);

    let (mut catalog, mut entries) = (Catalog::default(), Vec::with_capacity(rows.len()));
    files.walk(ENTRIES, |path| {
        let Some(id) = files.entry_at(&path) else { return Ok(()) };
        let usage = match rows.remove(&id) {
            Some(usage) => Some(usage),
            None => {
                catalog.mark_unsaved(&id);
                usage_from_file(files, &id, faults)?.map(|usage| match old_rows.get(&id) {
                    Some(&IndexRow { last_used, shared, old_charge, .. }) => {
                        IndexRow { last_used, shared, old_charge, ..usage }
                    }
                    None => usage,
                })
            }
        };
        if let Some(usage) = usage {
            old_rows.remove(&id);
            entries.push((id, usage));
        }
        Ok(())
    })?;
    for (id, old) in old_rows {
        catalog.mark_unsaved(&id);
        entries.push((id.clone(), rows.remove(&id).unwrap_or(old)));
    }
    rows.into_keys().for_each(|without_file| catalog.mark_unsaved(&without_file));
    entries.sort_unstable_by_key(|(_, usage)| usage.last_used);
    entries.into_iter().for_each(|(id, usage)| drop(catalog.insert(&id, usage)));
    Ok(catalog)
}

/// For an entry that the index has missed.
fn usage_from_file(files: &Files, id: &EntryId, faults: &Counter) -> io::Result<Option<IndexRow>> {
    match files.read_record(id) {
        Ok(found) => Ok(found
            .map(|(record, bytes)| IndexRow::of(&record, bytes, (files.label_of)(id.space, &record.content)))
            .filter(IndexRow::is_plausible)),
        Err(error) if is_damage(&error) => {
            faults.add(1);
            tracing::warn!(%id, "dropping a damaged entry: {error}");
            files.disk.remove(&files.entry_path(id)).map(|()| None)
        }
        Err(error) => Err(error),
    }
}
