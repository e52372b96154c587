//! What the status page and `kiln explain` tell each tenant.

use crate::{hold_ptxas, monitored_in, wait_for_ptxas};
use kiln_tests::{Browser, Daemon, Run, Sandbox, binary, modules};
use serde_json::{Value, json};

/// `arguments` are those of `kilnd token`.
pub fn token(sandbox: &Sandbox, arguments: &str) -> String {
    let mut kilnd = sandbox.program(binary("kilnd"));
    Run::of(kilnd.arg("token").args(arguments.split(' ')).args(["--tokens", "tokens"]))
        .ok()
        .text()
        .trim()
        .into()
}

pub fn kiln(daemon: &Daemon, token: &str, arguments: &str) -> Run {
    Run::of(daemon.command().env("KILN_TOKEN", token).args(arguments.split(' ')))
}

fn status(daemon: &Daemon, token: &str) -> Value {
    serde_json::from_str(&daemon.get("/status.json", &["--oauth2-bearer", token]).body).unwrap()
}

fn charted_requests(status: &Value) -> u64 {
    status["history"][2]["buckets"].as_array().unwrap().iter().map(|step| step[0].as_u64().unwrap()).sum()
}

#[test]
fn a_tenant_learns_nothing_of_another_and_no_reason_compares_two() {
    let sandbox = Sandbox::new();
    let [root, reader, apple, pear, branch] = [
        "root --may admin",
        "reader --may read",
        "a --may admin --tenant apple",
        "p --may admin --tenant pear",
        "b --may compile --tenant branch --read-also apple",
    ]
    .map(|arguments| token(&sandbox, arguments));
    let mut daemon = monitored_in(sandbox, &["--tokens", "tokens"]);
    daemon.write("k.mlir", modules::add(1));
    daemon.write("cider.mlir", "cider.recipe");
    let key = kiln(&daemon, &apple, "compile k.mlir -t cpu -o out --json").ok().key();
    kiln(&daemon, &apple, "compile k.mlir -t cpu -o out").ok();
    kiln(&daemon, &apple, "compile cider.mlir -t cpu -o out").fails(1, "cider");

    let explain = |token: &str| {
        let answer = kiln(&daemon, token, "explain k.mlir -t cpu --json").ok().json();
        json!([answer["hit"], answer["evicted"], answer["nearest"], answer["relation"]])
    };
    let nothing = json!([false, false, "", ""]);
    assert_eq!([explain(&pear), explain(&branch)], [nothing.clone(), json!([true, false, "", ""])]);
    daemon.write("k.mlir", modules::add(2));
    assert_eq!([explain(&pear), explain(&branch)], [nothing, json!([false, false, key, "edited"])]);

    kiln(&daemon, &pear, "compile k.mlir -t cpu -o out").ok();
    for (token, requests) in [(&pear, 1), (&reader, 0), (&branch, 0)] {
        let status = status(&daemon, token);
        assert!(["apple", "cider", &key].iter().all(|word| !status.to_string().contains(word)), "{status}");
        let rows = status["compiles"].as_array().unwrap().len() as u64;
        assert_eq!([charted_requests(&status), rows], [requests; 2]);
    }
    let rows = |status: Value| {
        let rows = status["compiles"].as_array().unwrap().iter();
        Value::from_iter(rows.map(|row| json!([row["tenant"], row["reason"]["kind"]])))
    };
    assert_eq!(charted_requests(&status(&daemon, &root)), 4);
    assert_eq!(rows(status(&daemon, &root)), json!([["pear", "new"], ["apple", null], ["apple", "new"]]));

    daemon.restart();
    daemon.write("k.mlir", modules::add(3));
    for token in [&root, &pear] {
        kiln(&daemon, token, "compile k.mlir -t cpu -o out").ok();
    }
    assert_eq!(rows(status(&daemon, &root)), json!([["pear", "changed"], ["default", "new"]]));
}

#[test]
fn a_miss_in_progress_is_shown_to_its_tenant_and_to_who_governs_the_daemon() {
    let mut sandbox = Sandbox::new();
    let tokens = [
        "root --may admin",
        "a --may compile --tenant apple",
        "p --may admin --tenant pear",
        "m --may monitor",
    ]
    .map(|arguments| token(&sandbox, arguments));
    hold_ptxas(&mut sandbox);
    sandbox.set("KILN_TOKEN", &tokens[1]);
    let daemon = monitored_in(sandbox, &["--tokens", "tokens", "--no-confinement"]);
    daemon.write("cider.ptx", modules::ptx(1));
    let slow = Run::spawn(&mut daemon.compile_command("cider.ptx", "sm_80", "out.cubin", &[]));
    let gate = wait_for_ptxas(&daemon);
    let seen = tokens.map(|token| status(&daemon, &token).to_string().contains("cider"));
    drop(gate);
    Run::finish(slow);
    assert_eq!(seen, [true, true, false, false]);
}

#[test]
fn the_page_has_tenants_namespaces_removals_and_expiring_tokens() {
    let sandbox = Sandbox::new();
    let [root, apple] = ["root --may admin", "juice --may admin --tenant apple --expires 3d"]
        .map(|arguments| token(&sandbox, arguments));
    let flags = ["--tokens", "tokens", "--without-token", "read", "--tenant-size", "apple=1MiB"];
    let daemon = monitored_in(sandbox, &flags);
    daemon.write("k.mlir", modules::add(1));
    let key = kiln(&daemon, &apple, "compile k.mlir -t cpu -o out --json").ok().key();
    kiln(&daemon, &apple, &format!("evict {key}")).ok();
    for _ in 0..3 {
        kiln(&daemon, &apple, "exec --namespace copies --in k.mlir --out copy -- cp k.mlir copy").ok();
    }

    let browser = Browser::open(&daemon.url());
    let text = browser.text("body");
    assert!(
        ["apple", "juice", "copies", "Tenants", "busy"].iter().all(|word| !text.contains(word)),
        "{text}"
    );
    for (token, is_governor) in [(&apple, false), (&root, true)] {
        browser.click("#open-form");
        browser.type_into("#token", token);
        browser.click("#submit");
        browser.wait_for("#notices", "The token juice expires in 3 d.");
        let [figures, tenants, namespaces, compiles] =
            ["#figures", "#tenants", "#namespaces", "#compiles"].map(|part| browser.text(part));
        assert!(figures.contains("0 evicted for room, 1 on request"), "{figures}");
        assert!(tenants.contains("apple 4 50%") && tenants.contains("KiB of 1 MiB"), "{tenants}");
        assert!(namespaces.contains("copies") && namespaces.contains("3 66.6%"), "{namespaces}");
        assert_eq!(
            [figures.contains("Queue"), namespaces.contains("apple"), compiles.contains("apple")],
            [is_governor; 3]
        );
        browser.click("#sign-out");
        browser.wait_for("#about", "tenant default");
    }
    browser.assert_no_errors();
}
