//! The status page, in headless Chromium.

use crate::{compile, monitored, monitored_in, token};
use kiln_tests::{Browser, Daemon, Run, Sandbox, modules, wait_until};
use rustix::process::Signal;

const MARKUP: &str = "</script><img src=x onerror=alert(1)><!--";

#[test]
fn the_page_shows_the_daemon_over_tls_keeps_users_text_as_text_and_says_when_its_token_is_revoked() {
    let mut sandbox = Sandbox::new();
    let admin = token(&sandbox, "admin");
    sandbox.set("KILN_TOKEN", &admin);
    let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 900 -subj /CN=kiln \
                   -addext subjectAltName=IP:127.0.0.1 -keyout key -out cert";
    Run::of(sandbox.program("openssl").args(request.split(' '))).ok();
    let flags = "--http https://127.0.0.1:0 --tls-cert cert --tls-key key --tokens tokens --workers 1 --node-name furnace";
    let daemon = Daemon::in_sandbox(sandbox, &Vec::from_iter(flags.split(' ')));
    for flags in [&[][..], &[], &[], &[], &[], &["-O1"]] {
        compile(&daemon, modules::KERNEL, "sm_80", flags).ok();
    }
    compile(&daemon, &format!("func.func @\"{MARKUP}\"() {{ return }}"), "cpu", &[]).ok();
    daemon.write(format!("x{MARKUP}"), format!("\"x.{MARKUP}\"() : () -> ()"));
    daemon.compile(format!("x{MARKUP}"), "cpu", "out", &[]).fails(1, MARKUP);

    let browser = Browser::open(&daemon.url().replace("://", &format!("://anyone:{admin}@")));
    let text = browser.text("body");
    for expected in [
        "signed in as admin",
        "Hit rate 50% 4 of 8 requests",
        "of compiling, by hits",
        "0 busy 1 warm 0 not started",
        "furnace cpu, nvvm, rocdl, spirv",
        "k.mlir double nvvm:sm_80 ptx",
        "changed option -O 3 → 1",
        "new nothing like it",
        "failed input:",
    ] {
        assert!(text.contains(expected), "{expected:?} is not in: {text}");
    }
    assert_eq!(browser.eval("['rect.hit', 'circle.rate'].every((it) => document.querySelector(it))"), true);
    // As a kernel's name, as a file's, and in an error.
    assert_eq!(text.matches(MARKUP).count(), 3, "{text}");
    assert!(!text.contains("Tenant") && !text.contains("Namespaces"), "{text}");

    compile(&daemon, modules::KERNEL, "sm_80", &[]).ok();
    browser.come_back();
    browser.wait_for("#figures", "5 of 9 requests");
    assert_eq!(browser.text("#old"), "");

    daemon.write("tokens", "");
    wait_until("the token is revoked", || daemon.kiln(["stats"]).status != 0);
    browser.come_back();
    browser.wait_for(
        "#old",
        "Your token is no longer accepted: it was revoked, or has expired. These figures are from",
    );
    assert!(browser.sees("#sign-in-again"));
    browser.assert_no_errors();
}

#[test]
fn a_selection_stays_while_the_page_goes_on_and_a_hung_daemon_shows_wherever_it_is_scrolled() {
    let mut daemon = monitored(&[]);
    let key = compile(&daemon, &modules::add(1), "cpu", &[]).ok().key();
    let browser = Browser::open(&daemon.url());
    browser.eval("getSelection().selectAllChildren(document.querySelector('td[data-key=Key] code'))");
    compile(&daemon, &modules::add(2), "cpu", &[]).ok();
    browser.come_back();
    browser.wait_for("#compiles", "changed the file was edited");
    assert_eq!(browser.eval("String(getSelection())"), key[..8]);

    browser.resize(1280, 400);
    browser.eval("scrollTo(0, document.body.scrollHeight)");
    daemon.signal(Signal::STOP);
    browser.come_back();
    browser.wait_for("#old", "The daemon does not answer (it may hang). These figures are from");
    assert!(browser.sees("#old") && !browser.sees("h1"));
    assert_eq!(browser.eval("document.title.startsWith('(old)')"), true);

    daemon.signal(Signal::CONT);
    browser.come_back();
    wait_until("the page is live again", || browser.text("#old").is_empty());
    daemon.stop();
    browser.come_back();
    browser.wait_for("#old", "The daemon does not answer (no connection). These figures are from");
    assert_eq!(browser.eval("String(getSelection())"), key[..8]);
    browser.assert_no_errors();
}

#[test]
fn an_admin_signs_in_to_an_open_page_and_reads_the_error_in_any_window() {
    let mut sandbox = Sandbox::new();
    let admin = token(&sandbox, "admin");
    sandbox.set("KILN_TOKEN", &admin);
    let daemon = monitored_in(sandbox, &["--tokens", "tokens", "--without-token", "read"]);
    let long = "a_long_name".repeat(15);
    daemon.write(format!("{long}/good.mlir"), modules::add(1).replace("@add", &format!("@{long}")));
    daemon.compile(format!("{long}/good.mlir"), "cpu", "out", &[]).ok();
    daemon.compile(format!("{long}/good.mlir"), "cpu:native", "out", &[]).ok();
    daemon.write("bad.mlir", format!("trade.secret_{long}"));
    daemon.compile("bad.mlir", "cpu", "out", &[]).fails(1, "trade.secret");

    let browser = Browser::open(&daemon.url());
    let text = browser.text("#compiles");
    assert!(text.contains("bad.mlir") && text.contains("failed input; sign in as an admin"), "{text}");
    assert!(text.contains("changed features +") && !text.contains("trade.secret"), "{text}");
    browser.click("#open-form");
    browser.type_into("#token", "kiln_wrong");
    browser.click("#submit");
    browser.wait_for("#form-error", "does not know this token");
    browser.type_into("#token", &admin);
    browser.click("#submit");
    browser.wait_for("#compiles", "trade.secret");
    browser.post("/refresh", serde_json::json!({}));
    browser.wait_for("#compiles", "trade.secret");

    for width in [320, 700, 1001, 1280] {
        browser.resize(width, 900);
        for row in 1..=3 {
            let reason = format!("#compiles tr:nth-child({row}) td.prose");
            browser.eval(&format!(
                "scrollBy(0, document.querySelector('{reason}').getBoundingClientRect().top - 100)"
            ));
            assert!(browser.sees(&reason), "row {row} at {width}");
        }
        assert_eq!(browser.eval("document.documentElement.scrollWidth <= innerWidth"), true, "at {width}");
    }
    browser.click("#sign-out");
    browser.wait_for("#compiles", "sign in as an admin");
    browser.assert_no_errors();
}

#[test]
fn the_page_may_load_nothing_from_elsewhere() {
    let page = monitored(&[]).get("/", &[]);
    assert!(page.headers.contains("content-security-policy: default-src 'none'; script-src 'sha256-"));
    assert!(!page.body.contains("://") && !page.body.contains(" src="));
}
