//! A real etcd, and a real Kubernetes API with no kubelet, on loopback ports. `tests/setup/kubernetes.sh` installs them.

use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};
use std::{env, fs, io};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::cluster::harness::{Server, wait_until};
use crate::support::Running;

const ADMIN_TOKEN: &str = "admin-token";

/// `None` if they are not installed, and the test should then return. In CI that is a failure.
fn programs() -> Option<PathBuf> {
    let folder = env::var_os("TIDEMILL_KUBE_BIN").map(PathBuf::from);
    if folder.is_none() {
        assert!(env::var_os("CI").is_none(), "TIDEMILL_KUBE_BIN is not set. Source tests/setup/kubernetes.sh");
        // The harness would swallow eprintln.
        let notice = b"skipping a test of etcd or Kubernetes: source tests/setup/kubernetes.sh\n";
        io::Write::write_all(&mut io::stderr(), notice).unwrap();
    }
    folder
}

/// Below the range that the system hands out, so that a server that is down for a while finds its port free again.
pub fn free_port() -> u16 {
    loop {
        let port = fastrand::u16(20_000..32_000);
        if TcpListener::bind(("127.0.0.1", port)).is_ok() {
            return port;
        }
    }
}

fn curl(url: &str) -> Command {
    let mut curl = Command::new("curl");
    curl.args(["-fsS", "--max-time", "5", "--noproxy", "*", url]);
    curl
}

#[track_caller]
fn wait_until_it_answers(server: &mut Server, request: &mut Command) {
    wait_until(&format!("{} to answer", server.name), || {
        assert!(server.is_alive(), "{} has ended", server.name);
        request.fed(b"").code == Some(0)
    });
}

/// One member, of one test's own.
pub struct Etcd {
    pub server: Server,
    /// `HOST:PORT`
    pub address: String,
    command: Command,
    programs: PathBuf,
    _data: TempDir,
}

impl Etcd {
    pub fn start() -> Option<Self> {
        let mut etcd = Self::launch("http", &[])?;
        wait_until_it_answers(&mut etcd.server, &mut curl(&format!("http://{}/health", etcd.address)));
        Some(etcd)
    }

    /// Does not wait for it.
    pub fn launch(scheme: &str, options: &[String]) -> Option<Self> {
        let (programs, data) = (programs()?, tempfile::tempdir().unwrap());
        let address = format!("127.0.0.1:{}", free_port());
        let (clients, peers) = (format!("{scheme}://{address}"), format!("http://127.0.0.1:{}", free_port()));
        let mut command = Command::new(programs.join("etcd"));
        command.arg("--data-dir").arg(data.path().join("etcd")).args(options);
        command.args(["--listen-client-urls", &clients, "--advertise-client-urls", &clients]);
        command.args(["--listen-peer-urls", &peers, "--initial-advertise-peer-urls", &peers]);
        command.args(["--initial-cluster", &format!("default={peers}")]);
        Some(Self { server: Server::start("etcd", &mut command), address, command, programs, _data: data })
    }

    /// Starts it again with its data and ports, once it has ended.
    pub fn restart(&mut self) {
        self.server = Server::start("etcd", &mut self.command);
    }

    pub fn etcdctl(&self) -> Command {
        let mut command = Command::new(self.programs.join("etcdctl"));
        command.args(["--endpoints", &self.address]);
        command
    }
}

/// Its processes are ended in the order of the fields.
struct ControlPlane {
    _controllers: Server,
    _api: Server,
    etcd: Etcd,
    url: String,
    folder: TempDir,
}

impl ControlPlane {
    fn start() -> Option<Self> {
        let (etcd, folder, port) = (Etcd::start()?, tempfile::tempdir().unwrap(), free_port());
        let (dir, url) = (folder.path(), format!("https://127.0.0.1:{port}"));
        let accounts = rcgen::KeyPair::generate().unwrap();
        fs::write(dir.join("accounts.key"), accounts.serialize_pem()).unwrap();
        fs::write(dir.join("accounts.pem"), accounts.public_key_pem()).unwrap();
        fs::write(dir.join("tokens.csv"), format!("{ADMIN_TOKEN},admin,1,system:masters\n")).unwrap();
        let start = |name: &str, options: &str| {
            let mut command = Command::new(etcd.programs.join(name));
            Server::start(name, command.current_dir(dir).args(options.split_whitespace()))
        };
        let options = format!(
            "--etcd-servers http://{} --bind-address 127.0.0.1 --secure-port {port} --advertise-address 127.0.0.1 \
             --endpoint-reconciler-type none --cert-dir certs --token-auth-file tokens.csv --authorization-mode RBAC \
             --service-cluster-ip-range 10.0.0.0/24 --service-account-issuer {url} \
             --service-account-key-file accounts.pem --service-account-signing-key-file accounts.key",
            etcd.address
        );
        let mut api = start("kube-apiserver", &options);
        let mut ready = curl(&format!("{url}/readyz"));
        ready.args(["-H", &format!("Authorization: Bearer {ADMIN_TOKEN}"), "--cacert"]).arg(authority(dir));
        wait_until_it_answers(&mut api, &mut ready);
        fs::write(dir.join("controllers.json"), kubeconfig(&url, dir, "default", ADMIN_TOKEN)).unwrap();
        let controllers = start(
            "kube-controller-manager",
            "--kubeconfig controllers.json --secure-port 0 --leader-elect=false \
             --controllers serviceaccount,namespace,garbagecollector,deployment,replicaset,statefulset,job",
        );
        Some(Self { _controllers: controllers, _api: api, etcd, url, folder })
    }
}

fn authority(folder: &Path) -> PathBuf {
    folder.join("certs/apiserver.crt")
}

fn kubeconfig(url: &str, folder: &Path, namespace: &str, token: &str) -> String {
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "test",
        "clusters": [{"name": "test", "cluster": {"server": url, "certificate-authority": authority(folder)}}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test", "namespace": namespace}}],
    });
    config.to_string()
}

/// A namespace of one test's own. Tests that run at once share the servers, which end with the last of them.
pub struct Namespace {
    pub name: String,
    /// An administrator's, with this namespace as its default.
    pub kubeconfig: PathBuf,
    plane: Arc<ControlPlane>,
}

impl Namespace {
    /// Returns once pods can be made in it.
    pub fn new() -> Option<Self> {
        static PLANE: Mutex<Weak<ControlPlane>> = Mutex::new(Weak::new());
        static NAMESPACES: AtomicU32 = AtomicU32::new(0);
        let plane = {
            let mut shared = PLANE.lock().unwrap();
            let plane = shared.upgrade().or_else(|| ControlPlane::start().map(Arc::new))?;
            *shared = Arc::downgrade(&plane);
            plane
        };
        let name = format!("test-{}", NAMESPACES.fetch_add(1, Relaxed));
        let mut namespace = Self { name, kubeconfig: PathBuf::new(), plane };
        namespace.kubeconfig = namespace.write_kubeconfig("admin", ADMIN_TOKEN);
        namespace.kubectl().args(["create", "namespace", &namespace.name]).succeeds();
        wait_until("the default service account", || {
            namespace.kubectl().args(["get", "serviceaccount", "default"]).fed(b"").code == Some(0)
        });
        Some(namespace)
    }

    /// As the administrator.
    pub fn kubectl(&self) -> Command {
        let mut command = Command::new(self.plane.etcd.programs.join("kubectl"));
        command
            .arg("--kubeconfig")
            .arg(&self.kubeconfig)
            .arg("--cache-dir")
            .arg(self.plane.folder.path().join("cache"));
        command
    }

    /// `kubectl get WHAT -o json`, such as `pods` or `lease NAME`.
    #[track_caller]
    pub fn get(&self, what: &str) -> Value {
        let printed = self.kubectl().arg("get").args(what.split_whitespace()).args(["-o", "json"]).succeeds();
        serde_json::from_str(&printed.stdout).unwrap()
    }

    /// One that has only the rights of a service account of this namespace.
    #[track_caller]
    pub fn kubeconfig_of(&self, account: &str) -> PathBuf {
        self.write_kubeconfig(account, self.kubectl().args(["create", "token", account]).succeeds().stdout.trim())
    }

    fn write_kubeconfig(&self, user: &str, token: &str) -> PathBuf {
        let folder = self.plane.folder.path();
        let path = folder.join(format!("{}-{user}.json", self.name));
        fs::write(&path, kubeconfig(&self.plane.url, folder, &self.name, token)).unwrap();
        path
    }
}
