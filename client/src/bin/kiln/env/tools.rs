//! Each tool's settings.

use kiln::{Address, Credentials, v1};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use std::{
    collections::BTreeMap,
    net::{IpAddr, SocketAddr},
    path::Path,
};

/// What RFC 3986 does not call unreserved.
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Tool {
    Bazel,
    Buck2,
    Ccache,
    Sccache,
    #[value(alias = "pytorch")]
    Torch,
    Triton,
    Jax,
    Cupy,
    Numba,
    Vllm,
}

#[derive(Default, Serialize)]
pub struct Settings {
    pub variables: BTreeMap<&'static str, String>,
    /// Where the lines go.
    pub file: &'static str,
    pub lines: Vec<String>,
    pub note: String,
}

/// The ways to a daemon, as this machine would take them.
pub struct Daemon {
    grpc: Address,
    /// Each a scheme and HOST:PORT.
    http: Vec<(String, String)>,
    redis: Vec<(String, String)>,
    token: Option<String>,
    /// Absolute paths of the authorities, and of the client's certificate and key.
    tls: [Option<String>; 3],
}

/// The host is the one by which the daemon was reached, since that is the name in its certificate, and it may have
/// bound any address. A daemon on this machine that has bound a single one is reached there.
fn reached(urls: &[String], grpc: &Address) -> Vec<(String, String)> {
    let known = match grpc {
        Address::Tcp(authority) | Address::Tls(authority) => authority.rsplit_once(':').map(|(host, _)| host),
        _ => None,
    };
    let reach = |url: &String| {
        let (scheme, bound) = url.split_once("://")?;
        let bound: SocketAddr = bound.parse().ok()?;
        let authority = match known {
            Some(host) if bound.ip().is_unspecified() || ["https", "rediss"].contains(&scheme) => {
                format!("{host}:{}", bound.port())
            }
            _ if bound.ip().is_unspecified() => format!("localhost:{}", bound.port()),
            _ => bound.to_string(),
        };
        Some((bound.ip().is_loopback(), (scheme.into(), authority)))
    };
    let mut ways: Vec<_> = urls.iter().filter_map(reach).collect();
    // A token must not go to whatever listens on this machine's loopback, in place of the daemon's.
    let is_here = |host: &str| {
        host == "localhost" || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    };
    ways.retain(|(is_loopback, _)| !is_loopback || known.is_none_or(is_here));
    ways.into_iter().map(|(_, way)| way).collect()
}

impl Daemon {
    pub fn new(grpc: Address, server: v1::GetServerResponse, credentials: &Credentials) -> Daemon {
        let absolute = |path: Option<&Path>| Some(std::path::absolute(path?).ok()?.to_string_lossy().into());
        Daemon {
            http: reached(&server.cache_http, &grpc),
            redis: reached(&server.cache_redis, &grpc),
            token: credentials.secret().map(Into::into),
            tls: credentials.tls_files().map(absolute),
            grpc,
        }
    }

    /// The first of `ways` with the first of these schemes that any has.
    fn url(ways: &[(String, String)], schemes: &[&str], flag: &str) -> Result<(String, String), String> {
        let found = schemes.iter().find_map(|scheme| ways.iter().find(|way| way.0 == *scheme));
        let how = if schemes.len() > 1 { "" } else { " without TLS, which this tool does not speak" };
        found.cloned().ok_or_else(|| format!("it needs a daemon that was started with {flag} HOST:PORT{how}"))
    }

    /// For kiln's own clients.
    fn variables(&self) -> BTreeMap<&'static str, String> {
        let [authorities, certificate, key] = self.tls.clone();
        let all = [
            ("KILN_SERVER", Some(self.grpc.to_string())),
            ("KILN_TOKEN", self.token.clone()),
            ("KILN_TLS_CA", authorities),
            ("KILN_TLS_CERT", certificate),
            ("KILN_TLS_KEY", key),
        ];
        all.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
    }
}

fn escaped(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

impl Tool {
    /// Fails with what the daemon lacks.
    pub fn settings(self, daemon: &Daemon, name: &str, chosen: Option<&str>) -> Result<Settings, String> {
        let (namespace, token) = (chosen.unwrap_or(name), daemon.token.as_deref());
        let mut settings = Settings::default();
        let mut set = |name, value: &str| drop(settings.variables.insert(name, value.into()));
        match self {
            Tool::Bazel => (settings.file, settings.lines) = ("~/.bazelrc", bazel(daemon, namespace)),
            Tool::Buck2 => (settings.file, settings.lines) = (".buckconfig", buck2(daemon, namespace)?),
            Tool::Ccache => {
                let (_, host) = Daemon::url(&daemon.http, &["http"], "--cache-http")?;
                let bearer =
                    token.map(|token| format!("|bearer-token={}", escaped(token))).unwrap_or_default();
                // Its own limit is 100 ms.
                set(
                    "CCACHE_REMOTE_STORAGE",
                    &format!("http://{host}/{namespace}|connect-timeout=1000{bearer}"),
                );
            }
            Tool::Sccache => {
                let (scheme, host) = Daemon::url(&daemon.http, &["https", "http"], "--cache-http")?;
                set("SCCACHE_WEBDAV_ENDPOINT", &format!("{scheme}://{host}/{namespace}"));
                token.into_iter().for_each(|token| set("SCCACHE_WEBDAV_TOKEN", token));
                // Its server does not start while the daemon is away, but one that runs goes on.
                set("SCCACHE_IDLE_TIMEOUT", "0");
                settings.note = "then run `sccache --stop-server`, if one runs".into();
            }
            Tool::Torch => {
                set("TORCHINDUCTOR_REDIS_URL", &redis_url(daemon, namespace)?);
                set("TORCHINDUCTOR_FX_GRAPH_REMOTE_CACHE", "1");
                set("TORCHINDUCTOR_AUTOGRAD_REMOTE_CACHE", "1");
                set("TORCHINDUCTOR_AUTOTUNE_REMOTE_CACHE", "1");
                settings.note = "it needs `pip install 'redis>=6'`".into();
            }
            Tool::Triton if chosen.is_some_and(|namespace| namespace != "redis") => {
                return Err("its Redis backend can only use the namespace redis".into());
            }
            Tool::Triton => {
                let (_, authority) = Daemon::url(&daemon.redis, &["redis"], "--cache-redis")?;
                let (host, port) = authority.rsplit_once(':').unwrap_or_default();
                set("TRITON_CACHE_MANAGER", "triton.runtime.cache:RemoteCacheManager");
                set("TRITON_REMOTE_CACHE_BACKEND", "triton.runtime.cache:RedisRemoteCacheBackend");
                set("TRITON_REDIS_HOST", host.trim_matches(['[', ']']));
                set("TRITON_REDIS_PORT", port);
                settings.note = "it needs `pip install redis`, and after 3.3 `triton.knobs.cache.redis = triton.knobs.redis`; \
                                 it sends no token, and fails while the daemon is away. \
                                 TRITON_CACHE_MANAGER=kiln.triton:CacheManager does better".into();
            }
            Tool::Jax | Tool::Cupy => {
                let variable =
                    if let Tool::Jax = self { "KILN_JAX_NAMESPACE" } else { "KILN_CUPY_NAMESPACE" };
                chosen.into_iter().for_each(|namespace| set(variable, namespace));
                settings.variables.extend(daemon.variables());
                settings.note = format!("in Python, `import kiln.{name}; kiln.{name}.install()`");
            }
            Tool::Numba | Tool::Vllm => {
                let folder = if let Tool::Numba = self {
                    "$NUMBA_CACHE_DIR"
                } else {
                    "${VLLM_CACHE_ROOT:-$HOME/.cache/vllm}/torch_compile_cache"
                };
                let rest = chosen.map(|namespace| format!(" --namespace {namespace}")).unwrap_or_default();
                settings.variables.extend(daemon.variables());
                settings.note = format!(
                    "run `kiln dir restore NAME \"{folder}\"{rest}` before it, and `kiln dir save` after"
                );
            }
        }
        Ok(settings)
    }
}

fn redis_url(daemon: &Daemon, namespace: &str) -> Result<String, String> {
    let (scheme, host) = Daemon::url(&daemon.redis, &["rediss", "redis"], "--cache-redis")?;
    // redis-py sends no name without a password, and a daemon with no tokens takes any.
    let password = escaped(daemon.token.as_deref().unwrap_or(kiln_proto::NO_TOKEN));
    // With RESP 3, the daemon's signs of life keep a client from timing out while it waits for another's compile.
    let mut url = format!(
        "{scheme}://{namespace}:{password}@{host}?protocol=3&socket_timeout=30&socket_connect_timeout=3"
    );
    for (option, path) in ["ssl_ca_certs", "ssl_certfile", "ssl_keyfile"].iter().zip(&daemon.tls) {
        url.extend(
            path.iter().filter(|_| scheme == "rediss").map(|path| format!("&{option}={}", escaped(path))),
        );
    }
    Ok(url)
}

fn bazel(daemon: &Daemon, namespace: &str) -> Vec<String> {
    let mut flags = vec![
        match &daemon.grpc {
            Address::Tcp(authority) => format!("--remote_cache=grpc://{authority}"),
            Address::Tls(authority) => format!("--remote_cache=grpcs://{authority}"),
            socket => format!("--remote_cache={socket}"),
        },
        format!("--remote_instance_name={namespace}"),
        // For a blob that has gone between two builds. It is the default from Bazel 8 on.
        "--experimental_remote_cache_eviction_retries=5".into(),
    ];
    flags.extend(daemon.token.iter().map(|token| format!("--remote_header=authorization=Bearer {token}")));
    for (flag, path) in
        ["tls_certificate", "tls_client_certificate", "tls_client_key"].iter().zip(&daemon.tls)
    {
        flags.extend(
            path.iter()
                .filter(|_| matches!(daemon.grpc, Address::Tls(_)))
                .map(|path| format!("--{flag}={path}")),
        );
    }
    // A .bazelrc is split into words as a shell would split it, but takes a backslash for an escape within any quotes.
    let is_plain = |flag: &str| !flag.contains(|c: char| c.is_whitespace() || "\"'\\#".contains(c));
    let quoted = |flag: String| {
        if is_plain(&flag) {
            flag
        } else {
            format!("\"{}\"", flag.replace('\\', "\\\\").replace('"', "\\\""))
        }
    };
    flags.into_iter().map(|flag| format!("build {}", quoted(flag))).collect()
}

fn buck2(daemon: &Daemon, namespace: &str) -> Result<Vec<String>, String> {
    let (Address::Tcp(authority) | Address::Tls(authority)) = &daemon.grpc else {
        return Err("it needs a daemon that is reached at HOST:PORT".into());
    };
    let is_tls = matches!(daemon.grpc, Address::Tls(_));
    let mut lines = vec!["[buck2_re_client]".into()];
    lines.extend(
        ["engine", "cas", "action_cache"].map(|service| format!("{service}_address = grpc://{authority}")),
    );
    lines.extend([format!("tls = {is_tls}"), format!("instance_name = {namespace}")]);
    lines.extend(daemon.token.iter().map(|_| "http_headers = authorization:Bearer $KILN_TOKEN".into()));
    lines.extend(daemon.tls[0].iter().filter(|_| is_tls).map(|path| format!("tls_ca_certs = {path}")));
    Ok(lines)
}
