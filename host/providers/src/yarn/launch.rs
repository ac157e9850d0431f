//! What a container is told to run, and how that reaches it.
//!
//! YARN pastes a container's command and environment into a shell script, unquoted, and keeps that script with its
//! logs. So the command is a constant, and all else travels among the application's credentials.

use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tidemill_config::Settings;

use super::master::{Credentials, Token};
use super::rest::Rest;
use super::staging::Staged;

pub const BINARY: &str = "tidemill";
pub const PACKAGE: &str = "job.wasm";
/// The folder in a container for what Tidemill writes there.
pub const WORK: &str = "tidemill-work";
/// The names in a container's working folder that a shipped file cannot have.
pub const RESERVED: [&str; 5] = [PACKAGE, WORK, "tmp", "container_tokens", "launch_container.sh"];
const COMMAND: &str = "LD_LIBRARY_PATH=$PWD${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} exec ./tidemill yarn container \
                       1><LOG_DIR>/stdout 2><LOG_DIR>/stderr";
const SECRET_NAME: &str = "tidemill";
/// YARN stores each submission whole, often in ZooKeeper, where an entry has a megabyte.
const LARGEST: usize = 256 << 10;

/// It holds secrets, so it is not `Debug`.
#[derive(Clone, Serialize, Deserialize)]
pub struct Launch {
    pub user: String,
    pub cluster: String,
    pub role: Role,
    pub settings: Settings,
    /// Those that all of the cluster's containers have.
    pub files: Vec<Staged>,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Role {
    Session,
    Application(Application),
    /// With no owner, its JobManager is outside YARN.
    TaskManager(Option<Owner>),
}

/// What an application cluster runs.
#[derive(Clone, Serialize, Deserialize)]
pub struct Application {
    /// The package's.
    pub name: String,
    pub args: Vec<String>,
}

/// The JobManager's application, without which a TaskManager has no purpose.
#[derive(Clone, Serialize, Deserialize)]
pub struct Owner {
    pub id: String,
    /// The only attempt that it can find. With high availability it finds any.
    pub attempt: Option<u64>,
}

/// What is asked of YARN for one process.
pub struct Request<'a> {
    pub id: &'a str,
    pub name: &'a str,
    pub tag: String,
    pub queue: &'a str,
    pub memory: usize,
    pub cores: u32,
    pub attempts: u32,
    pub failure_validity: Duration,
    pub package: Option<Staged>,
}

impl Launch {
    pub fn is_highly_available(&self) -> bool {
        self.settings.get("high-availability.type").is_some_and(|it| !it.trim().eq_ignore_ascii_case("none"))
    }

    /// Whether a second JobManager would do no harm. An application's would publish its output again, unless it can
    /// tell what the first has done.
    pub fn can_be_repeated(&self) -> bool {
        !matches!(self.role, Role::Application(_))
            || self.is_highly_available()
            || self.settings.contains_key("jobmanager.data-dir")
    }

    pub fn attempts(&self, given: Option<u32>) -> u32 {
        given.unwrap_or(if self.is_highly_available() { 2 } else { 1 })
    }

    pub async fn submit(&self, rest: &Rest, request: &Request<'_>) -> Result<()> {
        let keys = match self.role {
            Role::TaskManager(_) => "taskmanager.memory.process.size, yarn.containers.vcores",
            _ => "jobmanager.memory.process.size, yarn.appmaster.vcores",
        };
        let (mebibytes, cores) = (request.memory.div_ceil(1 << 20), request.cores);
        let submitted = rest.submit(&self.submission(request)?).await;
        submitted.with_context(|| format!("cannot get a container of {mebibytes} MiB and {cores} vcores ({keys})"))
    }

    fn submission(&self, request: &Request) -> Result<Value> {
        let launch = serde_json::to_vec(self)?;
        ensure!(launch.len() <= LARGEST, "the settings and the job's arguments exceed {} KiB", LARGEST >> 10);
        // A private file is fetched once for each node, and shared by the user's containers there.
        let files = self.files.iter().chain(&request.package).map(|file| {
            json!({"key": file.name, "value": {
                "resource": file.url, "type": "FILE", "visibility": "PRIVATE",
                "size": file.size, "timestamp": file.modified_millis,
            }})
        });
        Ok(json!({
            "application-id": request.id,
            "application-name": request.name,
            "application-type": "Tidemill",
            "application-tags": {"tag": [request.tag]},
            "queue": request.queue,
            "resource": {"memory": request.memory.div_ceil(1 << 20), "vCores": request.cores},
            "max-app-attempts": request.attempts,
            "attempt-failures-validity-interval": u64::try_from(request.failure_validity.as_millis())?,
            "am-container-spec": {
                "commands": {"command": COMMAND},
                "local-resources": {"entry": Value::from_iter(files)},
                "credentials": {"secrets": {"entry": [{"key": SECRET_NAME, "value": BASE64_STANDARD.encode(launch)}]}},
            },
        }))
    }
}

/// The container that this process is in.
pub struct Container {
    pub launch: Launch,
    pub token: Token,
    pub host: String,
    /// From 1.
    pub attempt: u64,
}

impl Container {
    /// Fails unless Tidemill has asked for it.
    pub fn current() -> Result<Self> {
        let variable =
            |name| env::var(name).with_context(|| format!("this is no container of YARN's: it lacks {name}"));
        let credentials = Credentials::parse(&fs::read(variable("HADOOP_TOKEN_FILE_LOCATION")?)?)?;
        let launch = credentials.secret(SECRET_NAME).context("this container is not one of Tidemill's")?;
        // Such as container_e03_1700000000000_0001_02_000001.
        let attempt = variable("CONTAINER_ID")?.rsplit('_').nth(1).unwrap_or_default().parse()?;
        Ok(Self {
            launch: serde_json::from_slice(launch)?,
            token: credentials.master_token().context("YARN gave this container no token")?,
            host: variable("NM_HOST")?,
            attempt,
        })
    }
}
