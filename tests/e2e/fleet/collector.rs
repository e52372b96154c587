//! A receiver of OTLP over HTTP, which reads what it gets with OpenTelemetry's own messages.

use opentelemetry_proto::tonic::{
    collector::trace::v1::ExportTraceServiceRequest,
    common::v1::{KeyValue, any_value::Value},
};
use prost::Message;
use std::{
    collections::BTreeMap,
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
};

pub struct Collector {
    pub url: String,
    exports: Arc<Mutex<Vec<Export>>>,
}

#[derive(Clone)]
pub struct Export {
    /// The request's first line and its headers.
    pub head: String,
    pub body: Vec<u8>,
}

#[derive(Debug)]
pub struct Span {
    pub name: String,
    pub trace: String,
    pub id: String,
    pub parent: String,
    /// Its own, and its node's.
    pub attributes: BTreeMap<String, String>,
}

impl Collector {
    pub fn start() -> Collector {
        let (listener, exports) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::default());
        let collector = Collector {
            url: format!("http://{}", listener.local_addr().unwrap()),
            exports: Arc::clone(&exports),
        };
        thread::spawn(move || {
            for connection in listener.incoming().flatten() {
                let exports = exports.clone();
                thread::spawn(move || serve(connection, &exports));
            }
        });
        collector
    }

    pub fn exports(&self) -> Vec<Export> {
        self.exports.lock().unwrap().clone()
    }

    pub fn spans(&self) -> Vec<Span> {
        let decode =
            |export: Export| ExportTraceServiceRequest::decode(&export.body[..]).unwrap().resource_spans;
        let mut spans = Vec::new();
        for node in self.exports().into_iter().flat_map(decode) {
            let resource = node.resource.unwrap().attributes;
            spans.extend(node.scope_spans.into_iter().flat_map(|scope| scope.spans).map(|span| Span {
                name: span.name,
                trace: hex(&span.trace_id),
                id: hex(&span.span_id),
                parent: hex(&span.parent_span_id),
                attributes: span.attributes.iter().chain(&resource).map(as_text).collect(),
            }));
        }
        spans
    }
}

fn serve(connection: TcpStream, exports: &Mutex<Vec<Export>>) -> Option<()> {
    let mut reader = BufReader::new(&connection);
    loop {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            reader.read_line(&mut head).ok().filter(|size| *size > 0)?;
        }
        let size = head.lines().find_map(|line| line.strip_prefix("content-length: "))?;
        let mut body = vec![0; size.parse().ok()?];
        reader.read_exact(&mut body).ok()?;
        exports.lock().unwrap().push(Export { head, body });
        (&connection).write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n").ok()?;
    }
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn as_text(attribute: &KeyValue) -> (String, String) {
    let text = match attribute.value.clone().and_then(|value| value.value) {
        Some(Value::StringValue(text)) => text,
        Some(Value::IntValue(number)) => number.to_string(),
        other => format!("{other:?}"),
    };
    (attribute.key.clone(), text)
}
