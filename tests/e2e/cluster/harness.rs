//! Real servers on free loopback ports. Each is killed when it is dropped, and a test that fails prints its log.
//!
//! `settings` are `key=value` pairs parted by spaces, of which a later one wins. `options` are those of `tidemill run`.

use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};
use std::{fs, thread};

use reqwest::{Client, Method, RequestBuilder};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::{NamedTempFile, TempDir};
use tokio::runtime::Runtime;

use crate::support::{Running, job, root, tidemill};

/// Only a hang takes this long.
pub const PATIENCE: Duration = Duration::from_secs(180);

/// Waits until `probe` gives something.
#[track_caller]
pub fn wait_for<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(began.elapsed() < PATIENCE, "waited in vain for {what}");
        thread::sleep((began.elapsed() / 8).clamp(Duration::from_millis(2), Duration::from_millis(100)));
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}

/// `tidemill VERB -Dkey=value...`
pub fn configured(verb: &str, settings: &str) -> Command {
    let mut command = tidemill();
    command.arg(verb).args(settings.split_whitespace().map(|setting| format!("-D{setting}")));
    command
}

/// Any command that runs in the background.
pub struct Server {
    pub name: String,
    child: Child,
    log: NamedTempFile,
}

impl Server {
    pub fn start(name: &str, command: &mut Command) -> Self {
        let log = NamedTempFile::new().unwrap();
        let output = || log.as_file().try_clone().unwrap();
        let child = command.stdin(Stdio::null()).stdout(output()).stderr(output()).spawn().unwrap();
        Self { name: name.to_owned(), child, log }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Standard output and standard error, so far.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.log.path()).unwrap()).into_owned()
    }

    /// Waits for a whole line with the phrase, and returns what follows that.
    #[track_caller]
    pub fn says(&mut self, phrase: &str) -> String {
        wait_for(&format!("{} to say {phrase:?}", self.name), || {
            let (is_alive, log) = (self.is_alive(), self.log());
            let rest = log.split_once(phrase).and_then(|(_, rest)| rest.split_once('\n')).map(|it| it.0.to_owned());
            assert!(is_alive || rest.is_some(), "{} ended without saying {phrase:?}", self.name);
            rest
        })
    }

    pub fn is_alive(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    pub fn signal(&mut self, signal: Signal) {
        assert!(self.is_alive(), "{} has ended", self.name);
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// `kill -9`
    pub fn kill(&mut self) {
        self.signal(Signal::KILL);
        self.child.wait().unwrap();
    }

    #[track_caller]
    pub fn ends(&mut self) -> ExitStatus {
        wait_for(&format!("{} to end", self.name), || self.child.try_wait().unwrap())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
        if thread::panicking() {
            let log = self.log();
            eprintln!(
                "---- the log of {} ----\n{}",
                self.name,
                &log[log.ceil_char_boundary(log.len().saturating_sub(8000))..]
            );
        }
    }
}

/// A JobManager, and a temporary folder that its jobs may use, as they may the repository.
pub struct Cluster {
    pub server: Server,
    /// `HOST:PORT`
    pub rest: String,
    pub rpc: String,
    /// What its requests and commands bear.
    pub token: Option<String>,
    verb: String,
    settings: String,
    client: Client,
    folder: Arc<TempDir>,
}

impl Cluster {
    /// `tidemill jobmanager`. In the settings, `{dir}` stands for the folder. TaskManagers get them too.
    pub fn start(settings: &str) -> Self {
        Self::launch("jobmanager", settings, |_, _| ())
    }

    /// `tidemill cluster`, which has a TaskManager of its own.
    pub fn in_one_process(slots: u32, settings: &str) -> Self {
        Self::launch("cluster", &format!("taskmanager.numberOfTaskSlots={slots} {settings}"), |_, _| ())
    }

    /// `finish` is given the command, and the folder.
    pub fn launch(verb: &str, settings: &str, finish: impl FnOnce(&mut Command, &str)) -> Self {
        let folder = tempfile::tempdir_in(std::env::temp_dir().canonicalize().unwrap()).unwrap();
        let (dir, root) = (folder.path().to_str().unwrap(), root().display());
        let settings = format!("sandbox.paths={dir},{root} io.tmp.dirs={dir}/tmp {}", settings.replace("{dir}", dir));
        Self::launch_in(Arc::new(folder), verb, settings, finish)
    }

    /// Another JobManager with the same command and folder, and these settings on top of the same.
    pub fn beside(&self, settings: &str, finish: impl FnOnce(&mut Command, &str)) -> Self {
        let settings = format!("{} {settings}", self.settings);
        Self { token: self.token.clone(), ..Self::launch_in(self.folder.clone(), &self.verb, settings, finish) }
    }

    fn launch_in(folder: Arc<TempDir>, verb: &str, settings: String, finish: impl FnOnce(&mut Command, &str)) -> Self {
        let mut command = configured(verb, &format!("rest.port=0 jobmanager.rpc.port=0 {settings}"));
        finish(&mut command, folder.path().to_str().unwrap());
        let mut server = Server::start(verb, &mut command);
        let (rest, rpc) = (server.says("REST: http://"), server.says("RPC: "));
        let client = Client::builder().no_proxy().timeout(PATIENCE).pool_max_idle_per_host(0).build().unwrap();
        Self { server, rest, rpc, token: None, verb: verb.to_owned(), settings, client, folder }
    }

    /// Starts the JobManager again on the same ports, once it has ended.
    pub fn restart(&mut self) {
        let port = |address: &str| address.rsplit_once(':').unwrap().1.to_owned();
        let ports = format!("rest.port={} jobmanager.rpc.port={}", port(&self.rest), port(&self.rpc));
        self.server = Server::start(&self.verb, &mut configured(&self.verb, &format!("{} {ports}", self.settings)));
        self.server.says("REST: http://");
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Returns once it has registered. Its id in the REST API is `name`.
    #[track_caller]
    pub fn task_manager(&self, name: &str, slots: u32, settings: &str) -> Server {
        self.registered(Server::start(name, &mut self.task_manager_command(name, slots, settings)))
    }

    pub fn task_manager_command(&self, name: &str, slots: u32, settings: &str) -> Command {
        let own = format!("taskmanager.resource-id={name} taskmanager.numberOfTaskSlots={slots}");
        let settings = settings.replace("{dir}", self.folder.path().to_str().unwrap());
        configured("taskmanager", &format!("{} jobmanager.rpc.address={} {own} {settings}", self.settings, self.rpc))
    }

    #[track_caller]
    pub fn registered(&self, mut task_manager: Server) -> Server {
        wait_until("a TaskManager to register", || {
            assert!(task_manager.is_alive(), "{} has ended", task_manager.name);
            self.listed(&task_manager.name).is_some()
        });
        task_manager
    }

    /// What `/taskmanagers` says of it.
    pub fn listed(&self, name: &str) -> Option<Value> {
        self.get("/taskmanagers")["taskmanagers"].as_array().unwrap().iter().find(|it| it["id"] == name).cloned()
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.token.iter().fold(self.anonymous_request(method, path), RequestBuilder::bearer_auth)
    }

    pub fn anonymous_request(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, format!("http://{}{path}", self.rest))
    }

    /// The status, and the body, which is a string unless it is JSON.
    pub fn send(&self, request: RequestBuilder) -> (u16, Value) {
        self.try_to_send(request).unwrap()
    }

    pub fn try_to_send(&self, request: RequestBuilder) -> reqwest::Result<(u16, Value)> {
        static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());
        RUNTIME.block_on(async {
            let response = request.send().await?;
            let (status, text) = (response.status().as_u16(), response.text().await?);
            Ok((status, serde_json::from_str(&text).unwrap_or(Value::String(text))))
        })
    }

    /// Expects a status of success.
    #[track_caller]
    pub fn succeeds(&self, request: RequestBuilder) -> Value {
        let (status, body) = self.send(request);
        assert!((200..300).contains(&status), "{status}: {body}");
        body
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.succeeds(self.request(Method::GET, path))
    }

    /// `tidemill VERB -m ADDRESS`
    pub fn command(&self, verb: &str) -> Command {
        let mut command = tidemill();
        command.args([verb, "-m", &self.rest]).envs(self.token.iter().map(|token| ("TIDEMILL_REST_TOKEN", token)));
        command
    }

    /// `tidemill run -m ADDRESS OPTIONS JOB ARGS`. In options and arguments, `{dir}` stands for the folder.
    pub fn run(&self, options: &str, path: &str, args: &str) -> Command {
        let dir = self.folder.path().to_str().unwrap();
        let words = |text: &str| Vec::from_iter(text.split_whitespace().map(|word| word.replace("{dir}", dir)));
        let mut command = self.command("run");
        command.args(words(options)).arg(job(path)).args(words(args));
        command
    }

    /// The same with `-d`.
    #[track_caller]
    pub fn submit(&self, options: &str, path: &str, args: &str) -> Job<'_> {
        let printed = self.run(&format!("-d {options}"), path, args).succeeds().stdout;
        self.job(printed.split_whitespace().last().unwrap())
    }

    pub fn job(&self, id: &str) -> Job<'_> {
        Job { cluster: self, id: id.to_owned() }
    }
}

pub struct Job<'a> {
    pub cluster: &'a Cluster,
    pub id: String,
}

impl Job<'_> {
    /// What is under `/jobs/ID`, such as `"/checkpoints"`, or with `""` the job itself.
    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.cluster.get(&format!("/jobs/{}{path}", self.id))
    }

    pub fn state(&self) -> String {
        self.get("/status")["status"].as_str().unwrap().to_owned()
    }

    /// Fails at once if the job ends in another way.
    #[track_caller]
    pub fn reaches(&self, wanted: &str) {
        wait_until(&format!("the job to be {wanted}"), || {
            let state = self.state();
            if state != wanted {
                self.assert_not_ended(&state);
            }
            state == wanted
        });
    }

    /// Waits until all its tasks run, and `holds`.
    #[track_caller]
    pub fn runs_until(&self, what: &str, mut holds: impl FnMut() -> bool) {
        wait_until(what, || {
            let job = self.get("");
            self.assert_not_ended(job["state"].as_str().unwrap());
            let counts = job["status-counts"].as_object().unwrap();
            let all_run = counts.iter().all(|(state, count)| (state == "RUNNING") == (*count != 0));
            job["state"] == "RUNNING" && all_run && holds()
        });
    }

    #[track_caller]
    pub fn runs(&self) {
        self.runs_until("all tasks to run", || true);
    }

    /// Waits for a checkpoint that begins after this call.
    #[track_caller]
    pub fn checkpoints(&self) {
        let completed = || self.get("/checkpoints")["counts"]["completed"].as_u64().unwrap();
        let before = completed();
        self.runs_until("two more checkpoints", || completed() >= before + 2);
    }

    /// Of all vertices, with `taskmanager-id` and `attempt`.
    pub fn subtasks(&self) -> Vec<Value> {
        let of = |vertex: &Value| self.get(&format!("/vertices/{}", vertex["id"].as_str().unwrap()))["subtasks"].take();
        self.get("")["vertices"].as_array().unwrap().iter().flat_map(|it| of(it).as_array().unwrap().clone()).collect()
    }

    /// The names of the TaskManagers that have its tasks, sorted.
    pub fn task_managers(&self) -> Vec<String> {
        let mut names =
            Vec::from_iter(self.subtasks().iter().map(|it| it["taskmanager-id"].as_str().unwrap_or("").into()));
        names.sort();
        names.dedup();
        names
    }

    /// The causes, oldest first.
    pub fn failures(&self) -> Vec<String> {
        let history = self.get("/exceptions?maxExceptions=100");
        let entries = history["exceptionHistory"]["entries"].as_array().unwrap();
        entries.iter().rev().map(|entry| entry["stacktrace"].as_str().unwrap().to_owned()).collect()
    }

    #[track_caller]
    pub fn cancel(&self) {
        self.cluster.succeeds(self.cluster.request(Method::PATCH, &format!("/jobs/{}?mode=cancel", self.id)));
        self.reaches("CANCELED");
    }

    #[track_caller]
    fn assert_not_ended(&self, state: &str) {
        assert!(!["FINISHED", "FAILED", "CANCELED"].contains(&state), "the job is {state}: {:?}", self.failures());
    }
}
