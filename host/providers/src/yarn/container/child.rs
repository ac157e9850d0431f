//! The JobManager or TaskManager in a container.

use std::fs::{self, DirBuilder};
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;
use std::{env, io, path};

use anyhow::{Context, Result};
use tidemill_config::Settings;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::{ChildStderr, Command};
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::timeout;

use crate::yarn::launch::{Container, PACKAGE, Role, WORK};

const LONGEST_LINE: u64 = 16 << 10;
const MOST_WORDS: usize = 3000;
/// A process that it has started may hold its standard error open.
const LAST_WORDS_TIME: Duration = Duration::from_secs(2);

/// It is killed when this is dropped.
pub struct Child {
    process: tokio::process::Child,
    relay: JoinHandle<String>,
}

impl Child {
    /// `port` is sent that of the REST API, once it is served.
    pub fn start(container: &Container, port: watch::Sender<Option<u16>>) -> Result<Self> {
        let work = path::absolute(WORK)?;
        DirBuilder::new().mode(0o700).create(&work)?;
        let (config, scratch) = (work.join("config.yaml"), work.join("tmp"));
        fs::write(&config, yaml_serde::to_string(&settings(container))?)?;
        fs::create_dir(&scratch)?;

        let mut command = Command::new(env::current_exe()?);
        let verb = match &container.launch.role {
            Role::Session => "jobmanager",
            Role::Application(_) => "application",
            Role::TaskManager(_) => "taskmanager",
        };
        command.arg(verb).arg("--config").arg(config).env("TMPDIR", scratch);
        if let Role::Application(application) = &container.launch.role {
            // Its jobs are named after the file.
            let package = work.join(format!("{}.wasm", application.name));
            fs::copy(PACKAGE, &package)?;
            command.arg(package).args(&application.args);
        }
        // A container has no home.
        if env::var_os("TIDEMILL_CACHE_DIR").is_none_or(|it| it.is_empty()) {
            command.env("TIDEMILL_CACHE_DIR", work.join("cache"));
        }
        #[cfg(target_os = "linux")]
        die_with_us(&mut command);
        let mut process = command.stdin(Stdio::null()).stderr(Stdio::piped()).kill_on_drop(true).spawn()?;
        let log = process.stderr.take().context("it has no standard error")?;
        Ok(Self { process, relay: tokio::spawn(relay(log, port)) })
    }

    /// With its last error, if it gave one.
    pub async fn ended(&mut self) -> Result<(ExitStatus, String)> {
        let status = self.process.wait().await?;
        let words = timeout(LAST_WORDS_TIME, &mut self.relay).await.ok().and_then(Result::ok);
        Ok((status, words.unwrap_or_default()))
    }
}

/// YARN does not always end what a killed container leaves, and a JobManager that lives on would go on leading.
#[cfg(target_os = "linux")]
#[expect(unsafe_code)]
fn die_with_us(command: &mut Command) {
    use rustix::process::{Signal, set_parent_process_death_signal};
    // SAFETY: between fork and exec it makes one system call, and allocates nothing.
    unsafe { command.pre_exec(|| Ok(set_parent_process_death_signal(Some(Signal::KILL))?)) };
}

/// With those that depend on the node.
fn settings(Container { launch, host, .. }: &Container) -> Settings {
    let (listens_on, known_as): (&[&str], &[&str]) = match launch.role {
        Role::TaskManager(_) => (&["taskmanager.bind-host"], &["taskmanager.host"]),
        _ if launch.is_highly_available() => {
            (&["jobmanager.bind-host", "rest.bind-address"], &["jobmanager.rpc.address", "jobmanager.host"])
        }
        _ => (&["jobmanager.bind-host", "rest.bind-address"], &["jobmanager.rpc.address"]),
    };
    let to_host = |key: &&str| ((*key).to_owned(), host.clone());
    let mut settings = Settings::from_iter(listens_on.iter().map(to_host));
    if let (Role::TaskManager(_), Ok(disks)) = (&launch.role, env::var("LOCAL_DIRS")) {
        settings.insert("io.tmp.dirs".into(), disks);
    }
    settings.extend(launch.settings.clone());
    settings.extend(known_as.iter().map(to_host));
    settings
}

/// Passes the log on. Returns it from its last error on, or nothing.
async fn relay(log: ChildStderr, port: watch::Sender<Option<u16>>) -> String {
    let (mut log, mut bytes, mut words) = (BufReader::new(log), Vec::new(), String::new());
    while (&mut log).take(LONGEST_LINE).read_until(b'\n', &mut bytes).await.is_ok_and(|read| read > 0) {
        _ = io::stderr().write_all(&bytes);
        let line = String::from_utf8_lossy(&bytes).into_owned();
        bytes.clear();
        let is_known = port.borrow().is_some();
        if !is_known && let Some(found) = rest_port(&line) {
            port.send_replace(Some(found));
        }
        if let Some(error) = line.strip_prefix("error: ") {
            words = error.into();
        } else if !words.is_empty() {
            words += &line;
        }
        words.truncate(words.floor_char_boundary(MOST_WORDS));
    }
    words
}

fn rest_port(line: &str) -> Option<u16> {
    let url = line.split_once("REST: ")?.1.split(['"', '\\', '\n']).next()?;
    url.rsplit_once(':')?.1.parse().ok()
}
