//! Headless Chromium, driven over WebDriver.

use crate::{Run, Sandbox};
use serde_json::{Value, json};
use std::{
    fs::{self, File},
    process::{Child, Stdio},
    thread,
    time::{Duration, Instant},
};

const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
                     --disable-component-update --disable-sync --no-proxy-server --disable-dev-shm-usage";

/// It reaches nothing but 127.0.0.1, and takes any certificate there. It ends on drop.
pub struct Browser {
    sandbox: Sandbox,
    driver: Child,
    /// The start of every command's address.
    url: String,
}

impl Browser {
    pub fn open(url: &str) -> Browser {
        let sandbox = Sandbox::new();
        let log = File::create(sandbox.path("log")).unwrap();
        let mut command = sandbox.program("chromedriver");
        command.arg("--port=0").env("TMPDIR", sandbox.dir()).stdin(Stdio::null()).stdout(log);
        let driver = command.spawn().expect("this test needs chromedriver; run scripts/setup.sh --tests");
        let mut browser = Browser { sandbox, driver, url: String::new() };
        let port = || {
            let log = fs::read_to_string(browser.sandbox.path("log")).ok()?;
            Some(log.split_once("successfully on port ")?.1.split_once('.')?.0.to_owned())
        };
        crate::wait_until("chromedriver listens", || port().is_some());
        browser.url = format!("http://127.0.0.1:{}/session", port().unwrap());

        let mut args = Vec::from_iter(FLAGS.split(' '));
        args.extend(["--window-size=1280,900", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]);
        // As root it starts in no other way.
        args.extend(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        let wanted = json!({
            "acceptInsecureCerts": true,
            "goog:chromeOptions": { "args": args },
            "goog:loggingPrefs": { "browser": "ALL" },
        });
        let started = browser.post("", json!({ "capabilities": { "alwaysMatch": wanted } }));
        browser.url += &format!("/{}", started["sessionId"].as_str().unwrap());
        browser.post("/url", json!({ "url": url }));
        browser
    }

    #[track_caller]
    pub fn post(&self, path: &str, body: Value) -> Value {
        let mut curl = self.sandbox.program("curl");
        curl.args(["-qsS", "--max-time", "120", "--json", "@-"]).arg(format!("{}{path}", self.url));
        let answer = Run::with_stdin(&mut curl, body.to_string().as_bytes()).ok().json()["value"].take();
        assert!(answer.get("error").is_none(), "{path}: {}", answer["message"]);
        answer
    }

    /// The value of a JavaScript expression.
    #[track_caller]
    pub fn eval(&self, expression: &str) -> Value {
        self.post("/execute/sync", json!({ "script": format!("return {expression}"), "args": [] }))
    }

    /// What a user can read in an element, with single spaces.
    #[track_caller]
    pub fn text(&self, selector: &str) -> String {
        let read =
            format!("[document.querySelector({selector:?})].find((it) => it?.checkVisibility())?.innerText");
        Vec::from_iter(self.eval(&read).as_str().unwrap_or_default().split_whitespace()).join(" ")
    }

    /// Waits until an element has these words. The limit only ends a failing test.
    #[track_caller]
    pub fn wait_for(&self, selector: &str, words: &str) {
        let start = Instant::now();
        while !self.text(selector).contains(words) {
            assert!(start.elapsed().as_secs() < 120, "{words:?} is not in {selector}: {}", self.text("body"));
            thread::sleep(Duration::from_millis(100));
        }
    }

    /// The status page refreshes at once when its tab comes to the front, which spares a test the wait.
    pub fn come_back(&self) {
        self.eval("document.dispatchEvent(new Event('visibilitychange'))");
    }

    #[track_caller]
    pub fn click(&self, selector: &str) {
        self.post(&format!("{}/click", self.find(selector)), json!({}));
    }

    #[track_caller]
    pub fn type_into(&self, selector: &str, text: &str) {
        let element = self.find(selector);
        self.post(&format!("{element}/clear"), json!({}));
        self.post(&format!("{element}/value"), json!({ "text": text }));
    }

    #[track_caller]
    fn find(&self, selector: &str) -> String {
        let found = self.post("/element", json!({ "using": "css selector", "value": selector }));
        format!("/element/{}", found.as_object().unwrap().values().next().unwrap().as_str().unwrap())
    }

    /// A window cannot be made as narrow as a phone, but what it shows can.
    pub fn resize(&self, width: u32, height: u32) {
        let params = json!({ "width": width, "height": height, "deviceScaleFactor": 1, "mobile": false });
        self.post(
            "/goog/cdp/execute",
            json!({ "cmd": "Emulation.setDeviceMetricsOverride", "params": params }),
        );
    }

    /// Whether all of an element is in the window, with nothing over its middle.
    #[track_caller]
    pub fn sees(&self, selector: &str) -> bool {
        let test = "const { left, right, top, bottom } = it.getBoundingClientRect();
            return left >= 0 && right <= innerWidth && top >= 0 && bottom <= innerHeight && top < bottom
                && it.contains(document.elementFromPoint((left + right) / 2, (top + bottom) / 2));";
        self.eval(&format!("((it) => {{ {test} }})(document.querySelector({selector:?}))")) == true
    }

    /// Errors in the script, and anything that the page's policy had to block.
    #[track_caller]
    pub fn assert_no_errors(&self) {
        let log = self.post("/se/log", json!({ "type": "browser" }));
        assert!(log.as_array().unwrap().iter().all(|line| line["source"] == "network"), "{log}");
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ =
            self.sandbox.program("curl").args(["-qs", "--max-time", "30", "-XDELETE", &self.url]).output();
        let _ = self.driver.kill();
        let _ = self.driver.wait();
    }
}
