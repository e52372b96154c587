//! Credentials and TLS for NATS, credentials for the store, and set-ups that are refused.

use crate::{
    assert_no_outage, compile,
    fleet::{Fleet, PATIENT},
    get,
    load::kernel,
    put,
    servers::{ACCESS_KEY, BUCKET, SECRET_KEY, Server, reserve_address},
    status,
};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};
use kiln_tests::{
    Daemon, Run, Sandbox, binary, modules,
    protocols::{FLAGS, sha256},
    wait_until,
};
use nkeys::KeyPair;
use serde_json::{Value, json};
use std::{
    io::{BufRead, BufReader, ErrorKind, Write},
    net::TcpListener,
    thread,
};

fn with_nats(configuration: &str) -> Fleet {
    let mut fleet = Fleet::new(vec![Server::nats("nats-server", configuration)], PATIENT);
    fleet.start_servers();
    fleet
}

/// A job goes from one node with these flags to another.
fn assert_admitted(fleet: &Fleet, flags: &[&str]) -> [Daemon; 2] {
    let nodes = ["1", "0"].map(|workers| fleet.node(&[&["--workers", workers], flags].concat()));
    assert_eq!(compile(&nodes[1], &modules::add(1)).ok().outcome(), "compiled");
    nodes
}

/// A node with these flags is kept out, says why, and compiles by itself.
fn assert_kept_out(fleet: &Fleet, flags: &[&str], why: &str) -> Daemon {
    let node = fleet.launch(flags);
    wait_until("NATS has refused", || status(&node, "nats").starts_with("away"));
    assert!(status(&node, "nats").contains(why), "{}", status(&node, "nats"));
    compile(&node, &modules::add(2)).ok();
    node
}

fn kilnd(sandbox: &Sandbox, flags: &[&str]) -> Run {
    Run::of(sandbox.program(binary("kilnd")).args(["--dir", "cache", "--idle-timeout", "100"]).args(flags))
}

#[test]
fn a_password_or_token_in_the_url_is_used_and_never_shown() {
    for (configuration, secret) in
        [(r#"user: kiln, password: "hush@/1""#, "kiln:hush%40%2F1"), ("token: hush", "hush")]
    {
        let mut fleet = with_nats(&format!("authorization {{ {configuration} }}"));
        let address = fleet.nats[0].address;
        fleet.set("KILN_NATS", format!("nats://{secret}@{address}"));
        let [admitted, _] = assert_admitted(&fleet, &[]);
        fleet.set("KILN_NATS", format!("nats://{secret}x@{address}"));
        let kept_out = assert_kept_out(&fleet, &[], "authorization violation");
        let shown =
            [admitted.log(), kept_out.log(), status(&kept_out, "nats"), kilnd(&kept_out, &["--help"]).text()];
        assert!(!shown.concat().contains("hush"));
    }
}

fn jwt(issuer: &KeyPair, subject: &KeyPair, nats: Value) -> String {
    let header = json!({ "typ": "JWT", "alg": "ed25519-nkey" });
    let claims = json!({ "iss": issuer.public_key(), "sub": subject.public_key(), "iat": 1, "nats": nats });
    let signed = [header, claims].map(|part| BASE64.encode(part.to_string())).join(".");
    format!("{signed}.{}", BASE64.encode(issuer.sign(signed.as_bytes()).unwrap()))
}

#[test]
fn a_credentials_file_is_used() {
    let (operator, user) = (KeyPair::new_operator(), KeyPair::new_user());
    let [account, system] = [(); 2].map(|()| KeyPair::new_account());
    let account_jwt = |account: &KeyPair, storage: i32| {
        let limits = json!({ "subs": -1, "data": -1, "payload": -1, "conn": -1, "imports": -1, "exports": -1,
            "wildcards": true, "mem_storage": storage, "disk_storage": storage, "streams": storage, "consumer": storage });
        let token = jwt(&operator, account, json!({ "type": "account", "version": 2, "limits": limits }));
        format!("{}: {token}", account.public_key())
    };
    let fleet = with_nats(&format!(
        "operator: {}\nsystem_account: {}\nresolver: MEMORY\nresolver_preload {{ {}, {} }}",
        jwt(&operator, &operator, json!({ "type": "operator", "version": 2 })),
        system.public_key(),
        account_jwt(&account, -1),
        account_jwt(&system, 0),
    ));
    let token =
        jwt(&account, &user, json!({ "type": "user", "version": 2, "subs": -1, "data": -1, "payload": -1 }));
    let block =
        |name: &str, content: &str| format!("-----BEGIN {name}-----\n{content}\n------END {name}------\n");
    let content = block("NATS USER JWT", &token) + &block("USER NKEY SEED", &user.seed().unwrap());
    let file = fleet.nats[0].sandbox.write("user.creds", content);
    assert_admitted(&fleet, &["--nats-creds", file.to_str().unwrap()]);
    assert_kept_out(&fleet, &[], "authorization violation");
}

/// Makes a certificate and its key. One that is `signed` is for the servers' host, by the earlier `ca`.
fn certificate(keys: &Sandbox, name: &str, signed: bool) -> [String; 2] {
    let mut arguments = format!(
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN={name} \
         -keyout {name}.key -out {name}.pem"
    );
    if signed {
        let host = reserve_address().ip();
        arguments += &format!(
            " -CA ca.pem -CAkey ca.key -addext basicConstraints=CA:false -addext subjectAltName=IP:{host}"
        );
    }
    Run::of(keys.program("openssl").args(arguments.split_whitespace())).ok();
    ["pem", "key"].map(|extension| keys.path(format!("{name}.{extension}")).display().to_string())
}

#[test]
fn a_store_behind_https_is_used_if_its_certificate_is_trusted() {
    let (keys, mut fleet) = (Sandbox::new(), Fleet::new(vec![Server::nats("nats-server", "")], PATIENT));
    let [[ca, _], [stranger, _]] = ["ca", "stranger"].map(|name| certificate(&keys, name, false));
    for (file, name) in certificate(&keys, "store", true).iter().zip(["public.crt", "private.key"]) {
        fleet.store.sandbox.write(format!("certificates/{name}"), keys.read(file));
    }
    fleet.start_servers();
    fleet.set("AWS_ENDPOINT_URL", format!("https://{}", fleet.store.address));
    fleet.set("SSL_CERT_FILE", ca);
    assert_admitted(&fleet, &[]);
    fleet.set("SSL_CERT_FILE", stranger);
    let wary = fleet.launch(&[]);
    wait_until("it has refused the store", || status(&wary, "shared_store").starts_with("away"));
    assert_eq!(compile(&wary, &modules::add(1)).ok().outcome(), "compiled");
}

#[test]
fn tls_to_nats_checks_both_ends() {
    let keys = Sandbox::new();
    let [[ca, _], [stranger, _]] = ["ca", "stranger"].map(|name| certificate(&keys, name, false));
    let [[server, server_key], [node, node_key]] =
        ["server", "node"].map(|name| certificate(&keys, name, true));
    let fleet = with_nats(&format!(
        "tls {{ cert_file: {server:?}, key_file: {server_key:?}, ca_file: {ca:?}, verify: true, timeout: 60 }}"
    ));
    let identity = ["--nats-cert", &node, "--nats-key", &node_key];
    assert_admitted(&fleet, &[&["--nats-ca", &ca], &identity[..]].concat());
    assert_kept_out(&fleet, &[&["--nats-ca", &stranger], &identity[..]].concat(), "invalid peer certificate");
    assert_kept_out(&fleet, &["--nats-ca", &ca], "");
    assert_kept_out(&with_nats(""), &["--nats-ca", &ca], "");
}

#[test]
fn a_nats_older_than_2_10_is_refused_at_the_start_and_shunned_later() {
    let mut fleet = Fleet::new(vec![Server::nats("nats-server-2.9", "")], PATIENT);
    let early = fleet.launch(&["--workers", "1"]);
    wait_until("it has found no server", || status(&early, "nats").starts_with("away"));
    fleet.start_servers();
    kilnd(&fleet.sandbox(), PATIENT).fails(3, "NATS \"2.9.").fails(3, "kiln needs 2.10 or later");
    wait_until("it has seen the server", || status(&early, "nats").contains("kiln needs 2.10"));
    assert_eq!(compile(&early, &modules::add(1)).ok().outcome(), "compiled");
}

#[test]
fn wrong_flags_are_refused_clearly() {
    let sandbox = Sandbox::new();
    let store = format!("file://{}/store", sandbox.dir().display());
    let nats = format!("nats://{}", reserve_address());
    let node = |flags: &[&str]| kilnd(&sandbox, &[&["--shared-store", &store], flags].concat());
    kilnd(&sandbox, &["--nats", &nats]).fails(2, "--shared-store");
    kilnd(&sandbox, &["--shared-store", "cache"]).fails(2, "write s3://BUCKET");
    kilnd(&sandbox, &["--targets", "cpu,nvmm"]).fails(2, "nvvm");
    assert!(
        !node(&["--nats", "http://me:hush@127.0.0.1"]).fails(2, "write nats://HOST").stderr.contains("hush")
    );
    node(&["--nats", &nats, "--nats-ca", "absent.pem"]).fails(2, "absent.pem");
    node(&["--nats", &nats, "--nats-creds", "absent.creds"]).fails(2, "absent.creds");
    node(&["--nats", &nats, "--fleet-name", "a.>"]).fails(2, "letters, digits and hyphens");
}

#[test]
fn a_missing_bucket_or_a_wrong_key_is_reported_and_costs_no_request() {
    for (variable, value, why) in [
        ("KILN_SHARED_STORE", "s3://absent", "NoSuchBucket"),
        ("AWS_SECRET_ACCESS_KEY", "wrong", "SignatureDoesNotMatch"),
    ] {
        let mut fleet = Fleet::start(PATIENT);
        fleet.set(variable, value);
        let node = fleet.launch(&[]);
        wait_until("the store has refused", || status(&node, "shared_store").contains(why));
        assert_eq!(compile(&node, &modules::add(1)).ok().outcome(), "compiled");
    }
}

/// Plays a metadata service that hands out the test store's keys.
fn serve_credentials(listener: TcpListener) {
    let keys = json!({ "AccessKeyId": ACCESS_KEY, "SecretAccessKey": SECRET_KEY, "Token": "",
        "Expiration": "2100-01-01T00:00:00Z" });
    for connection in listener.incoming().map_while(Result::ok) {
        let lines = BufReader::new(&connection).lines().map_while(Result::ok);
        let head: String = lines.take_while(|line| !line.is_empty()).collect();
        let body = if head.contains("/security-credentials/role") { keys.to_string() } else { "role".into() };
        let _ = write!(
            &connection,
            "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}",
            body.len()
        );
    }
}

#[test]
fn the_metadata_service_is_only_asked_on_request() {
    let (mut fleet, mock) = (Fleet::start(PATIENT), TcpListener::bind("127.0.0.1:0").unwrap());
    fleet.variables.retain(|(name, _)| !name.contains("ACCESS_KEY"));
    fleet.set("AWS_METADATA_ENDPOINT", format!("http://{}", mock.local_addr().unwrap()));
    kilnd(&fleet.sandbox(), &[]).fails(2, "set AWS_ACCESS_KEY_ID").fails(2, "--instance-credentials");
    mock.set_nonblocking(true).unwrap();
    assert_eq!(mock.accept().unwrap_err().kind(), ErrorKind::WouldBlock);

    mock.set_nonblocking(false).unwrap();
    thread::spawn(move || serve_credentials(mock));
    assert_admitted(&fleet, &["--instance-credentials"]);
}

#[test]
fn a_node_without_workers_needs_only_the_policy_in_the_manual() {
    let manual = include_str!("../../../docs/fleet.md");
    let policy = manual.split("```json\n").nth(1).unwrap().split("```").next().unwrap();
    let policy = policy.replace("BUCKET", BUCKET).replace("PREFIX", "team/kiln");
    let mut fleet = Fleet::start(PATIENT);
    fleet.set("KILN_SHARED_STORE", format!("s3://{BUCKET}/team/kiln"));
    let node = |fleet: &Fleet, workers| fleet.node(&[&FLAGS[..], &["--workers", workers]].concat());
    let maker = node(&fleet, "1");
    let mut curl = fleet.store.sandbox.program("curl");
    curl.args([
        "-sS",
        "--aws-sigv4",
        "aws:amz:us-east-1:sts",
        "--user",
        &format!("{ACCESS_KEY}:{SECRET_KEY}"),
    ]);
    curl.args([
        "-d",
        "Action=AssumeRole&Version=2011-06-15",
        "--data-urlencode",
        &format!("Policy={policy}"),
    ]);
    let answer = Run::of(curl.arg(format!("http://{}/", fleet.store.address))).ok().text();
    for (variable, tag) in [
        ("AWS_ACCESS_KEY_ID", "AccessKeyId"),
        ("AWS_SECRET_ACCESS_KEY", "SecretAccessKey"),
        ("AWS_SESSION_TOKEN", "SessionToken"),
    ] {
        let value = answer.split(&format!("<{tag}>")).nth(1).unwrap_or_else(|| panic!("{answer}"));
        fleet.set(variable, value.split('<').next().unwrap());
    }
    let [front, other] = [(); 2].map(|()| node(&fleet, "0"));
    let key = compile(&front, &kernel(1)).ok().key();
    assert_eq!(compile(&other, &kernel(1)).ok().outcome(), "hit");
    assert_eq!(fleet.store.objects("team/kiln/v1/inputs"), []);

    // In a record, in a blob, and in a blob of several parts.
    for size in [100, 20_000, 6 << 20] {
        let (name, content) = (&size.to_string(), modules::noise(1, size));
        assert!(put(&front, name, &content).unwrap());
        assert!(!put(&other, name, b"second").unwrap());
        assert!([&other, &maker].iter().all(|node| get(node, name).unwrap() == content), "{size}");
        for path in [format!("/ccache/{name}"), format!("/cas/{}", sha256(&content).hash)] {
            assert_eq!(front.http("", &format!("PUT {path}"), &content).0, 201);
            for node in [&other, &maker] {
                wait_until("it is shared", || {
                    node.http("", &format!("GET {path}"), b"") == (200, content.clone())
                });
            }
        }
    }
    assert_eq!([&front, &other].map(|node| node.stat("unshared")), [0, 0]);

    front.kiln(["evict", &key]).fails(3, "does not let this node change");
    assert_eq!(fleet.store.objects("team/kiln/v1/records/artifacts").len(), 1);
    [&front, &other].into_iter().for_each(assert_no_outage);
}
