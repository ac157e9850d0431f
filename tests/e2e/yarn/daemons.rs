//! A real YARN and HDFS on loopback ports. `tests/setup/yarn.sh` installs them.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{LazyLock, Mutex, PoisonError, RwLock, RwLockReadGuard};

use reqwest::{Client, Method};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::cluster::harness::wait_for;
use crate::control_plane::free_port;
use crate::support::root;

pub const USER: &str = "tester";
const PORTS: [&str; 6] = ["rest", "scheduler", "webhdfs", "namenode", "client", "tracker"];

pub struct Yarn {
    folder: PathBuf,
    ports: [u16; 6],
    resource_manager: Mutex<Child>,
    _node: Child,
    restart: RwLock<()>,
}

/// The one that tests share, which ends with this process, and a promise that it is not restarted meanwhile. `None`
/// without Hadoop, and the test should then return.
pub fn shared() -> Option<(&'static Yarn, RwLockReadGuard<'static, ()>)> {
    static SHARED: LazyLock<Option<Yarn>> = LazyLock::new(Yarn::start);
    SHARED.as_ref().map(|yarn| (yarn, yarn.restart.read().unwrap_or_else(PoisonError::into_inner)))
}

fn launch(role: &str, folder: &Path, ports: [u16; 6]) -> Child {
    let mut java = Command::new("java");
    java.args(["-Xmx384m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData"]);
    java.args(["--add-opens=java.base/java.lang=ALL-UNNAMED", "-Djava.net.preferIPv4Stack=true"]);
    // No name is looked up on the network, and the machine's own stands for loopback.
    java.arg(format!("-Djdk.net.hosts.file={}/hosts", folder.display()));
    java.arg(format!("-Djava.io.tmpdir={}", folder.display()));
    java.args(PORTS.iter().zip(ports).map(|(name, port)| format!("-Dport.{name}={port}")));
    java.arg("-cp").arg(std::env::var_os("TIDEMILL_HADOOP").unwrap());
    java.args(["Daemons", role]).arg(folder).arg(root().join("tests/yarn/site.xml"));
    // So that the job is compiled once, and not in each container.
    java.env("TIDEMILL_CACHE_DIR", folder.join("cache"));
    java.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(File::create(folder.join(format!("{role}.log"))).unwrap());
    java.spawn().unwrap()
}

fn ready(mut child: Child, role: &str, folder: &Path) -> Child {
    let mut line = String::new();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
    assert_eq!(line, "up\n", "{}", fs::read_to_string(folder.join(format!("{role}.log"))).unwrap());
    child
}

impl Yarn {
    /// In CI a missing Hadoop is a failure.
    fn start() -> Option<Self> {
        if std::env::var_os("TIDEMILL_HADOOP").is_none() {
            assert!(std::env::var_os("CI").is_none(), "TIDEMILL_HADOOP is not set. Source tests/setup/yarn.sh");
            // The harness would swallow eprintln.
            std::io::stderr().write_all(b"skipping tests of YARN: source tests/setup/yarn.sh\n").unwrap();
            return None;
        }
        let folder =
            tempfile::Builder::new().prefix("tidemill-yarn-").tempdir().unwrap().keep().canonicalize().unwrap();
        let machine = fs::read_to_string("/proc/sys/kernel/hostname").unwrap();
        fs::write(folder.join("hosts"), format!("127.0.0.1 localhost {machine}")).unwrap();
        let held = PORTS.map(|_| TcpListener::bind(("127.0.0.1", free_port())).unwrap());
        let ports = held.map(|it| it.local_addr().unwrap().port());
        let [resources, node] = ["resources", "node"].map(|role| launch(role, &folder, ports));
        let (resources, node) = (ready(resources, "resources", &folder), ready(node, "node", &folder));
        let yarn =
            Self { folder, ports, resource_manager: Mutex::new(resources), _node: node, restart: RwLock::new(()) };
        // Its first answer takes long.
        yarn.applications("none");
        Some(yarn)
    }

    /// What a client needs, but for the staging directory.
    pub fn settings(&self) -> String {
        let [rest, scheduler, ..] = self.ports;
        format!(
            "yarn.resourcemanager.webapp.address=127.0.0.1:{rest} \
             yarn.resourcemanager.scheduler.address=127.0.0.1:{scheduler}"
        )
    }

    pub fn hdfs(&self, path: &str) -> String {
        format!("webhdfs://127.0.0.1:{}{path}", self.ports[2])
    }

    /// How many entries a folder of HDFS has.
    pub fn hdfs_entries(&self, path: &str) -> usize {
        let url = format!("http://127.0.0.1:{}/webhdfs/v1{path}?op=LISTSTATUS&", self.ports[2]);
        ask(Method::GET, &url, None)["FileStatuses"]["FileStatus"].as_array().unwrap().len()
    }

    pub fn application(&self, id: &str) -> Value {
        self.ask(Method::GET, &format!("/{id}?"), None)["app"].take()
    }

    /// Those of a cluster's TaskManagers, ended or not.
    pub fn task_managers(&self, cluster: &str) -> Vec<Value> {
        self.applications(&format!("tidemill-taskmanager:{USER}:{cluster}"))
    }

    /// The ids of those that have not ended, sorted.
    pub fn live_task_managers(&self, cluster: &str) -> Vec<String> {
        let live = self.task_managers(cluster).into_iter().filter(|it| !has_ended(it));
        let mut ids = Vec::from_iter(live.map(|it| it["id"].as_str().unwrap().to_owned()));
        ids.sort();
        ids
    }

    pub fn applications(&self, tag: &str) -> Vec<Value> {
        let listed = self.ask(Method::GET, &format!("?applicationTags={tag}&"), None);
        listed["apps"]["app"].as_array().cloned().unwrap_or_default()
    }

    /// As `yarn application -kill`.
    pub fn kill(&self, id: &str) {
        self.ask(Method::PUT, &format!("/{id}/state?"), Some(json!({"state": "KILLED"})));
    }

    /// Waits until YARN says so, and its processes have gone. Returns its report.
    #[track_caller]
    pub fn ended(&self, id: &str) -> Value {
        let is_over = |report: &Value| has_ended(report) && self.processes(id).is_empty();
        wait_for(&format!("{id} to end"), || Some(self.application(id)).filter(is_over))
    }

    /// Those in an application's containers, with their command lines.
    pub fn processes(&self, id: &str) -> Vec<(Pid, String)> {
        let containers = self.folder.join("local/usercache").join(USER).join("appcache").join(id);
        let of = |entry: fs::DirEntry| {
            fs::read_link(entry.path().join("cwd")).ok().filter(|it| it.starts_with(&containers))?;
            let command = fs::read_to_string(entry.path().join("cmdline")).ok()?.replace('\0', " ");
            Some((Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?, command))
        };
        fs::read_dir("/proc").unwrap().flatten().filter_map(of).collect()
    }

    /// `kill -9` for the one process of an application that has these words in its command.
    #[track_caller]
    pub fn crash(&self, id: &str, words: &str) {
        let found = Vec::from_iter(self.processes(id).into_iter().filter(|(_, command)| command.contains(words)));
        assert_eq!(found.len(), 1, "{found:?}");
        kill_process(found[0].0, Signal::KILL).unwrap();
    }

    /// All that the node keeps of an application's containers, their launch scripts included.
    pub fn logs(&self, id: &str) -> String {
        let entries = |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().flatten().map(|it| it.path());
        entries(self.folder.join("logs").join(id)).flat_map(entries).flat_map(fs::read_to_string).collect()
    }

    /// Kills it, once no other test needs it, and starts another on the same state.
    pub fn restart_resource_manager(&self) {
        let _alone = self.restart.write().unwrap_or_else(PoisonError::into_inner);
        let mut process = self.resource_manager.lock().unwrap();
        process.kill().unwrap();
        process.wait().unwrap();
        *process = ready(launch("resources", &self.folder, self.ports), "resources", &self.folder);
        self.applications("none");
    }

    fn ask(&self, method: Method, path: &str, body: Option<Value>) -> Value {
        ask(method, &format!("http://127.0.0.1:{}/ws/v1/cluster/apps{path}", self.ports[0]), body)
    }
}

fn has_ended(report: &Value) -> bool {
    ["FINISHED", "FAILED", "KILLED"].contains(&report["state"].as_str().unwrap())
}

/// The URL ends where its query can go on.
fn ask(method: Method, url: &str, body: Option<Value>) -> Value {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());
    static CLIENT: LazyLock<Client> =
        LazyLock::new(|| Client::builder().no_proxy().pool_max_idle_per_host(0).build().unwrap());
    let request = CLIENT.request(method, format!("{url}user.name={USER}")).header("accept", "application/json");
    let request = body.iter().fold(request, |request, body| request.json(body));
    RUNTIME.block_on(async { request.send().await.unwrap().error_for_status().unwrap().json().await.unwrap() })
}
