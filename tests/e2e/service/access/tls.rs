//! TLS and mutual TLS.

use super::{as_on_windows, certificate, kiln, kilnd, new_token, replace, until_logged};
use crate::modules;
use kiln_tests::{Daemon, Run, Sandbox, binary};
use std::net::TcpStream;

const TRUST: (&str, &str) = ("KILN_TLS_CA", "ca.pem");
const SERVE: &str = "--listen https://127.0.0.1:0 --tls-cert server.pem --tls-key server.key";

/// Has the authorities `ca`, which issued `server` and `client`, and `other`, which issued `stranger`.
fn with_certificates() -> Sandbox {
    let sandbox = Sandbox::new();
    certificate(&sandbox, "ca", None);
    certificate(&sandbox, "other", None);
    for (name, issuer) in [("server", "ca"), ("client", "ca"), ("stranger", "other")] {
        certificate(&sandbox, name, Some(issuer));
    }
    sandbox
}

fn serve(sandbox: Sandbox, flags: &str) -> Daemon {
    Daemon::in_sandbox(sandbox, &Vec::from_iter(SERVE.split(' ').chain(flags.split_whitespace())))
}

fn showing(daemon: &Daemon, name: &str, command: &str) -> Run {
    let (cert, key) = (format!("{name}.pem"), format!("{name}.key"));
    kiln(daemon, &[TRUST, ("KILN_TLS_CERT", &cert), ("KILN_TLS_KEY", &key)], command)
}

#[test]
fn a_large_module_and_a_token_travel_over_tls_while_another_client_is_silent() {
    let sandbox = with_certificates();
    let token = new_token(&sandbox, "ci", "compile");
    let daemon = serve(sandbox, "--tokens tokens");
    let _silent = TcpStream::connect(daemon.address().strip_prefix("https://").unwrap()).unwrap();
    daemon.write("k.mlir", modules::table(&modules::noise(1, 100_000), 30));
    let compile =
        |trust| kiln(&daemon, &[trust, ("KILN_TOKEN", &token)], "compile k.mlir -t cpu -o k.o --json");
    assert_eq!(compile(TRUST).ok().outcome(), "compiled");
    assert!(daemon.read("k.o").len() > 2 << 20);
    // This one stands for the system's authorities.
    assert_eq!(compile(("SSL_CERT_FILE", "ca.pem")).ok().outcome(), "hit");
    kiln(&daemon, &[TRUST], "stats").fails(3, "set KILN_TOKEN");
}

#[test]
fn other_tools_ports_speak_tls() {
    let daemon =
        serve(with_certificates(), "--cache-http https://127.0.0.1:0 --cache-redis rediss://127.0.0.1:0");
    let address = |scheme| daemon.connect(scheme).0.get_ref().peer_addr().unwrap();
    let curl = |arguments: &[&str]| {
        Run::of(daemon.program("curl").args(["-sSf", "--cacert", "ca.pem"]).args(arguments))
    };
    let url = format!("https://{}/redis/key", address("https"));
    curl(&["-X", "PUT", "-d", "over HTTP", &url]).ok();
    assert_eq!(curl(&[&url]).ok().text(), "over HTTP");
    assert_ne!(curl(&[&url.replace("https", "http")]).status, 0);

    let mut openssl = daemon.program("openssl");
    openssl.args(["s_client", "-quiet", "-verify_return_error", "-CAfile", "ca.pem", "-connect"]);
    let commands = b"*1\r\n$4\r\nPING\r\n*1\r\n$4\r\nQUIT\r\n";
    assert_eq!(
        Run::with_stdin(openssl.arg(address("rediss").to_string()), commands).text(),
        "+PONG\r\n+OK\r\n"
    );
}

#[test]
fn a_bad_certificate_never_falls_back_and_a_server_that_is_away_does() {
    let mut daemon = serve(with_certificates(), "");
    for command in ["stats", "stop", "exec -- true"] {
        kiln(&daemon, &[], command).fails(3, "unknown authority");
    }
    kiln(&daemon, &[("KILN_TLS_CA", "other.pem")], "stats").fails(3, "unknown authority");
    let by_name = daemon.address().replace("127.0.0.1", "localhost");
    kiln(&daemon, &[TRUST, ("KILN_SERVER", &by_name)], "stats").fails(3, "not valid for name \"localhost\"");
    kiln(&daemon, &[("KILN_TLS_CA", "ca.key")], "stats").fails(2, "ca.key: it has no certificate");

    let plain = Daemon::with_flags(&["--listen", "127.0.0.1:0"]);
    let address = format!("https://{}", plain.address());
    kiln(&daemon, &[TRUST, ("KILN_SERVER", &address)], "stats").fails(3, "does not speak TLS");
    // Nothing for TLS is read unless it is used.
    kiln(&plain, &[("KILN_TLS_CA", "absent"), ("KILN_TLS_KEY", "absent")], "stats").ok();

    daemon.stop();
    let away = Run::of(daemon.program(binary("kiln")).args(["--server", "https://127.0.0.1:0", "targets"]));
    assert!(away.ok().stderr.contains("using the local daemon"));
}

#[test]
fn mutual_tls_admits_only_the_authoritys_clients_and_the_others_never_fall_back() {
    let daemon = serve(with_certificates(), "--tls-client-ca ca.pem");
    showing(&daemon, "client", "stats").ok();
    daemon.write("k.mlir", modules::add(1));
    // The refusal races with the client's first call, so each is tried a few times.
    for command in ["stats", "stop", "compile k.mlir -t cpu -o k.o"].repeat(4) {
        kiln(&daemon, &[TRUST], command).fails(3, "it wants a client certificate");
        showing(&daemon, "stranger", command).fails(3, "refused the certificate in KILN_TLS_CERT");
    }
    kiln(&daemon, &[TRUST, ("KILN_TLS_CERT", "client.pem")], "stats").fails(2, "set both");
}

#[test]
fn certificates_are_reloaded_and_a_bad_pair_keeps_the_old_ones() {
    let sandbox = with_certificates();
    sandbox.write("clients.pem", sandbox.read("ca.pem"));
    let daemon = serve(sandbox, "--tls-client-ca clients.pem");
    let copy = |from: &str, to: &str| replace(&daemon, to, daemon.read(from));

    until_logged(&daemon, "reloaded the certificates", || copy("other.pem", "clients.pem"));
    showing(&daemon, "client", "stats").fails(3, "refused the certificate");
    let mismatch = "keeping the old certificates: server.key: it is not the key";
    until_logged(&daemon, mismatch, || copy("stranger.pem", "server.pem"));
    showing(&daemon, "stranger", "stats").ok();

    until_logged(&daemon, "reloaded the certificates", || copy("stranger.key", "server.key"));
    showing(&daemon, "stranger", "stats").fails(3, "unknown authority");
    copy("other.pem", "ca.pem");
    showing(&daemon, "stranger", "stats").ok();
}

#[test]
fn pem_files_from_windows_work_and_bad_ones_are_named() {
    let sandbox = with_certificates();
    sandbox.write("cut.key", &sandbox.read("server.key")[..100]);
    for (flags, words) in [
        ("--listen https://127.0.0.1:0", "needs --tls-cert and --tls-key"),
        ("--tls-cert server.key --tls-key server.pem", "server.key: it has no certificate"),
        ("--tls-cert server.pem --tls-key server.pem", "it has no unencrypted private key"),
        ("--tls-cert server.pem --tls-key cut.key", "cut.key: it is cut short"),
        ("--tls-cert server.pem --tls-key client.key", "client.key: it is not the key"),
        (&format!("{SERVE} --tls-client-ca absent"), "absent: No such file"),
    ] {
        kilnd(&sandbox, flags).fails(2, words);
    }
    for name in ["ca.pem", "server.pem", "server.key", "client.pem", "client.key"] {
        sandbox.write(name, as_on_windows(&sandbox.read(name)));
    }
    showing(&serve(sandbox, "--tls-client-ca ca.pem"), "client", "stats").ok();
}
