//! What each method does, and the form of its answer.

use super::path::Resource;
use crate::caches::{Asker, Cache, Terms};
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream::BoxStream};
use http_body_util::BodyExt;
use hyper::{
    Request, Response, StatusCode,
    body::{Body as _, Frame, Incoming, SizeHint},
    header::{self, HeaderValue},
};
use kiln_proto::{Failure, Fault};
use kiln_store::Body;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use std::{
    io,
    pin::Pin,
    task::{Context, Poll, ready},
};
use tokio_util::task::task_tracker::TaskTrackerToken;

const METHODS: &str = "GET, HEAD, PUT, DELETE, OPTIONS, PROPFIND, MKCOL";
const MARKUP: &AsciiSet = &CONTROLS.add(b'<').add(b'>').add(b'&').add(b'"').add(b'\'');

pub type Reply = Response<Content>;

/// A body whose length is known.
pub struct Content {
    pieces: BoxStream<'static, io::Result<Bytes>>,
    left: u64,
    _replying: Option<TaskTrackerToken>,
}

impl Content {
    pub fn keeping(self, replying: TaskTrackerToken) -> Content {
        Content { _replying: Some(replying), ..self }
    }
}

impl hyper::body::Body for Content {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let piece = ready!(self.pieces.poll_next_unpin(context));
        Poll::Ready(
            piece.map(|piece| piece.inspect(|piece| self.left -= piece.len() as u64).map(Frame::data)),
        )
    }

    fn is_end_stream(&self) -> bool {
        self.left == 0
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.left)
    }
}

fn reply(status: StatusCode, kind: &'static str, body: &Body) -> Reply {
    let mut reply = Response::new(Content { pieces: body.pieces(), left: body.size, _replying: None });
    *reply.status_mut() = status;
    reply.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(kind));
    reply
}

fn say(status: StatusCode, kind: &'static str, text: String) -> Reply {
    reply(status, kind, &Body::from_bytes(text.into()))
}

pub fn refuse(status: StatusCode, why: &str) -> Reply {
    say(status, "text/plain; charset=utf-8", if why.is_empty() { String::new() } else { format!("{why}\n") })
}

fn bare(status: StatusCode) -> Reply {
    refuse(status, "")
}

fn with_methods(mut reply: Reply) -> Reply {
    reply.headers_mut().insert(header::ALLOW, HeaderValue::from_static(METHODS));
    reply.headers_mut().insert("dav", HeaderValue::from_static("1"));
    reply
}

/// `cache` is an error where the path has no valid namespace, which only some methods need.
pub async fn answer(
    request: &mut Request<Incoming>,
    cache: Result<Cache, Failure>,
    resource: Resource,
    asker: Asker,
) -> Reply {
    let answered = async {
        Ok::<_, Failure>(match (request.method().as_str(), resource) {
            ("OPTIONS", _) => with_methods(bare(StatusCode::OK)),
            ("PROPFIND", Resource::Folder) => properties(request.uri().path(), None),
            ("MKCOL", _) => cache?.writer("MKCOL").map(|_| bare(StatusCode::CREATED))?,
            ("GET" | "HEAD" | "PUT" | "DELETE", Resource::Folder) => refuse(
                StatusCode::BAD_REQUEST,
                "a path is /NAMESPACE/KEY, so end the cache's address with a namespace",
            ),
            ("GET", Resource::Blob(hash)) => found(cache?.get_blob(&hash).await),
            ("GET", Resource::Value { key, .. }) => {
                found(cache?.get(&key, &asker).await?.map(|item| item.body))
            }
            ("HEAD", resource) => {
                let body = peek(&cache?, resource).await?;
                let (length, mut reply) = (body.as_ref().map_or(0, |body| body.size), found(body));
                reply.headers_mut().insert(header::CONTENT_LENGTH, length.into());
                reply
            }
            ("PROPFIND", resource) => match peek(&cache?, resource).await? {
                Some(body) => properties(request.uri().path(), Some(body.size)),
                None => bare(StatusCode::NOT_FOUND),
            },
            ("PUT", resource) => put(request, &cache?, resource).await?,
            ("DELETE", Resource::Blob(hash)) => removed(cache?.writer("DELETE")?.remove_blob(&hash).await?),
            ("DELETE", Resource::Value { key, .. }) => removed(cache?.writer("DELETE")?.remove(&key).await?),
            _ => with_methods(refuse(StatusCode::METHOD_NOT_ALLOWED, &format!("the methods are {METHODS}"))),
        })
    };
    answered.await.unwrap_or_else(|Failure { fault, summary, .. }| refuse(status_of(fault), &summary))
}

fn status_of(fault: Fault) -> StatusCode {
    match fault {
        Fault::Request => StatusCode::BAD_REQUEST,
        Fault::Unauthenticated => StatusCode::UNAUTHORIZED,
        Fault::Denied => StatusCode::FORBIDDEN,
        Fault::Timeout => StatusCode::REQUEST_TIMEOUT,
        Fault::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
        Fault::Busy | Fault::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
        _ => StatusCode::INTERNAL_SERVER_ERROR,
    }
}

fn found(body: Option<Body>) -> Reply {
    body.map_or_else(
        || bare(StatusCode::NOT_FOUND),
        |body| reply(StatusCode::OK, "application/octet-stream", &body),
    )
}

fn removed(was_there: bool) -> Reply {
    bare(if was_there { StatusCode::NO_CONTENT } else { StatusCode::NOT_FOUND })
}

async fn peek(cache: &Cache, resource: Resource) -> Result<Option<Body>, Failure> {
    Ok(match resource {
        Resource::Blob(hash) => cache.peek_blob(&hash).await,
        Resource::Value { key, .. } => cache.peek(&key).await?.map(|item| item.body),
        Resource::Folder => None,
    })
}

async fn put(request: &mut Request<Incoming>, cache: &Cache, resource: Resource) -> Result<Reply, Failure> {
    let (writer, headers) = (cache.writer("PUT")?, request.headers());
    // Stored as it came, either would be served as if it were the whole value.
    if headers.contains_key(header::CONTENT_RANGE) {
        return Ok(refuse(StatusCode::BAD_REQUEST, "a value is written whole, without Content-Range"));
    }
    if headers.get(header::CONTENT_ENCODING).is_some_and(|encoding| encoding != "identity") {
        return Ok(refuse(StatusCode::UNSUPPORTED_MEDIA_TYPE, "a value is written without Content-Encoding"));
    }
    let size = request.body().size_hint().exact();
    let broke_off = |error| Failure::new(Fault::Request, format!("the upload broke off: {error}"));
    let body = writer.begin(size)?.receive(request.body_mut().into_data_stream().map_err(broke_off)).await?;
    match resource {
        Resource::Blob(hash) => writer.put_blob(&hash, body).await?,
        Resource::Value { key, may_be_action } => {
            writer.put(&key, body, Terms { may_be_action, life: None }).await?
        }
        Resource::Folder => return Ok(bare(StatusCode::BAD_REQUEST)),
    }
    Ok(bare(StatusCode::CREATED))
}

/// Of a file of `size`, or of a folder. sccache insists on a time, and makes no use of it.
fn properties(path: &str, size: Option<u64>) -> Reply {
    let (href, kind) = (
        utf8_percent_encode(path, MARKUP),
        match size {
            Some(size) => format!("<D:getcontentlength>{size}</D:getcontentlength><D:resourcetype/>"),
            None => "<D:resourcetype><D:collection/></D:resourcetype>".into(),
        },
    );
    let text = format!(
        "<?xml version=\"1.0\" encoding=\"utf-8\"?>\n<D:multistatus xmlns:D=\"DAV:\"><D:response><D:href>{href}</D:href>\
         <D:propstat><D:prop><D:getlastmodified>Thu, 01 Jan 1970 00:00:00 GMT</D:getlastmodified>{kind}</D:prop>\
         <D:status>HTTP/1.1 200 OK</D:status></D:propstat></D:response></D:multistatus>\n"
    );
    say(StatusCode::MULTI_STATUS, "application/xml; charset=utf-8", text)
}
