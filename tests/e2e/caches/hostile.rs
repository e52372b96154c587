//! Clients that are slow, greedy or make no sense.

use crate::{daemon, namespace};
use kiln_tests::{modules::noise, wait_until};
use std::{io::Read, net::Shutdown};

#[test]
fn a_body_past_the_limit_is_refused_before_it_is_sent() {
    let daemon = daemon(&["--max-value", "100kB"]);
    let (mut http, mut redis) = (daemon.connect("http"), daemon.connect("redis"));
    http.send(
        "PUT /n/k HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\nContent-Length: 100001\r\n\r\n",
    );
    redis.send("*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$18446744073709551615\r\n");
    assert!(http.response().0 == 413 && redis.line().contains("--max-value"));
    let mut chunked = daemon.connect("http");
    chunked.send("PUT /n/k HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n30000\r\n");
    chunked.send(vec![0; 0x30000]);
    assert_eq!((chunked.response().0, daemon.stat("entries")), (413, 0));
    // PyTorch would raise any error.
    assert_eq!(daemon.redis("", "").command(&["SET", "pt2:k", &"x".repeat(200_000)]), "+OK");
    assert_eq!(namespace(&daemon, "redis")["refusals"], 2);
}

#[test]
fn a_client_that_is_silent_stops_sending_or_stops_reading_loses_its_connection() {
    let daemon = daemon(&["--max-stall", "1"]);
    let size = 32 << 20;
    assert_eq!(daemon.http("", "PUT /redis/k", &vec![0; size]).0, 201);
    let clients = [
        ("http", ""),
        ("http", "GET /n/k HT"),
        ("http", "PUT /n/k HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\nab"),
        ("http", "GET /redis/k HTTP/1.1\r\nHost: localhost\r\n\r\n"),
        ("redis", ""),
        ("redis", "*2\r\n$3\r\nGE"),
        ("redis", "*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$999999\r\nab"),
        ("redis", "GET k\r\n"),
    ];
    let sockets = || {
        let descriptors = std::fs::read_dir(format!("/proc/{}/fd", daemon.pid())).unwrap();
        let targets = descriptors.filter_map(|entry| std::fs::read_link(entry.ok()?.path()).ok());
        targets.filter(|target| target.to_string_lossy().starts_with("socket:")).count()
    };
    let before = sockets();
    let clients = clients.map(|(scheme, start)| {
        let mut client = daemon.connect(scheme);
        client.send(start);
        client
    });
    wait_until("both downloads have begun", || namespace(&daemon, "redis")["hits"] == 2);
    wait_until("the daemon has closed them all", || sockets() <= before);
    for mut client in clients {
        let mut rest = Vec::new();
        let _ = client.0.read_to_end(&mut rest);
        assert!(rest.len() < size);
    }
    assert_eq!(daemon.stat("queued"), 0);
}

#[test]
fn a_client_gets_only_so_many_connections() {
    let daemon = daemon(&["--max-client-requests", "2"]);
    let mut open = [(); 2].map(|()| (daemon.connect("redis"), daemon.connect("http")));
    assert!(open.iter_mut().all(
        |(redis, http)| redis.command(&["PING"]) == "+PONG" && http.request("GET /n/k", "", b"").0 == 404
    ));
    assert_eq!(daemon.connect("redis").line(), "-ERR max number of clients reached");
    assert_eq!(daemon.http("", "GET /n/k", b"").0, 429);
    drop(open);
    wait_until("there is room", || daemon.connect("redis").command(&["PING"]) == "+PONG");
}

/// The parsers have property tests of their own; this reaches the commands and methods behind them.
#[test]
fn mangled_conversations_neither_stop_the_daemon_nor_touch_another_namespace() {
    let daemon = daemon(&["--cache-wait", "0.01"]);
    daemon.http("", "PUT /keepsake/k", b"kept");
    let hash = "0".repeat(64);
    let conversations = [
        ("redis", "*5\r\n$5\r\nHELLO\r\n$1\r\n3\r\n$4\r\nAUTH\r\n$1\r\nn\r\n$1\r\nt\r\n*4\r\n$5\r\nSETEX\r\n$1\r\nk\r\n$2\r\n99\r\n$1\r\nv\r\n".into()),
        ("redis", "SELECT 1\nSET a:__grp__k.json {\"child_paths\":[\"k\"]} PX 9999\nMGET a:__grp__k.json k\nCLIENT SETINFO LIB-VER 5.0\nDEL k\n".into()),
        ("http", format!("PUT /n/ac/{hash} HTTP/1.1\r\nContent-Length: 8\r\n\r\n\x12\x06\x12\x04\x0a\x02abGET /n/ac/{hash} HTTP/1.1\r\n\r\n")),
        ("http", "PROPFIND /n/%41/ HTTP/1.1\r\nAuthorization: Basic YTpi\r\n\r\nHEAD /n/k HTTP/1.1\r\n\r\nDELETE /n/k HTTP/1.0\r\n\r\n".into()),
    ];
    for seed in 0..1200 {
        let ((scheme, text), random) = (&conversations[seed as usize % conversations.len()], noise(seed, 9));
        let mut bytes = text.clone().into_bytes();
        for edit in random.chunks(3).take(1 + seed as usize % 3) {
            let (at, from) = (edit[0] as usize % bytes.len(), edit[1] as usize % bytes.len());
            match edit[2] % 3 {
                0 => bytes[at] = edit[1],
                1 => bytes.insert(at, bytes[from]),
                _ => drop(bytes.remove(at)),
            }
        }
        let mut client = daemon.connect(scheme);
        client.send(bytes);
        let _ = client.0.get_ref().shutdown(Shutdown::Write);
        let _ = client.0.read_to_end(&mut Vec::new());
    }
    assert!(!daemon.log().contains("panicked"), "{}", daemon.log());
    assert_eq!(daemon.http("", "GET /keepsake/k", b""), (200, b"kept".into()));
}
