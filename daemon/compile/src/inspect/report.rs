//! The report of an inspection: the messages of its answer, each with its length before it as u32le. It is kept within
//! limits, and out of memory.

use crate::splitter::Splitter;
use bytes::{Buf, Bytes};
use bytesize::ByteSize;
use futures_util::{Stream, stream};
use kiln_proto::{
    v1::{InspectEnd, InspectResponse, Remark, Stage},
    worker::{self, MAX_IR_BYTES, MAX_REMARKS, MAX_STAGE_IR_BYTES},
};
use kiln_store::{Body, Scratch, Spool};
use prost::Message;
use std::io::{self, BufWriter, Write};

/// For stages and remarks. A unit's stages take about 8 KiB.
const MAX_OTHER_BYTES: u64 = 128 << 20;

pub struct Report {
    spool: BufWriter<Spool>,
    ir_bytes: u64,
    other_bytes: u64,
    remarks: usize,
    /// Whether the last stage was said to have IR.
    takes_ir: bool,
    pub lacks_ir: bool,
    pub lacks_remarks: bool,
}

impl Report {
    pub fn new(scratch: &Scratch) -> Report {
        let (ir_bytes, other_bytes, remarks, takes_ir, lacks_ir, lacks_remarks) = Default::default();
        let spool = BufWriter::new(Spool::new(scratch));
        Report { spool, ir_bytes, other_bytes, remarks, takes_ir, lacks_ir, lacks_remarks }
    }

    /// A stage's IR is whole or missing, so there must be room for the largest.
    pub fn is_full_of_ir(&self) -> bool {
        self.ir_bytes + MAX_STAGE_IR_BYTES > MAX_IR_BYTES
    }

    pub fn add_stage(&mut self, mut stage: Stage) -> io::Result<()> {
        if self.is_full_of_ir() {
            (stage.language, stage.stock, self.lacks_ir) = (String::new(), None, true);
        }
        let has_ir = !stage.language.is_empty();
        self.takes_ir =
            self.add_other(InspectResponse { stage: Some(stage), ..Default::default() })? && has_ir;
        Ok(())
    }

    pub fn add_ir(&mut self, ir: Bytes) -> io::Result<()> {
        if !self.takes_ir || ir.is_empty() || self.ir_bytes + ir.len() as u64 > MAX_IR_BYTES {
            return Ok(());
        }
        self.ir_bytes += ir.len() as u64;
        self.write(InspectResponse { ir, ..Default::default() })
    }

    pub fn add_remark(&mut self, remark: Remark) -> io::Result<()> {
        self.remarks += 1;
        let is_kept = self.remarks <= MAX_REMARKS
            && self.add_other(InspectResponse { remark: Some(remark), ..Default::default() })?;
        self.lacks_remarks |= !is_kept;
        Ok(())
    }

    /// Says whether there was room.
    fn add_other(&mut self, message: InspectResponse) -> io::Result<bool> {
        self.other_bytes += message.encoded_len() as u64;
        if self.other_bytes > MAX_OTHER_BYTES { Ok(false) } else { self.write(message).map(|()| true) }
    }

    fn write(&mut self, message: InspectResponse) -> io::Result<()> {
        self.spool.write_all(&worker::delimited(&message))
    }

    pub fn finish(mut self, end: InspectEnd) -> io::Result<Body> {
        let [each, all, other] = [MAX_STAGE_IR_BYTES, MAX_IR_BYTES, MAX_OTHER_BYTES].map(ByteSize);
        let limits = [
            (self.lacks_ir, format!("some IR: the limits are {each} for a stage and {all} in all")),
            (self.lacks_remarks, format!("some remarks: the limit is {MAX_REMARKS}")),
            (self.other_bytes > MAX_OTHER_BYTES, format!("some stages: the limit for their list is {other}")),
        ];
        let left_out = limits.into_iter().filter(|(is_passed, _)| *is_passed).map(|(_, what)| what).collect();
        self.write(InspectResponse { end: Some(InspectEnd { left_out, ..end }), ..Default::default() })?;
        Ok(self.spool.into_inner()?.finish())
    }
}

/// The messages in a report.
pub fn responses(report: &Body) -> impl Stream<Item = io::Result<InspectResponse>> + use<> {
    stream::try_unfold((Splitter::new(report), report.size), |(mut report, left)| async move {
        if left == 0 {
            return Ok(None);
        }
        let length = report.bytes(4).await?.get_u32_le();
        let message = InspectResponse::decode(report.bytes(length.into()).await?)?;
        Ok(Some((message, (report, left - 4 - u64::from(length)))))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use futures_util::TryStreamExt;
    use kiln_proto::CHUNK_BYTES;
    use std::pin::pin;

    #[tokio::test]
    async fn past_the_limits_whole_stages_of_ir_and_remarks_are_left_out_and_that_is_said() {
        let folder = tempfile::tempdir().unwrap();
        let (mut report, piece) =
            (Report::new(&Scratch::new(folder.path())), Bytes::from(vec![0; CHUNK_BYTES]));
        // As if seven of the largest stages had gone before.
        report.ir_bytes = 224 << 20;
        for _ in 0..2 {
            report.add_stage(Stage { language: "mlir".into(), ..Default::default() }).unwrap();
            (0..2).for_each(|_| report.add_ir(piece.clone()).unwrap());
        }
        (0..10_001).for_each(|_| report.add_remark(Remark::default()).unwrap());

        let (mut stages, mut remarks, mut left_out) = (Vec::new(), 0, String::new());
        let mut messages = pin!(responses(&report.finish(InspectEnd::default()).unwrap()));
        while let Some(InspectResponse { stage, ir, remark, end }) = messages.try_next().await.unwrap() {
            stages.extend(stage.map(|stage| (stage.language, 0)));
            stages.last_mut().unwrap().1 += ir.len();
            remarks += usize::from(remark.is_some());
            left_out.extend(end.into_iter().flat_map(|end| end.left_out));
        }
        assert_eq!(stages, [("mlir".into(), 2 * CHUNK_BYTES), (String::new(), 0)]);
        assert_eq!(remarks, 10_000);
        assert!(left_out.contains("some IR") && left_out.contains("some remarks"), "{left_out}");
    }
}
