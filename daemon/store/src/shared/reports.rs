//! Reports of use, which nodes write and the collector reads and merges. Later releases must read them: add fields,
//! and never renumber one.

use super::{
    bucket::{Bucket, if_sound, random_name},
    layout::Object,
};
use crate::{id::EntryId, remote::Away, seal};
use std::time::Duration;

/// Such a report takes about 7 MB.
pub const MAX_USES_PER_REPORT: usize = 1 << 16;

#[derive(prost::Message)]
struct Report {
    #[prost(message, repeated, tag = "1")]
    uses: Vec<Use>,
}

#[derive(Clone, prost::Message)]
struct Use {
    /// [`EntryId::to_bytes`].
    #[prost(bytes = "vec", tag = "1")]
    id: Vec<u8>,
    /// How long before the report it was, so that no two clocks need agree.
    #[prost(uint64, tag = "2")]
    milliseconds: u64,
}

impl Bucket {
    /// Each entry comes with the time since its last use.
    pub(crate) async fn write_report(
        &self,
        uses: impl Iterator<Item = (EntryId, Duration)>,
    ) -> Result<(), Away> {
        let uses = uses.map(|(id, idle)| Use { id: id.to_bytes(), milliseconds: idle.as_millis() as u64 });
        let report = Report { uses: uses.collect() };
        self.write_sealed(Object::Report(random_name()), &report).await
    }

    /// One that is damaged or gone says nothing.
    pub(super) async fn read_report(&self, report: Object) -> Result<Vec<(EntryId, Duration)>, Away> {
        let Report { uses } = if_sound(self.read_sealed(report, seal::decode).await)?.unwrap_or_default();
        let read =
            |used: Use| Some((EntryId::from_bytes(&used.id)?, Duration::from_millis(used.milliseconds)));
        Ok(uses.into_iter().filter_map(read).collect())
    }
}
