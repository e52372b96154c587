//! NATS and MinIO, each on an address and in a folder of its own.

use crate::block_on;
use futures_util::TryStreamExt;
use kiln_tests::{Sandbox, wait_until};
use object_store::{
    ClientConfigKey, ObjectStore, ObjectStoreExt,
    aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey},
};
use rustix::process::{Pid, Signal, kill_process};
use std::{
    env,
    fs::{self, File},
    net::{Ipv4Addr, SocketAddr, TcpStream},
    path::PathBuf,
    process::{self, Child, Stdio},
    sync::atomic::{AtomicU16, Ordering::Relaxed},
    thread,
};

pub const ACCESS_KEY: &str = "kiln-test";
pub const SECRET_KEY: &str = "kiln-test-secret";
pub const BUCKET: &str = "cache";

/// The folder with the servers.
pub fn server_folder() -> PathBuf {
    let data = env::var_os("XDG_DATA_HOME").map(PathBuf::from);
    data.unwrap_or_else(|| env::home_dir().unwrap().join(".local/share")).join("kiln/bin")
}

/// A loopback address that stays free while its server is down: the host is this process's own,
/// and the port is below those that the kernel hands out.
pub fn reserve_address() -> SocketAddr {
    static PORT: AtomicU16 = AtomicU16::new(21000);
    let [_, high, middle, low] = process::id().to_be_bytes();
    (Ipv4Addr::new(127, high + 1, middle, low), PORT.fetch_add(1, Relaxed)).into()
}

/// It is killed on drop, and a failing test prints the end of its log.
pub struct Server {
    pub address: SocketAddr,
    pub sandbox: Sandbox,
    program: &'static str,
    arguments: Vec<String>,
    child: Option<Child>,
}

impl Server {
    /// NATS with JetStream and these further lines of configuration, not yet started.
    pub fn nats(program: &'static str, configuration: &str) -> Server {
        let (address, sandbox) = (reserve_address(), Sandbox::new());
        let name = address.port();
        let basics =
            format!("listen: \"{address}\"\nserver_name: n{name}\njetstream {{ store_dir: data }}\n");
        sandbox.write("nats.conf", basics + configuration);
        Server { address, sandbox, program, arguments: vec!["-c".into(), "nats.conf".into()], child: None }
    }

    pub fn nats_cluster(program: &'static str) -> Vec<Server> {
        let routes = [(); 3].map(|()| reserve_address());
        let urls = routes.map(|route| format!("\"nats://{route}\"")).join(", ");
        let member = |route| format!("cluster {{ name: test, listen: \"{route}\", routes: [{urls}] }}");
        routes.map(|route| Server::nats(program, &member(route))).into()
    }

    /// MinIO with an empty [`BUCKET`], not yet started.
    pub fn minio() -> Server {
        let (address, mut sandbox) = (reserve_address(), Sandbox::new());
        fs::create_dir_all(sandbox.path("data").join(BUCKET)).unwrap();
        sandbox.set("MINIO_ROOT_USER", ACCESS_KEY);
        sandbox.set("MINIO_ROOT_PASSWORD", SECRET_KEY);
        sandbox.set("MINIO_UPDATE", "off");
        sandbox.set("MINIO_BROWSER", "off");
        let arguments = ["server", "--certs-dir", "certificates", "--address", &address.to_string(), "data"]
            .map(String::from)
            .into();
        Server { address, sandbox, program: "minio", arguments, child: None }
    }

    /// Returns once it accepts connections.
    pub fn start(&mut self) {
        let program = server_folder().join(self.program);
        assert!(program.is_file(), "{} is missing; run scripts/fleet-servers.sh", program.display());
        let log = File::options().create(true).append(true).open(self.sandbox.path("log")).unwrap();
        let mut command = self.sandbox.program(program);
        command.args(&self.arguments).stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log);
        let child = self.child.insert(command.spawn().unwrap());
        wait_until("the server listens", || {
            assert_eq!(child.try_wait().unwrap(), None, "{} has exited", self.program);
            TcpStream::connect(self.address).is_ok()
        });
    }

    pub fn kill(&mut self) {
        if let Some(mut child) = self.child.take() {
            child.kill().unwrap();
            child.wait().unwrap();
        }
    }

    /// `STOP` makes it hang with its connections open, and `CONT` ends that.
    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(self.child.as_ref().unwrap()), signal).unwrap();
    }

    pub fn s3(&self) -> AmazonS3 {
        #[allow(deprecated, reason = "the daemon's choice, and the only provider that is built")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let builder =
            AmazonS3Builder::new().with_access_key_id(ACCESS_KEY).with_secret_access_key(SECRET_KEY);
        let builder = builder.with_endpoint(format!("http://{}", self.address)).with_allow_http(true);
        // A connection must not outlive the runtime that made it, and each call may have its own.
        let builder =
            builder.with_config(AmazonS3ConfigKey::Client(ClientConfigKey::PoolMaxIdlePerHost), "0");
        builder.with_bucket_name(BUCKET).build().unwrap()
    }

    /// The paths and contents of the objects under `folder`, sorted.
    pub fn objects(&self, folder: &str) -> Vec<(String, Vec<u8>)> {
        block_on(async {
            let (s3, mut objects) = (self.s3(), Vec::new());
            let listing: Vec<_> = s3.list(Some(&folder.into())).try_collect().await.unwrap();
            for object in listing {
                // A node may have removed it since.
                if let Ok(found) = s3.get(&object.location).await {
                    objects.extend(
                        found.bytes().await.ok().map(|bytes| (object.location.to_string(), bytes.into())),
                    );
                }
            }
            // Not the empty input with which a node that starts tries a conditional put, nor reports of use.
            objects.retain(|(path, bytes): &(String, Vec<u8>)| {
                !(path.contains("v1/inputs/") && (bytes.is_empty() || path.contains("/reports/")))
            });
            objects.sort();
            objects
        })
    }

    pub fn listing(&self, folder: &str) -> Vec<object_store::ObjectMeta> {
        block_on(async { self.s3().list(Some(&folder.into())).try_collect().await.unwrap() })
    }

    /// Loses every object under `folder`.
    pub fn clear(&self, folder: &str) {
        let (s3, objects) = (self.s3(), self.objects(folder));
        block_on(async {
            for (path, _) in objects {
                s3.delete(&path.into()).await.unwrap();
            }
        });
    }

    pub fn put(&self, objects: impl IntoIterator<Item = (String, Vec<u8>)>) {
        block_on(async {
            let s3 = self.s3();
            for (path, bytes) in objects {
                s3.put(&path.into(), bytes.into()).await.unwrap();
            }
        });
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
        if thread::panicking() {
            let log = fs::read_to_string(self.sandbox.path("log")).unwrap_or_default();
            let lines: Vec<_> = log.lines().collect();
            eprintln!("{}'s log ends:\n{}", self.program, lines[lines.len().saturating_sub(8)..].join("\n"));
        }
    }
}
