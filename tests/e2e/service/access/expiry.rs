//! Tokens and certificates that come to an end, and the audit log.

use super::{certificate, kilnd, with_token};
use kiln_tests::{Daemon, Sandbox, wait_until};
use serde_json::Value;

fn token(sandbox: &Sandbox, rest: &str) -> String {
    kilnd(sandbox, &format!("token {rest} --tokens tokens")).ok().text().trim().into()
}

#[test]
fn a_token_and_a_certificate_are_warned_of_to_those_whom_they_concern_and_a_token_then_stops_working() {
    let sandbox = Sandbox::new();
    let [root, team, soon, brief] = [
        "root --may monitor --expires 90d",
        "team --may admin --tenant a",
        "soon --may read --tenant b --expires 3d",
        "brief --may read --tenant a --expires 0.1",
    ]
    .map(|rest| token(&sandbox, rest));
    // `openssl req` gives it 30 days.
    certificate(&sandbox, "server", None);
    let flags = "--tokens tokens --tls-cert server.pem --tls-key server.key --http 127.0.0.1:0";
    let daemon = Daemon::in_sandbox(sandbox, &Vec::from_iter(flags.split(' ')));
    wait_until("it has expired", || with_token(&daemon, &brief, "stats").status != 0);
    with_token(&daemon, &brief, "stats").fails(3, "the token `brief` expired at 2");

    let warned = |token: &str| {
        let findings = with_token(&daemon, token, "doctor --json").ok().json();
        Vec::from_iter(
            findings["expiring"].as_array().unwrap().iter().map(|it| it["name"].as_str().unwrap().to_owned()),
        )
    };
    assert_eq!(
        [warned(&root), warned(&team), warned(&soon)],
        [&["brief", "soon"][..], &["brief"], &["soon"]]
    );
    assert!(with_token(&daemon, &soon, "doctor").ok().text().contains("the token soon EXPIRES in 3 days"));
    let metrics = daemon.get("/metrics", &["-H", &format!("Authorization: Bearer {root}")]).body;
    let days = |labels: &str| {
        let line = metrics
            .lines()
            .find_map(|line| line.strip_prefix(&format!("kiln_credential_expiry_seconds{{{labels}}} ")));
        (line.unwrap().parse::<f64>().unwrap() / 86400.0).round()
    };
    assert_eq!(
        [days(r#"kind="certificate",name="CN=server""#), days(r#"kind="token",name="root""#)],
        [30.0, 90.0]
    );
}

#[test]
fn the_audit_log_has_admins_actions_and_refusals_whatever_the_log_level() {
    let sandbox = Sandbox::new();
    let [admin, reader] =
        ["boss --may admin --tenant a", "guest --may read --tenant a"].map(|rest| token(&sandbox, rest));
    let flags = "--tokens tokens --audit-log audit --log-level error";
    let daemon = Daemon::in_sandbox(sandbox, &Vec::from_iter(flags.split(' ')));
    with_token(&daemon, &admin, "evict --writer guest").ok();
    with_token(&daemon, &admin, "stop").fails(3, "`admin` of the tenant `default`");
    with_token(&daemon, &reader, "verify").fails(3, "lacks");
    with_token(&daemon, &reader, "stats").ok();
    with_token(&daemon, "kiln_unknown", "stats").fails(3, "does not know");
    let text = String::from_utf8(daemon.read("audit")).unwrap();
    let lines = Vec::from_iter(text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));
    let said = Vec::from_iter(
        lines.iter().map(|line| format!("{} {} {}", line["name"], line["tenant"], line["message"])),
    );
    let expected = [
        r#""boss" "a" "an admin called""#,
        r#""boss" "a" "evicted by a filter""#,
        r#""boss" "a" "refused""#,
        r#""guest" "a" "refused""#,
        r#"null null "refused""#,
    ];
    assert_eq!(said, expected);
    assert!(lines[1]["detail"].as_str().unwrap().contains(r#""writer":"guest""#));
    assert!(!text.contains("kiln_") && daemon.log().is_empty());
}
