//! The first to miss makes the value, and others wait for it.

use crate::{daemon, guarded, namespace};
use kiln_tests::{Daemon, protocols::Socket, wait_until};

const GRAPH: &str = "pt2:fx-graph-v1::k:c1";

/// Far beyond a test's own patience, so that a wait which should not be fails it.
const LONG: [&str; 2] = ["--cache-wait", "15m"];

fn waiting_for(daemon: &Daemon, token: &str, key: &str, count: u64) -> Socket {
    let mut client = daemon.redis("redis", token);
    client.send_command(&["GET", key]);
    wait_until("it waits", || namespace(daemon, "redis")["waiting"] == count);
    client
}

#[test]
fn waiters_get_the_first_write_and_a_maker_that_leaves_passes_the_turn_on() {
    let daemon = daemon(&LONG);
    let mut first = daemon.redis("", "");
    assert_eq!(first.command(&["GET", GRAPH]), "$-1");
    assert_eq!(first.command(&["GET", GRAPH]), "$-1", "it never waits for itself");
    let [mut second, mut third] = [1, 2].map(|count| waiting_for(&daemon, "", GRAPH, count));
    drop(first);
    assert_eq!(second.reply(), "$-1");
    assert_eq!(second.command(&["SET", GRAPH, "made"]), "+OK");
    assert_eq!((third.reply(), daemon.stat("joined")), ("$made".into(), 1));
}

#[test]
fn a_waiter_on_resp_3_gets_signs_of_life_until_the_maker_has_had_its_time() {
    let daemon = daemon(&["--cache-wait", "4"]);
    let (mut maker, mut waiter) = (daemon.redis("", ""), daemon.redis("", ""));
    waiter.command(&["HELLO", "3"]);
    assert_eq!(maker.command(&["GET", GRAPH]), "$-1");
    waiter.send_command(&["GET", GRAPH]);
    let pushes = std::iter::repeat_with(|| waiter.reply()).take_while(|reply| reply != "_");
    assert!(matches!(&Vec::from_iter(pushes)[..], [first, ..] if first == ">2 $kiln $waiting"));
}

#[test]
fn nobody_waits_for_a_reader_or_for_a_key_that_may_never_be_written() {
    let (daemon, [writer, reader]) = guarded(["write:redis", "read"], &LONG);
    let mut open = Vec::new();
    for (token, key) in [(&reader, GRAPH), (&writer, "pt2:autograd-experimental::k:c1"), (&writer, "any")] {
        for token in [token, &writer] {
            open.push(daemon.redis("redis", token));
            assert_eq!(open.last_mut().unwrap().command(&["GET", key]), "$-1");
        }
    }
    // A reader does wait for a writer.
    let mut waiter = waiting_for(&daemon, &reader, GRAPH, 1);
    assert_eq!((open[1].command(&["SET", GRAPH, "made"]), waiter.reply()), ("+OK".into(), "$made".into()));
}

#[test]
fn a_tool_that_can_be_set_to_read_only_gets_turns_once_it_writes_and_until_several_lapse() {
    let (daemon, [ours, other]) = guarded(["write:redis"; 2], &[]);
    let is_waited_for = |key: &str| {
        let mut first = daemon.redis("redis", &ours);
        first.command(&["GET", key]);
        let (mut second, misses) =
            (daemon.redis("redis", &other), namespace(&daemon, "redis")["misses"].clone());
        second.send_command(&["GET", key]);
        let mut counted = namespace(&daemon, "redis");
        while counted["misses"] == misses && counted["waiting"] == 0 {
            counted = namespace(&daemon, "redis");
        }
        drop(first);
        assert_eq!(second.reply(), "$-1");
        counted["waiting"] == 1
    };
    assert!(!is_waited_for("ccache:0"));
    daemon.redis("redis", &ours).command(&["SET", "ccache:any", "v"]);
    assert_eq!(
        ["ccache:1", "ccache:2", "ccache:3", "ccache:4", GRAPH].map(is_waited_for),
        [true, true, true, false, true]
    );
}

#[test]
fn a_client_that_would_time_out_and_can_get_no_sign_of_life_is_answered_before_that() {
    let daemon = daemon(&LONG);
    let (mut maker, mut waiter) = (daemon.redis("", ""), daemon.redis("", ""));
    waiter.command(&["CLIENT", "SETINFO", "LIB-VER", "8.2.1"]);
    assert_eq!([maker.command(&["GET", GRAPH]), waiter.command(&["GET", GRAPH])], ["$-1"; 2]);
}

#[test]
fn sccache_waits_for_another_machine_but_never_for_its_own_other_connection() {
    let (daemon, [one, other]) = guarded(["write:n"; 2], &LONG);
    let (path, bearer) =
        (format!("/n/a/b/c/abc{}", "0".repeat(61)), |token| format!("Authorization: Bearer {token}\r\n"));
    daemon.http(&one, "PUT /n/.sccache_check", b"");
    let mut pool = [(); 3].map(|()| daemon.connect("http"));
    assert!(
        pool[..2]
            .iter_mut()
            .all(|client| client.request(&format!("GET {path}"), &bearer(&one), b"").0 == 404)
    );
    pool[2].send_request(&format!("GET {path}"), &bearer(&other), b"");
    wait_until("it waits", || namespace(&daemon, "n")["waiting"] == 1);
    assert_eq!(pool[1].request(&format!("PUT {path}"), &bearer(&one), b"made").0, 201);
    assert_eq!(pool[2].response(), (200, b"made".into()));
}
