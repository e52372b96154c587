//! What each command does.

use super::{
    requests::Command,
    session::{Session, Trouble},
};
use crate::caches::{Asker, Cache, Terms, Tool};
use bytes::Bytes;
use kiln_proto::{Failure, Fault};
use kiln_store::Body;
use std::{pin::pin, str::FromStr, time::Duration};
use tokio::time::timeout;

/// What is claimed in `HELLO` and `INFO`: the first version with RESP 3 and users.
const REDIS_VERSION: &str = "6.0.0";

/// redis-py gives up after five seconds in which nothing arrives.
const SIGN_OF_LIFE_PERIOD: Duration = Duration::from_secs(2);

/// Of a value that is read only to be dropped. Redis itself takes no longer one.
const MAX_SKIPPED_BYTES: u64 = 512 << 20;

const COMMANDS: [&str; 15] = [
    "GET", "MGET", "SET", "SETEX", "PSETEX", "DEL", "UNLINK", "EXISTS", "AUTH", "HELLO", "SELECT", "PING",
    "ECHO", "CLIENT", "INFO",
];

fn refuse<T>(text: impl Into<String>) -> Result<T, Trouble> {
    Err(Trouble::Refused(text.into()))
}

fn number<T: FromStr>(word: &[u8]) -> Result<T, Trouble> {
    let number = str::from_utf8(word).ok().and_then(|text| text.parse().ok());
    number.map_or_else(|| refuse("ERR value is not an integer or out of range"), Ok)
}

fn is(word: &[u8], name: &str) -> bool {
    word.eq_ignore_ascii_case(name.as_bytes())
}

/// How long the value of a `SET`, `SETEX` or `PSETEX` is to last.
fn life_of(name: &str, words: &[Bytes]) -> Result<Option<Duration>, Trouble> {
    let (amount, milliseconds) = match (name, words) {
        ("SET", [_, _, _]) => return Ok(None),
        ("SETEX", [_, _, amount, _]) => (amount, 1000),
        ("PSETEX", [_, _, amount, _]) => (amount, 1),
        ("SET", [_, _, _, unit, amount]) if is(unit, "EX") => (amount, 1000),
        ("SET", [_, _, _, unit, amount]) if is(unit, "PX") => (amount, 1),
        _ => return refuse("ERR syntax error; of the options of SET, kiln has EX and PX"),
    };
    // In microseconds it must fit in 64 bits.
    match number::<i64>(amount)?.checked_mul(1000 * milliseconds) {
        Some(life @ 1..) => Ok(Some(Duration::from_micros(life as u64))),
        _ => refuse(format!("ERR invalid expire time in '{}' command", name.to_lowercase())),
    }
}

/// Some clients raise an error that nothing catches, or will not start. What fails for them is a miss, or a write that
/// is dropped; the daemon's counters and log still have it.
fn is_hidden_from(tool: Tool, failure: &Failure) -> bool {
    if failure.fault == Fault::Unauthenticated { tool.has_no_token() } else { tool.raises_errors() }
}

impl Session {
    pub async fn execute(&mut self, command: Command) -> Result<(), Trouble> {
        let first = command.words.first();
        let name =
            COMMANDS.into_iter().find(|name| first.is_some_and(|word| is(word, name))).unwrap_or_default();
        let value_at = match name {
            "SET" => Some(2),
            "SETEX" | "PSETEX" => Some(3),
            _ => None,
        };
        if command.long.is_some() && value_at != Some(command.words.len()) {
            return Err(Trouble::Fatal("ERR Protocol error: only a value may be this long".into()));
        }
        if let Some(at) = value_at.filter(|at| command.long.is_some() || *at < command.words.len()) {
            return self.set(name, command, at).await;
        }
        let Some((first, arguments)) = command.words.split_first() else { return Ok(()) };
        match (name, arguments) {
            ("GET", [key]) => {
                let value = self.get(name, key, true).await?;
                self.replies.value(value.as_ref()).await?
            }
            ("MGET", keys @ [_, ..]) => self.get_many(keys).await?,
            ("EXISTS", keys @ [_, ..]) => {
                let (cache, mut count) = (self.open_cache(name)?, 0);
                for key in keys {
                    count += i64::from(cache.peek(key).await?.is_some());
                }
                self.replies.integer(count)
            }
            ("DEL" | "UNLINK", keys @ [_, ..]) => {
                let (cache, mut count) = (self.open_cache(name)?, 0);
                for key in keys {
                    count += i64::from(cache.writer(name)?.remove(key).await?);
                }
                self.replies.integer(count)
            }
            ("AUTH", [password]) => self.log_in(b"", password).map(|()| self.replies.status("OK"))?,
            ("AUTH", [user, password]) => self.log_in(user, password).map(|()| self.replies.status("OK"))?,
            ("HELLO", _) => self.hello(arguments)?,
            ("SELECT", [database]) => {
                self.database = number(database)?;
                self.replies.status("OK")
            }
            ("PING", []) => self.replies.status("PONG"),
            ("PING" | "ECHO", [text]) => self.replies.string(text.clone()),
            ("CLIENT", [what, rest @ ..]) if is(what, "SETINFO") || is(what, "SETNAME") => {
                if let [name, version] = rest && is(name, "LIB-VER") {
                    self.library_version = version.split(|byte| *byte == b'.').next().and_then(|major| number(major).ok());
                }
                self.replies.status("OK")
            }
            ("CLIENT", [_, ..]) => return refuse("ERR unknown subcommand; kiln has SETINFO and SETNAME"),
            ("INFO", _) => self.replies.string(format!(
                "# Server\r\nredis_version:{REDIS_VERSION}\r\nredis_mode:standalone\r\nkiln_version:{}\r\nloading:0\r\n",
                env!("CARGO_PKG_VERSION")
            )),
            ("", _) if is(first, "QUIT") => {
                self.replies.status("OK");
                return Err(Trouble::Closed);
            }
            ("", _) => return refuse(format!("ERR unknown command '{:.64}'", String::from_utf8_lossy(first))),
            _ => return refuse(format!("ERR wrong number of arguments for '{}' command", name.to_lowercase())),
        }
        Ok(())
    }

    fn hello(&mut self, arguments: &[Bytes]) -> Result<(), Trouble> {
        let (is_resp3, mut options) = match arguments {
            [] => (self.replies.is_resp3, arguments),
            [version, options @ ..] if version == "2" || version == "3" => (version == "3", options),
            _ => return refuse("NOPROTO unsupported protocol version"),
        };
        loop {
            options = match options {
                [] => break,
                [option, user, password, rest @ ..] if is(option, "AUTH") => {
                    self.log_in(user, password).map(|()| rest)?
                }
                [option, _, rest @ ..] if is(option, "SETNAME") => rest,
                _ => return refuse("ERR syntax error in HELLO's options"),
            };
        }
        let replies = &mut self.replies;
        replies.is_resp3 = is_resp3;
        replies.begin_map(7);
        let texts = ["server", "redis", "version", REDIS_VERSION, "mode", "standalone", "role", "master"];
        texts.into_iter().for_each(|text| replies.string(text));
        for (name, number) in [("proto", if is_resp3 { 3 } else { 2 }), ("id", 1)] {
            replies.string(name);
            replies.integer(number);
        }
        replies.string("modules");
        replies.begin_array(0);
        Ok(())
    }

    /// Only a key that is asked for `alone` may be waited for: no sign of life can go into the middle of an array.
    async fn get(&mut self, method: &str, key: &[u8], alone: bool) -> Result<Option<Body>, Trouble> {
        let tool = Tool::of_redis_key(key);
        let found = match self.open_cache(method) {
            Ok(cache) => self.look_up(&cache, key, if alone { tool } else { Tool::Unknown }).await?,
            Err(failure) => Err(failure),
        };
        match found {
            Err(failure) if is_hidden_from(tool, &failure) || tool == Tool::SccacheCheck => Ok(None),
            other => Ok(other?),
        }
    }

    async fn look_up(
        &mut self,
        cache: &Cache,
        key: &[u8],
        tool: Tool,
    ) -> Result<Result<Option<Body>, Failure>, Trouble> {
        // redis-py 5 on hiredis takes a push for its reply, and only from 8 on is there a timeout that the user has not set.
        let gets_pushes = self.replies.is_resp3 && self.library_version != Some(5);
        let is_impatient = !gets_pushes && self.library_version.is_some_and(|major| major >= 8);
        let asker = Asker {
            timeout: is_impatient.then_some(2 * SIGN_OF_LIFE_PERIOD),
            ..Asker::new(tool, &self.connection)
        };
        let mut found = pin!(cache.get(key, &asker));
        loop {
            if let Ok(found) = timeout(SIGN_OF_LIFE_PERIOD, &mut found).await {
                return Ok(found.map(|item| item.map(|item| item.body)));
            }
            if gets_pushes && tool.patience().is_some() {
                self.replies.sign_of_life();
                self.replies.send().await?;
            }
        }
    }

    async fn get_many(&mut self, keys: &[Bytes]) -> Result<(), Trouble> {
        let first = self.get("MGET", &keys[0], keys.len() == 1).await?;
        self.replies.begin_array(keys.len());
        self.replies.value(first.as_ref()).await?;
        for key in &keys[1..] {
            let value = self.get("MGET", key, false).await.unwrap_or_default();
            self.replies.value(value.as_ref()).await?;
        }
        Ok(())
    }

    /// The value is word number `at`, or is yet to be read.
    async fn set(&mut self, name: &str, mut command: Command, at: usize) -> Result<(), Trouble> {
        let (key, caches) = (command.words[1].clone(), self.node.caches.clone());
        let (tool, cache) = (Tool::of_redis_key(&key), self.open_cache(name));
        // Only sccache does better for knowing that it may not write: it stops trying.
        let is_hidden = |failure: &Failure| {
            is_hidden_from(tool, failure) || failure.fault == Fault::Denied && tool != Tool::SccacheCheck
        };
        // A connection that ends is the one failure that those clients do bear.
        let broke_off =
            |failure| if tool.raises_errors() { Trouble::Closed } else { Trouble::fatal(failure) };
        let writer = cache.as_ref().map_err(Failure::clone).and_then(|cache| cache.writer(name));
        let upload = writer.and_then(|writer| writer.begin(command.long).map(|upload| (writer, upload)));
        let received = match (upload, command.long) {
            (Ok((writer, _)), None) => Ok((writer, Body::from_bytes(command.words[at].clone()))),
            (Ok((writer, upload)), Some(length)) => {
                Ok((writer, upload.receive(self.requests.pieces(length)).await.map_err(broke_off)?))
            }
            (Err(failure), Some(length @ ..=MAX_SKIPPED_BYTES)) if is_hidden(&failure) => {
                let skipped = caches.read_in_time(self.requests.pieces(length), (), async |(), _| Ok(()));
                skipped.await.map_err(broke_off).map(|()| Err(failure))?
            }
            (Err(failure), Some(_)) => return Err(broke_off(failure)),
            (Err(failure), None) => Err(failure),
        };
        if command.long.is_some() {
            let finished = timeout(caches.max_stall, self.requests.finish(&mut command)).await;
            finished.map_err(|_| Trouble::Closed)?.map_err(Trouble::fatal)?;
        }
        let terms = Terms { life: life_of(name, &command.words)?, may_be_action: false };
        match async {
            let (writer, body) = received?;
            writer.put(&key, body, terms).await
        }
        .await
        {
            Err(failure) if !is_hidden(&failure) => return Err(failure.into()),
            _ => self.replies.status("OK"),
        }
        Ok(())
    }
}
