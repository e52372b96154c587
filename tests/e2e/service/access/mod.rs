//! Tokens, TLS, each client's share, and the config file.

mod calls;
mod chunks;
mod config_file;
mod expiry;
mod exposure;
mod isolation;
mod routes;
mod share;
mod tls;
mod tokens;

use kiln_tests::{Daemon, Run, Sandbox, binary, wait_until};
use tonic::transport::{Channel, Endpoint};

/// Has the shape of a token, and is in no file.
const WRONG: &str = "kiln_AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA";

/// Runs a `kilnd` that is expected to exit by itself.
fn kilnd(sandbox: &Sandbox, arguments: &str) -> Run {
    Run::of(sandbox.program(binary("kilnd")).args(arguments.split_whitespace()))
}

/// Adds a token to the file `tokens`.
fn new_token(sandbox: &Sandbox, name: &str, may: &str) -> String {
    kilnd(sandbox, &format!("token {name} --may {may} --tokens tokens")).ok().text().trim().into()
}

/// A daemon with one token for each of `permissions`, named `t0`, `t1` and so on.
fn guarded<const N: usize>(permissions: [&str; N], flags: &[&str]) -> (Daemon, [String; N]) {
    let sandbox = Sandbox::new();
    let tokens = std::array::from_fn(|index| new_token(&sandbox, &format!("t{index}"), permissions[index]));
    (Daemon::in_sandbox(sandbox, &[&["--tokens", "tokens"], flags].concat()), tokens)
}

/// Runs `kiln` with these variables. It is free to fall back, so that a test can see that it does not.
fn kiln(daemon: &Daemon, variables: &[(&str, &str)], arguments: &str) -> Run {
    let mut command = daemon.program(binary("kiln"));
    command.env("KILN_SERVER", daemon.address()).envs(variables.iter().copied());
    let run = Run::of(command.args(arguments.split_whitespace()));
    assert!(!daemon.path("own").exists(), "it fell back: {}", run.stderr);
    run
}

fn with_token(daemon: &Daemon, token: &str, arguments: &str) -> Run {
    kiln(daemon, &[("KILN_TOKEN", token)], arguments)
}

/// Makes `change`, and waits until the log has `words` once more.
fn until_logged(daemon: &Daemon, words: &str, change: impl FnOnce()) {
    let before = daemon.log().matches(words).count();
    change();
    wait_until(words, || daemon.log().matches(words).count() > before);
}

/// Gives a file new content in one step, as a tool that deploys it would.
fn replace(sandbox: &Sandbox, name: &str, content: impl AsRef<[u8]>) {
    std::fs::rename(sandbox.write("next", content), sandbox.path(name)).unwrap();
}

/// With a byte-order mark, CRLF and no final newline.
fn as_on_windows(text: &[u8]) -> String {
    format!("\u{feff}{}", str::from_utf8(text).unwrap().trim_end().replace('\n', "\r\n"))
}

/// Makes `NAME.pem` and `NAME.key`: an authority, or with an `issuer`, a certificate for 127.0.0.1.
fn certificate(sandbox: &Sandbox, name: &str, issuer: Option<&str>) {
    let leaf = issuer.map_or(String::new(), |issuer| {
        let extensions = "-addext basicConstraints=CA:false -addext subjectAltName=IP:127.0.0.1";
        format!("-CA {issuer}.pem -CAkey {issuer}.key {extensions}")
    });
    let key = format!("-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout {name}.key");
    let arguments = format!("req -x509 {key} -subj /CN={name} -out {name}.pem {leaf}");
    Run::of(sandbox.program("openssl").args(arguments.split_whitespace())).ok();
}

async fn channel(daemon: &Daemon) -> Channel {
    Endpoint::from_shared(daemon.address().to_owned()).unwrap().connect().await.unwrap()
}

fn bearing<T>(token: &str, message: T) -> tonic::Request<T> {
    let mut request = tonic::Request::new(message);
    if !token.is_empty() {
        request.metadata_mut().insert("authorization", format!("Bearer {token}").parse().unwrap());
    }
    request
}
