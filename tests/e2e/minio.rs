//! A real S3 server on a loopback port. `tests/setup/minio.sh` installs it.

use std::collections::BTreeMap;
use std::net::{SocketAddr, TcpListener};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use tempfile::TempDir;

use crate::support::{Running, sorted_lines};

const KEY: &str = "testkey";
const SECRET: &str = "testsecret";

/// An empty bucket of one test's own. Tests that run at once share a server, which ends with the last of them.
pub struct Bucket {
    server: Arc<Server>,
    name: String,
}

struct Server {
    process: Child,
    address: SocketAddr,
    _data: TempDir,
}

impl Server {
    fn start(binary: &std::ffi::OsStr) -> Self {
        let data = tempfile::tempdir().unwrap();
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let mut command = Command::new(binary);
        command.arg("server").arg(data.path().join("data")).arg("--certs-dir").arg(data.path().join("certs"));
        command.args(["--quiet", "--address", &address.to_string()]).stdout(Stdio::null()).stderr(Stdio::null());
        command.envs([("MINIO_ROOT_USER", KEY), ("MINIO_ROOT_PASSWORD", SECRET)]);
        command.envs(["MINIO_UPDATE", "MINIO_CALLHOME_ENABLE", "MINIO_BROWSER"].map(|name| (name, "off")));
        let mut server = Self { process: command.spawn().unwrap(), address, _data: data };
        let deadline = Instant::now() + Duration::from_secs(120);
        while curl().arg(format!("http://{address}/")).fed(b"").code != Some(0) {
            assert!(server.process.try_wait().unwrap().is_none() && Instant::now() < deadline, "MinIO did not start");
            std::thread::sleep(Duration::from_millis(200));
        }
        server
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

/// A client that shares no code with the one under test.
fn curl() -> Command {
    let mut curl = Command::new("curl");
    curl.args(["-fsSg", "--noproxy", "*", "--aws-sigv4", "aws:amz:us-east-1:s3", "-u", &format!("{KEY}:{SECRET}")]);
    curl.args(["-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD"]);
    curl
}

fn elements(xml: &str, name: &str) -> Vec<String> {
    xml.split(&format!("<{name}>")).skip(1).map(|rest| rest.split('<').next().unwrap().into()).collect()
}

impl Bucket {
    /// `None` without MinIO, and the test should then return. In CI that is a failure.
    pub fn new() -> Option<Self> {
        static SERVER: Mutex<Weak<Server>> = Mutex::new(Weak::new());
        static BUCKETS: AtomicU32 = AtomicU32::new(0);
        let Some(binary) = std::env::var_os("TIDEMILL_MINIO") else {
            assert!(std::env::var_os("CI").is_none(), "TIDEMILL_MINIO is not set. Source tests/setup/minio.sh");
            // The harness would swallow eprintln.
            std::io::Write::write_all(&mut std::io::stderr(), b"skipping a test of S3: source tests/setup/minio.sh\n")
                .unwrap();
            return None;
        };
        let mut shared = SERVER.lock().unwrap();
        let server = shared.upgrade().unwrap_or_else(|| Arc::new(Server::start(&binary)));
        *shared = Arc::downgrade(&server);
        let bucket = Self { server, name: format!("bucket-{}", BUCKETS.fetch_add(1, Relaxed)) };
        bucket.request("PUT", "", "").succeeds();
        Some(bucket)
    }

    pub fn url(&self, key: &str) -> String {
        format!("s3://{}/{key}", self.name)
    }

    pub fn address(&self) -> SocketAddr {
        self.server.address
    }

    /// The environment in which `tidemill` uses this server and no other.
    pub fn env(&self) -> [(&'static str, String); 4] {
        self.env_through(self.address())
    }

    pub fn env_through(&self, proxy: SocketAddr) -> [(&'static str, String); 4] {
        [
            ("AWS_ENDPOINT", format!("http://{proxy}")),
            ("AWS_REGION", "us-east-1".into()),
            ("AWS_ACCESS_KEY_ID", KEY.into()),
            ("AWS_SECRET_ACCESS_KEY", SECRET.into()),
        ]
    }

    fn request(&self, method: &str, key: &str, query: &str) -> Command {
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"/-._~".contains(&byte);
        let spell = |byte| if is_plain(byte) { char::from(byte).into() } else { format!("%{byte:02X}") };
        let key: String = key.bytes().map(spell).collect();
        let mut curl = curl();
        curl.args(["-X", method, &format!("http://{}/{}/{key}{query}", self.address(), self.name)]);
        curl
    }

    pub fn put(&self, key: &str, contents: impl AsRef<[u8]>) {
        let ran = self.request("PUT", key, "").args(["--data-binary", "@-"]).fed(contents.as_ref());
        assert_eq!(ran.code, Some(0), "{}", ran.stderr);
    }

    pub fn text(&self, key: &str) -> String {
        self.request("GET", key, "").succeeds().stdout
    }

    pub fn delete(&self, key: &str) {
        self.request("DELETE", key, "").succeeds();
    }

    /// The size of each object whose key starts with `prefix`.
    pub fn objects(&self, prefix: &str) -> BTreeMap<String, u64> {
        let query = format!("?prefix={}", prefix.replace('/', "%2F").replace('=', "%3D"));
        let xml = self.request("GET", "", &query).succeeds().stdout;
        assert_eq!(elements(&xml, "IsTruncated"), ["false"]);
        elements(&xml, "Key").into_iter().zip(elements(&xml, "Size").iter().map(|it| it.parse().unwrap())).collect()
    }

    /// The lines of the published `part-*` objects at any depth below `prefix`, sorted.
    pub fn part_lines(&self, prefix: &str) -> Vec<String> {
        let parts = self.objects(prefix).into_keys().filter(|key| key.contains("/part-") && !key.contains("/_"));
        sorted_lines(&parts.map(|key| self.text(&key)).collect::<String>())
    }

    /// The key and the id of each multipart upload that is neither complete nor aborted.
    pub fn uploads(&self) -> Vec<(String, String)> {
        let xml = self.request("GET", "", "?uploads=").succeeds().stdout;
        let uploads = elements(&xml, "Key").into_iter().zip(elements(&xml, "UploadId"));
        // MinIO lists those of every bucket.
        uploads
            .filter(|(key, id)| self.request("GET", key, &format!("?uploadId={id}")).fed(b"").code == Some(0))
            .collect()
    }
}
