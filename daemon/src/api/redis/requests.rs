//! Reading commands.
//!
//! ```text
//! command = "*" COUNT CRLF *("$" LENGTH CRLF BYTES CRLF) | words with spaces between them, and a line end
//! ```
//!
//! `redis_protocol`'s decoder is of no use to a server: it needs a whole value in memory, starts again with each piece
//! that arrives, and recurses into arrays, which no command has.

use bytes::{Bytes, BytesMut};
use futures_util::{Stream, stream};
use kiln_proto::{Failure, Fault};
use std::io;
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt};

/// A longer argument is left for the command to read piece by piece.
pub const MAX_WORD_BYTES: u64 = 64 << 10;
const MAX_COMMAND_BYTES: u64 = 1 << 20;
const MAX_ARGUMENTS: u64 = 4096;
const MAX_LINE_BYTES: u64 = 4096;

#[derive(Debug, Default, PartialEq)]
pub struct Command {
    pub words: Vec<Bytes>,
    /// The length of the argument that follows them and is yet to be read.
    pub long: Option<u64>,
    /// How many follow that.
    left: u64,
}

pub struct Requests<R> {
    pub reader: R,
    line: Vec<u8>,
}

/// After one of these, nothing says where the next command starts.
fn malformed(why: &str) -> Failure {
    Failure::new(Fault::Request, format!("Protocol error: {why}"))
}

fn broke_off(error: io::Error) -> Failure {
    malformed(&error.to_string())
}

impl<R: AsyncBufRead + Unpin> Requests<R> {
    pub fn new(reader: R) -> Requests<R> {
        Requests { reader, line: Vec::new() }
    }

    /// The next command, up to its end or to a long argument. It may have no words.
    pub async fn next(&mut self) -> Result<Command, Failure> {
        self.read_line().await?;
        if !self.line.starts_with(b"*") {
            return self.inline();
        }
        let left = self.number(b'*').filter(|count| *count <= MAX_ARGUMENTS);
        let mut command = Command {
            left: left.ok_or_else(|| malformed("invalid multibulk length"))?,
            ..Default::default()
        };
        self.read_words(&mut command).await.map(|()| command)
    }

    /// The pieces of a long argument.
    pub fn pieces(&mut self, length: u64) -> impl Stream<Item = Result<Bytes, Failure>> {
        stream::try_unfold((self, length), async |(this, left)| {
            if left == 0 {
                return Ok(None);
            }
            let mut piece = BytesMut::with_capacity(left.min(4 * MAX_WORD_BYTES) as usize);
            match (&mut this.reader).take(left).read_buf(&mut piece).await.map_err(broke_off)? {
                0 => Err(malformed("the value ended early")),
                read => Ok(Some((piece.freeze(), (this, left - read as u64)))),
            }
        })
    }

    /// Once all pieces of its long argument have been read: the rest of a command. An empty word takes their place.
    pub async fn finish(&mut self, command: &mut Command) -> Result<(), Failure> {
        self.read_line_end().await?;
        command.long = None;
        command.words.push(Bytes::new());
        self.read_words(command).await?;
        command.long.map_or(Ok(()), |_| Err(malformed("only a value may be this long")))
    }

    async fn read_words(&mut self, command: &mut Command) -> Result<(), Failure> {
        let mut bytes = 0;
        while command.left > 0 {
            self.read_line().await?;
            let length = self.number(b'$').ok_or_else(|| malformed("invalid bulk length"))?;
            command.left -= 1;
            if length > MAX_WORD_BYTES {
                command.long = Some(length);
                break;
            }
            bytes += length;
            if bytes > MAX_COMMAND_BYTES {
                return Err(malformed("the command is too long"));
            }
            let mut word = vec![0; length as usize];
            self.reader.read_exact(&mut word).await.map_err(broke_off)?;
            self.read_line_end().await?;
            command.words.push(word.into());
        }
        Ok(())
    }

    async fn read_line(&mut self) -> Result<(), Failure> {
        self.line.clear();
        (&mut self.reader).take(MAX_LINE_BYTES).read_until(b'\n', &mut self.line).await.map_err(broke_off)?;
        if self.line.ends_with(b"\n") { Ok(()) } else { Err(malformed("a line is too long, or has no end")) }
    }

    async fn read_line_end(&mut self) -> Result<(), Failure> {
        let mut end = [0; 2];
        self.reader.read_exact(&mut end).await.map_err(broke_off)?;
        if end == *b"\r\n" { Ok(()) } else { Err(malformed("an argument is longer than it said")) }
    }

    fn number(&self, marker: u8) -> Option<u64> {
        str::from_utf8(self.line.strip_prefix(&[marker])?.strip_suffix(b"\r\n")?).ok()?.parse().ok()
    }

    fn inline(&self) -> Result<Command, Failure> {
        let words = self.line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
        let words: Vec<_> = words.map(Bytes::copy_from_slice).collect();
        // A web page can make a browser post to loopback, and the lines of its body would pass for commands.
        if words.last().is_some_and(|last| last.starts_with(b"HTTP/")) {
            return Err(malformed("this port speaks Redis, not HTTP"));
        }
        Ok(Command { words, ..Default::default() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use futures_util::{FutureExt, TryStreamExt};
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};
    use redis_protocol::resp2::{encode::extend_encode, types::BytesFrame};
    use tokio::io::BufReader;

    /// The commands up to the first that fails, from input that arrives in pieces of `size`.
    fn read_all(input: &[u8], size: usize) -> Vec<Vec<Bytes>> {
        let (mut requests, mut commands) = (Requests::new(BufReader::with_capacity(size, input)), Vec::new());
        let mut read = async || {
            let mut command = requests.next().await?;
            if let Some(length) = command.long {
                let (at, pieces): (_, Vec<_>) =
                    (command.words.len(), requests.pieces(length).try_collect().await?);
                requests.finish(&mut command).await?;
                command.words[at] = pieces.concat().into();
            }
            Ok::<_, Failure>(command.words)
        };
        while let Ok(words) = read().now_or_never().unwrap() {
            commands.push(words);
        }
        commands
    }

    fn encoded(commands: &[Vec<Bytes>]) -> Vec<u8> {
        let mut bytes = BytesMut::new();
        for words in commands {
            let frame = BytesFrame::Array(words.iter().cloned().map(BytesFrame::BulkString).collect());
            extend_encode(&mut bytes, &frame, false).unwrap();
        }
        bytes.into()
    }

    fn commands() -> impl Strategy<Value = Vec<Vec<Bytes>>> {
        let word = vec(prop_oneof![any::<u8>(), prop::sample::select(&b"*$\r\n-1"[..])], 0..12);
        vec(vec(word.prop_map(Bytes::from), 1..5), 1..4)
    }

    #[test]
    fn a_long_value_comes_in_pieces_and_its_options_after_it() {
        let command = ["SET".into(), "k".into(), vec![7; 700_000].into(), "EX".into(), "9".into()].to_vec();
        let commands = [command, vec!["PING".into()]];
        assert_eq!(read_all(&encoded(&commands), 1000), commands);
    }

    #[test]
    fn nesting_huge_counts_and_http_end_the_connection() {
        let nested = "*1\r\n".repeat(100_000);
        for input in
            [&nested, "*-1\r\n", "*99999\r\n", "*1\r\n$1\r\nab\r\n", "POST / HTTP/1.1\r\nSET a b\r\n"]
        {
            assert_eq!(read_all(input.as_bytes(), 64), Vec::<Vec<Bytes>>::new(), "{input:.20}");
        }
        assert_eq!(read_all(b"get  k\n", 64), [["get", "k"]]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..Default::default() })]

        #[test]
        fn what_a_library_encodes_is_read_back_in_pieces_of_any_size(commands in commands(), size in 1..40usize) {
            prop_assert_eq!(read_all(&encoded(&commands), size), commands);
        }

        #[test]
        fn a_cut_command_is_never_run(commands in commands(), cut: prop::sample::Index) {
            let bytes = encoded(&commands);
            let read = read_all(&bytes[..cut.index(bytes.len())], 16);
            prop_assert!(read.len() < commands.len() && commands.starts_with(&read));
        }

        #[test]
        fn damage_spares_the_commands_before_it(commands in commands(), at: prop::sample::Index, junk in vec(any::<u8>(), 1..4)) {
            let (sound, mut damaged) = (encoded(&commands), encoded(&commands));
            let at = at.index(damaged.len());
            damaged.splice(at..=at, junk);
            prop_assert!(read_all(&[sound, damaged].concat(), 16).starts_with(&commands));
        }
    }
}
