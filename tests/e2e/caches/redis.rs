//! The replies are those of Redis's own documentation.

use crate::{daemon, guarded, namespace};
use kiln_tests::wait_until;

#[test]
fn the_commands_of_compile_caches_work_in_both_versions_of_the_protocol() {
    let daemon = daemon(&[]);
    let (mut two, mut three) = (daemon.connect("redis"), daemon.connect("redis"));
    assert!(three.command(&["HELLO", "3"]).contains("$proto :3"));
    assert_eq!((two.command(&["GET", "k"]), three.command(&["GET", "k"])), ("$-1".into(), "_".into()));
    for (words, reply) in [
        (&["set", "k", "one\r\ntwo"][..], "+OK"),
        (&["GET", "k"], "$one\r\ntwo"),
        (&["SET", "k", ""], "+OK"),
        (&["MGET", "none", "k"], "*2 $-1 $"),
        (&["EXISTS", "k", "k", "none"], ":2"),
        (&["SELECT", "1"], "+OK"),
        (&["GET", "k"], "$-1"),
        (&["SELECT", "0"], "+OK"),
        (&["DEL", "k", "none"], ":1"),
        (&["GET", "k"], "$-1"),
        (&["PING"], "+PONG"),
        (&["CLIENT", "SETINFO", "LIB-NAME", "x"], "+OK"),
        (&["FLUSH\r\n+ALL"], "-ERR unknown command 'FLUSH  +ALL'"),
        (&["GET"], "-ERR wrong number of arguments for 'get' command"),
        (&["SETEX", "k", "0", "v"], "-ERR invalid expire time in 'setex' command"),
        (&["HELLO", "4"], "-NOPROTO unsupported protocol version"),
        (&["QUIT"], "+OK"),
        (&["PING"], ""),
    ] {
        assert_eq!(two.command(words), reply, "{words:?}");
    }
    assert!(three.command(&["SET", "k", "v", "NX"]).starts_with("-ERR syntax error"));
}

#[test]
fn a_long_value_passes_whole_between_pipelined_commands_and_one_with_a_life_ends() {
    let (daemon, long) = (daemon(&[]), "0123456789".repeat(300_000));
    let mut client = daemon.redis("", "");
    for words in
        [&["SET", "long", &long, "EX", "1000"][..], &["PSETEX", "brief", "300", "v"], &["GET", "long"]]
    {
        client.send_command(words);
    }
    assert!([(); 3].map(|()| client.reply()) == ["+OK".into(), "+OK".into(), format!("${long}")]);
    wait_until("it has expired", || client.command(&["GET", "brief"]) == "$-1");
    assert_eq!(client.command(&["EXISTS", "long"]), ":1");
}

#[test]
fn the_user_is_the_namespace_and_a_write_that_is_refused_is_only_counted() {
    let (daemon, [ours, reader]) = guarded(["write:ours", "read"], &[]);
    assert_eq!(daemon.redis("ours", &ours).command(&["SET", "k", "kept"]), "+OK");
    for (user, token) in [("ours", &reader), ("other", &ours), ("default", &ours)] {
        let mut client = daemon.redis(user, token);
        assert_eq!(client.command(&["SET", "k", &"x".repeat(100_000)]), "+OK");
        assert_eq!(client.command(&["GET", "k"]), if user == "ours" { "$kept" } else { "$-1" });
        assert!(client.command(&["DEL", "k"]).starts_with("-NOPERM"));
    }
    assert!(["ours", "other", "redis"].iter().all(|name| namespace(&daemon, name)["refusals"] == 2));

    let mut stranger = daemon.connect("redis");
    assert!(stranger.command(&["AUTH", "ours", "wrong"]).starts_with("-WRONGPASS"));
    assert!(!stranger.command(&["AUTH", &ours, "none"]).contains(&ours));
    assert!(stranger.command(&["GET", "k"]).starts_with("-NOAUTH"));
    // Triton can send no token, and catches no error.
    assert_eq!(stranger.command(&["MGET", "triton:1:__grp__k.json"]), "*1 $-1");
    assert_eq!(stranger.command(&["SET", "triton:1:k.json", "{}"]), "+OK");
    assert_eq!(namespace(&daemon, "redis")["writes"], 0);
}

#[test]
fn a_revoked_token_is_shut_out_of_a_connection_that_is_open() {
    let (daemon, [token]) = guarded(["admin"], &[]);
    let mut client = daemon.redis("n", &token);
    assert_eq!(client.command(&["GET", "k"]), "$-1");
    daemon.write("tokens", "");
    wait_until("it is refused", || client.command(&["GET", "k"]).starts_with("-NOAUTH"));
}
