//! The statuses are those of RFC 9110 and RFC 4918.

use crate::{daemon, guarded, namespace};
use kiln_tests::{modules::noise, protocols::sha256};

#[test]
fn a_value_is_written_replaced_read_and_removed_on_one_connection() {
    let (daemon, large) = (daemon(&[]), noise(1, 3 << 20));
    let mut client = daemon.connect("http");
    let unchecked = format!("PUT /n/cas/{}", "0".repeat(128));
    let mut ask = |request: &str, body: &[u8]| client.request(request, "", body);
    assert_eq!(ask("GET /n/a/k", b"").0, 404);
    assert_eq!([ask("PUT /n/a/k", b"one").0, ask("PUT /n/a/k", &large).0], [201; 2]);
    assert!(ask("GET /n/a/%6b", b"") == (200, large.clone()));
    assert_eq!([ask("GET /other/a/k", b"").0, ask("GET /other/../n/a/k", b"").0], [404; 2]);
    assert_eq!([ask("GET /n/a/k?v=2", b"").0, ask(&unchecked, b"").0], [400; 2]);
    assert_eq!(
        [ask("POST /n/k", b"").0, ask("PUT /n", b"").0, ask("GET /%3Cb%3E/k", b"").0],
        [405, 400, 400]
    );
    client.send_request("HEAD /n/a/k", "", b"");
    assert_eq!(client.head(), (200, large.len()));
    assert_eq!(
        ["DELETE /n/a/k", "DELETE /n/a/k", "GET /n/a/k"].map(|it| client.request(it, "", b"").0),
        [204, 404, 404]
    );
    let counted = namespace(&daemon, "n");
    let counts =
        ["hits", "misses", "writes", "bytes_read", "bytes_written", "entries"].map(|name| &counted[name]);
    assert_eq!(counts, [1, 2, 2, large.len(), large.len() + 3, 0]);
}

#[test]
fn a_body_that_is_cut_encoded_or_partial_is_not_stored_and_a_chunked_one_is() {
    let daemon = daemon(&[]);
    daemon.connect("http").send("PUT /n/k HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\ncut");
    for (header, status) in [("Content-Encoding: gzip\r\n", 415), ("Content-Range: bytes 0-2/9\r\n", 400)] {
        assert_eq!(daemon.connect("http").request("PUT /n/k", header, b"abc").0, status);
    }
    kiln_tests::wait_until("the cut one has failed", || namespace(&daemon, "n")["refusals"] == 1);
    assert_eq!(daemon.http("", "GET /n/k", b"").0, 404);
    let mut client = daemon.connect("http");
    client.send("PUT /n/k HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n2\r\nbc\r\n0\r\n\r\n");
    assert_eq!((client.response().0, daemon.http("", "GET /n/k", b"")), (201, (200, b"abc".into())));
}

#[test]
fn a_blob_must_have_its_hash_and_the_empty_one_is_always_there() {
    let daemon = daemon(&[]);
    let path = |method: &str, content: &[u8]| format!("{method} /n/cas/{}", sha256(content).hash);
    assert_eq!(
        [&b"evil"[..], b"good"].map(|body| daemon.http("", &path("PUT", b"good"), body).0),
        [400, 201]
    );
    assert_eq!(daemon.http("", &path("PUT", b"good"), b"evil").0, 400);
    assert_eq!(daemon.http("", &path("GET", b"good"), b""), (200, b"good".into()));
    assert_eq!(daemon.http("", &path("GET", b""), b""), (200, Vec::new()));
}

#[test]
fn every_folder_exists_and_its_name_stays_text() {
    let (status, text) = daemon(&[]).http("", "PROPFIND /n/a&b'/", b"");
    let text = String::from_utf8(text).unwrap();
    assert!(
        status == 207 && text.contains("<D:href>/n/a%26b%27/</D:href>") && text.contains("<D:collection/>"),
        "{text}"
    );
}

#[test]
fn reading_needs_read_and_writing_needs_the_namespace() {
    let (daemon, [ours, reader]) = guarded(["write:ours", "read"], &[]);
    for (token, request, status) in [
        (&*ours, "PUT /ours/k", 201),
        (&ours, "PUT /other/k", 403),
        (&reader, "GET /ours/k", 200),
        (&reader, "PUT /ours/k", 403),
        (&reader, "DELETE /ours/k", 403),
        (&reader, "MKCOL /ours/a/", 403),
        ("", "GET /ours/k", 401),
        ("wrong", "PROPFIND /ours/", 401),
        // sccache would not start.
        ("wrong", "GET /ours/.sccache_check", 404),
    ] {
        assert_eq!(daemon.http(token, request, b"v").0, status, "{request}");
    }
}

#[test]
fn a_web_page_cannot_reach_either_port_through_its_visitors_browser() {
    let daemon = daemon(&[]);
    let mut rebound = daemon.connect("http");
    rebound.send("PUT /n/k HTTP/1.1\r\nHost: evil.example\r\nContent-Length: 1\r\n\r\nv");
    assert_eq!(rebound.response().0, 403);
    let mut posted = daemon.connect("redis");
    posted.send_request("POST /", "", b"SET k v\r\n");
    assert!(posted.line().starts_with("-ERR Protocol error") && posted.line().is_empty());
    assert_eq!(daemon.stat("entries"), 0);
}
