//! Writing replies, in the version of RESP that the client has chosen.

use bytes::{Buf, Bytes, BytesMut};
use futures_util::TryStreamExt;
use kiln_store::Body;
use redis_protocol::{
    resp2::{self, types::BytesFrame as Frame2},
    resp3::{self, types::BytesFrame as Frame3},
};
use std::{fmt::Write, io};
use tokio::io::{AsyncWrite, AsyncWriteExt};

/// Replies to commands that came together go together, up to about this much.
const BATCH_BYTES: usize = 64 << 10;

/// A value of this length or more is not copied to join them.
const COPIED_BYTES: usize = 8 << 10;

const END: Bytes = Bytes::from_static(b"\r\n");

pub struct Replies<W> {
    writer: W,
    unsent: BytesMut,
    pub is_resp3: bool,
}

fn blob(text: &'static str) -> Frame3 {
    Frame3::BlobString { data: text.into(), attributes: None }
}

impl<W: AsyncWrite + Unpin> Replies<W> {
    pub fn new(writer: W) -> Replies<W> {
        Replies { writer, unsent: BytesMut::new(), is_resp3: false }
    }

    /// For the frames that RESP 3 has taken over as they were.
    fn add(&mut self, frame: Frame2) {
        resp2::encode::extend_encode(&mut self.unsent, &frame, false).expect("it makes its own room");
    }

    fn add_resp3(&mut self, frame: Frame3) {
        resp3::encode::complete::extend_encode(&mut self.unsent, &frame, false)
            .expect("it makes its own room");
    }

    pub fn status(&mut self, text: &'static str) {
        self.add(Frame2::SimpleString(text.into()));
    }

    /// A line end in a client's text would start a reply of the client's choosing.
    pub fn error(&mut self, text: &str) {
        self.add(Frame2::Error(text.replace(char::is_control, " ").into()));
    }

    pub fn integer(&mut self, number: i64) {
        self.add(Frame2::Integer(number));
    }

    pub fn string(&mut self, bytes: impl Into<Bytes>) {
        self.add(Frame2::BulkString(bytes.into()));
    }

    /// Its elements are the next `length` replies, so that they need not be in memory together.
    pub fn begin_array(&mut self, length: usize) {
        let _ = write!(self.unsent, "*{length}\r\n");
    }

    /// The same, for pairs.
    pub fn begin_map(&mut self, pairs: usize) {
        if self.is_resp3 { _ = write!(self.unsent, "%{pairs}\r\n") } else { self.begin_array(2 * pairs) }
    }

    /// Only RESP 3 has these, which a client passes over while it waits for a reply.
    pub fn sign_of_life(&mut self) {
        self.add_resp3(Frame3::Push { data: vec![blob("kiln"), blob("waiting")], attributes: None });
    }

    pub async fn value(&mut self, value: Option<&Body>) -> io::Result<()> {
        match value {
            // redis-py waits for ever on RESP 2's null, once it has asked for RESP 3.
            None if self.is_resp3 => self.add_resp3(Frame3::Null),
            None => self.add(Frame2::Null),
            Some(body) => {
                let _ = write!(self.unsent, "${}\r\n", body.size);
                match body.in_memory() {
                    Some(value) if value.len() < COPIED_BYTES => self.unsent.extend([value.clone(), END]),
                    Some(value) => self.send_with(value.clone().chain(END)).await?,
                    None => {
                        let mut pieces = body.pieces();
                        while let Some(piece) = pieces.try_next().await? {
                            self.send_with(piece).await?;
                        }
                        self.unsent.extend([END]);
                    }
                }
            }
        }
        self.send_if_many().await
    }

    pub async fn send_if_many(&mut self) -> io::Result<()> {
        if self.unsent.len() < BATCH_BYTES { Ok(()) } else { self.send().await }
    }

    pub async fn send(&mut self) -> io::Result<()> {
        self.send_with(Bytes::new()).await
    }

    /// In one write, with no copy of `rest`.
    async fn send_with(&mut self, rest: impl Buf) -> io::Result<()> {
        self.writer.write_all_buf(&mut self.unsent[..].chain(rest)).await?;
        self.unsent.clear();
        self.writer.flush().await
    }
}
