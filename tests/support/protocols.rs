//! Plain clients of the protocols that other tools speak. They show each reply as it came, which a library would not.

use crate::Daemon;
use bazel_remote_apis::{
    build::bazel::remote::execution::v2::{
        action_cache_client::ActionCacheClient,
        content_addressable_storage_client::ContentAddressableStorageClient, *,
    },
    google::bytestream::byte_stream_client::ByteStreamClient,
};
use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    time::Duration,
};
use tonic::{
    Request, Status,
    service::{Interceptor, interceptor::InterceptedService},
    transport::{Channel, Endpoint},
};

pub const FLAGS: [&str; 4] = ["--cache-http", "127.0.0.1:0", "--cache-redis", "127.0.0.1:0"];

/// A connection with a patience that only a failing test comes to the end of.
pub struct Socket(pub BufReader<TcpStream>);

impl Daemon {
    /// To the listener that was last bound for `scheme`.
    pub fn connect(&self, scheme: &str) -> Socket {
        let (log, words) = (self.log(), format!("other tools url=\"{scheme}://"));
        let address = log.rsplit_once(&words).unwrap().1.split('"').next().unwrap();
        let stream = TcpStream::connect(address).unwrap();
        stream
            .set_read_timeout(Some(Duration::from_secs(100)))
            .and_then(|()| stream.set_nodelay(true))
            .unwrap();
        Socket(BufReader::new(stream))
    }

    /// One request on a connection of its own. An empty token is none.
    pub fn http(&self, token: &str, method_and_path: &str, body: &[u8]) -> (u16, Vec<u8>) {
        self.connect("http").request(method_and_path, &format!("Authorization: Bearer {token}\r\n"), body)
    }

    /// Logged in, unless the token is empty.
    pub fn redis(&self, namespace: &str, token: &str) -> Socket {
        let mut socket = self.connect("redis");
        assert!(token.is_empty() || socket.command(&["AUTH", namespace, token]) == "+OK");
        socket
    }
}

impl Socket {
    /// The daemon may have closed it.
    pub fn send(&mut self, bytes: impl AsRef<[u8]>) {
        let _ = self.0.get_mut().write_all(bytes.as_ref());
    }

    /// Without its end. Empty once the connection is closed.
    pub fn line(&mut self) -> String {
        let mut line = String::new();
        if let Err(error) = self.0.read_line(&mut line) {
            assert_eq!(error.kind(), std::io::ErrorKind::ConnectionReset);
        }
        line.trim_end().into()
    }

    pub fn bytes(&mut self, length: usize) -> Vec<u8> {
        let mut bytes = vec![0; length];
        self.0.read_exact(&mut bytes).map(|()| bytes).unwrap()
    }

    pub fn send_request(&mut self, method_and_path: &str, headers: &str, body: &[u8]) {
        let headers = headers.replace("Authorization: Bearer \r\n", "");
        let head = format!(
            "{method_and_path} HTTP/1.1\r\nHost: localhost\r\n{headers}Content-Length: {}\r\n\r\n",
            body.len()
        );
        self.send([head.as_bytes(), body].concat());
    }

    /// The status and the length of the body.
    pub fn head(&mut self) -> (u16, usize) {
        let (status, mut length) = (self.line().split(' ').nth(1).unwrap().parse().unwrap(), 0);
        while let Some((name, value)) = self.line().split_once(": ") {
            length = if name == "content-length" { value.parse().unwrap() } else { length };
        }
        (status, length)
    }

    pub fn response(&mut self) -> (u16, Vec<u8>) {
        let (status, length) = self.head();
        (status, self.bytes(length))
    }

    pub fn request(&mut self, method_and_path: &str, headers: &str, body: &[u8]) -> (u16, Vec<u8>) {
        self.send_request(method_and_path, headers, body);
        self.response()
    }

    pub fn send_command(&mut self, words: &[&str]) {
        let arguments: String = words.iter().map(|word| format!("${}\r\n{word}\r\n", word.len())).collect();
        self.send(format!("*{}\r\n{arguments}", words.len()));
    }

    /// Its first line; but a string is `$` and its content, and the elements of anything follow after spaces.
    pub fn reply(&mut self) -> String {
        let line = self.line();
        match (line.get(..1), line.get(1..).and_then(|count| count.parse::<usize>().ok())) {
            (Some("$"), Some(length)) => {
                format!("${}", String::from_utf8_lossy(&self.bytes(length + 2)[..length]))
            }
            (Some(kind @ ("*" | ">" | "%")), Some(count)) => {
                (0..count * if kind == "%" { 2 } else { 1 }).fold(line, |text, _| text + " " + &self.reply())
            }
            _ => line,
        }
    }

    pub fn command(&mut self, words: &[&str]) -> String {
        self.send_command(words);
        self.reply()
    }
}

#[derive(Clone)]
pub struct Bearer(String);

impl Interceptor for Bearer {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        if !self.0.is_empty() {
            request.metadata_mut().insert("authorization", format!("Bearer {}", self.0).parse().unwrap());
        }
        Ok(request)
    }
}

pub type Transport = InterceptedService<Channel, Bearer>;

/// Bazel's remote API, with the instance `bazel`.
pub struct Remote {
    pub transport: Transport,
    pub actions: ActionCacheClient<Transport>,
    pub blobs: ContentAddressableStorageClient<Transport>,
    pub streams: ByteStreamClient<Transport>,
}

pub fn sha256(bytes: &[u8]) -> Digest {
    let hash = ring::digest::digest(&ring::digest::SHA256, bytes);
    Digest {
        hash: hash.as_ref().iter().map(|byte| format!("{byte:02x}")).collect(),
        size_bytes: bytes.len() as i64,
    }
}

/// One that has a file of this content.
pub fn result_with(content: &[u8]) -> ActionResult {
    let file = OutputFile { path: "out".into(), digest: Some(sha256(content)), ..Default::default() };
    ActionResult { output_files: vec![file], ..Default::default() }
}

impl Remote {
    pub async fn new(daemon: &Daemon, token: &str) -> Remote {
        let channel = Endpoint::from_shared(daemon.address().to_owned()).unwrap().connect().await.unwrap();
        let transport = InterceptedService::new(channel, Bearer(token.into()));
        Remote {
            actions: ActionCacheClient::new(transport.clone()),
            blobs: ContentAddressableStorageClient::new(transport.clone()),
            streams: ByteStreamClient::new(transport.clone()),
            transport,
        }
    }

    pub async fn get(&mut self, action: &str) -> Result<ActionResult, Status> {
        let request =
            GetActionResultRequest { action_digest: Some(sha256(action.as_bytes())), ..Default::default() };
        Ok(self.actions.get_action_result(request).await?.into_inner())
    }

    pub async fn update(&mut self, action: &str, result: ActionResult) -> Result<ActionResult, Status> {
        let (action_digest, action_result) = (Some(sha256(action.as_bytes())), Some(result));
        let request = UpdateActionResultRequest { action_digest, action_result, ..Default::default() };
        Ok(self.actions.update_action_result(request).await?.into_inner())
    }

    /// Gives the code for each.
    pub async fn upload_as(&mut self, blobs: &[(Digest, &[u8])]) -> Result<Vec<i32>, Status> {
        let blob = |(digest, data): &(Digest, &[u8])| batch_update_blobs_request::Request {
            digest: Some(digest.clone()),
            data: data.to_vec(),
            compressor: 0,
        };
        let request =
            BatchUpdateBlobsRequest { requests: blobs.iter().map(blob).collect(), ..Default::default() };
        let responses = self.blobs.batch_update_blobs(request).await?.into_inner().responses;
        Ok(responses.into_iter().map(|response| response.status.unwrap().code).collect())
    }

    pub async fn upload(&mut self, content: &[u8]) {
        assert_eq!(self.upload_as(&[(sha256(content), content)]).await.unwrap(), [0]);
    }

    pub async fn has(&mut self, content: &[u8]) -> bool {
        let request = FindMissingBlobsRequest { blob_digests: vec![sha256(content)], ..Default::default() };
        self.blobs.find_missing_blobs(request).await.unwrap().into_inner().missing_blob_digests.is_empty()
    }
}
