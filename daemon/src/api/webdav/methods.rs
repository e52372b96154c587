//! What each method does, and the form of its answer.

use super::path::Resource;
use crate::caches::{Asker, Cache, Terms, Writer};
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream::BoxStream};
use http_body_util::BodyExt;
use hyper::{
    HeaderMap, Request, Response, StatusCode,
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

fn say(status: StatusCode, kind: &'static str, content: String) -> Reply {
    reply(status, kind, &Body::from_bytes(content.into()))
}

pub fn text(status: StatusCode, why: &str) -> Reply {
    say(status, "text/plain; charset=utf-8", if why.is_empty() { String::new() } else { format!("{why}\n") })
}

fn bare(status: StatusCode) -> Reply {
    text(status, "")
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
            _ if request.uri().query().is_some() => {
                text(StatusCode::BAD_REQUEST, "a key is a path, with no query")
            }
            (_, Resource::Unchecked) => {
                text(StatusCode::BAD_REQUEST, "a blob's hash is SHA-256, BLAKE3 or SHA-1")
            }
            ("OPTIONS", _) => with_methods(bare(StatusCode::OK)),
            ("PROPFIND", Resource::Folder) => properties(request.uri().path(), None),
            ("MKCOL", _) => cache?.writer("MKCOL").map(|_| bare(StatusCode::CREATED))?,
            ("GET" | "HEAD" | "PUT" | "DELETE", Resource::Folder) => text(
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
            ("PUT", _) if let Some(refusal) = refusal_of(request.headers()) => refusal,
            ("PUT", Resource::Blob(hash)) => {
                let cache = cache?;
                let writer = cache.writer("PUT")?;
                writer
                    .put_blob(&hash, receive(request, writer).await?)
                    .await
                    .map(|()| bare(StatusCode::CREATED))?
            }
            ("PUT", Resource::Value { key, may_be_action }) => {
                let (cache, terms) = (cache?, Terms { may_be_action, life: None });
                let writer = cache.writer("PUT")?;
                writer
                    .put(&key, receive(request, writer).await?, terms)
                    .await
                    .map(|()| bare(StatusCode::CREATED))?
            }
            ("DELETE", Resource::Blob(hash)) => removed(cache?.writer("DELETE")?.remove_blob(&hash).await?),
            ("DELETE", Resource::Value { key, .. }) => removed(cache?.writer("DELETE")?.remove(&key).await?),
            _ => with_methods(text(StatusCode::METHOD_NOT_ALLOWED, &format!("the methods are {METHODS}"))),
        })
    };
    answered.await.unwrap_or_else(|Failure { fault, summary, .. }| text(status_of(fault), &summary))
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
        Resource::Folder | Resource::Unchecked => None,
    })
}

/// For a `PUT` that would do something else than its client means, if these headers were passed over.
fn refusal_of(headers: &HeaderMap) -> Option<Reply> {
    if [header::CONTENT_RANGE, header::IF_MATCH, header::IF_NONE_MATCH]
        .iter()
        .any(|name| headers.contains_key(name))
    {
        return Some(text(StatusCode::BAD_REQUEST, "a value is written whole, and on no condition"));
    }
    let is_encoded = headers.get(header::CONTENT_ENCODING).is_some_and(|encoding| encoding != "identity");
    is_encoded
        .then(|| text(StatusCode::UNSUPPORTED_MEDIA_TYPE, "a value is written without Content-Encoding"))
}

async fn receive(request: &mut Request<Incoming>, writer: Writer<'_>) -> Result<Body, Failure> {
    let broke_off = |error| Failure::new(Fault::Request, format!("the upload broke off: {error}"));
    let upload = writer.begin(request.body().size_hint().exact())?;
    upload.receive(request.body_mut().into_data_stream().map_err(broke_off)).await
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
    let xml = format!(
        "<?xml version=\"1.0\" encoding=\"utf-8\"?>\n<D:multistatus xmlns:D=\"DAV:\"><D:response><D:href>{href}</D:href>\
         <D:propstat><D:prop><D:getlastmodified>Thu, 01 Jan 1970 00:00:00 GMT</D:getlastmodified>{kind}</D:prop>\
         <D:status>HTTP/1.1 200 OK</D:status></D:propstat></D:response></D:multistatus>\n"
    );
    say(StatusCode::MULTI_STATUS, "application/xml; charset=utf-8", xml)
}
