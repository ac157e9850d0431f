//! Speaks to a JobManager's REST API.

use std::sync::Arc;
use std::time::{Duration, Instant};

use reqwest::Method;
use reqwest::multipart::{Form, Part};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};
use tidemill_config::{Config, Settings};
use tidemill_protocol::JobId;

use crate::job::Place;
use crate::servers::Servers;
use crate::{Error, ErrorKind, Job, Plan, Result, Run, Submitted, Summary, Upgraded};

/// How long the server may hold back an answer until it has news.
const LONG_POLL: Duration = Duration::from_secs(20);
const RETRY_PAUSE: Duration = Duration::from_millis(200);

pub struct Remote {
    servers: Servers,
    timeout: Duration,
    /// For the jobs that it submits.
    defaults: Settings,
}

/// Each kind of operation has some of these.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct OperationResult {
    pub location: String,
    #[serde(rename = "checkpointId")]
    pub checkpoint: u64,
    jobid: String,
    #[serde(rename = "failure-cause")]
    failure: Option<FailureCause>,
}

#[derive(Deserialize)]
struct FailureCause {
    #[serde(rename = "stack-trace")]
    cause: String,
}

#[derive(Deserialize)]
struct Triggered {
    #[serde(rename = "request-id")]
    id: String,
}

impl Remote {
    pub fn new(address: &str, config: &Config, defaults: Settings) -> Result<Self> {
        Ok(Self { servers: Servers::new(address, config)?, timeout: config.client_timeout, defaults })
    }

    pub async fn submit(self: &Arc<Self>, run: Run) -> Result<Submitted> {
        #[derive(Deserialize)]
        struct Started {
            jobids: Vec<JobId>,
            help: Option<String>,
        }
        let is_attached = run.is_attached;
        let Started { jobids, help } = self.start(run, "run").await?;
        let jobs = jobids.into_iter().map(|id| Job::new(id, Place::Remote(self.clone()), is_attached)).collect();
        Ok(Submitted { jobs, help, rest_url: None })
    }

    pub async fn plan(self: &Arc<Self>, run: Run) -> Result<Plan> {
        self.start(run, "plan").await
    }

    async fn start<T: DeserializeOwned + Send + 'static>(self: &Arc<Self>, run: Run, verb: &'static str) -> Result<T> {
        self.with_upload(run, move |jar, body| (format!("/jars/{jar}/{verb}"), body)).await
    }

    pub async fn upgrade(self: &Arc<Self>, path: &str, run: Run, savepoint_dir: Option<&str>) -> Result<Upgraded> {
        let (route, dir) = (path.to_owned(), json!(savepoint_dir));
        let triggered = self.with_upload(run, move |jar, mut body| {
            (body["jarId"], body["targetDirectory"]) = (jar.into(), dir);
            (route, body)
        });
        let OperationResult { jobid, location, .. } = self.result(path, triggered.await?).await?;
        Ok(Upgraded { job: Job::new(jobid, Place::Remote(self.clone()), false), savepoint: location })
    }

    /// Uploads the package, posts what `request` makes of its id and the rest of `run`, and deletes it. Compiling and
    /// checking a snapshot take any time, so these requests have no limit.
    async fn with_upload<T: DeserializeOwned + Send + 'static>(
        self: &Arc<Self>,
        Run { package, args, settings, is_attached }: Run,
        request: impl FnOnce(&str, Value) -> (String, Value) + Send + 'static,
    ) -> Result<T> {
        #[derive(Deserialize)]
        struct Uploaded {
            filename: String,
        }
        let (remote, settings) = (self.clone(), Settings::from_iter(self.defaults.clone().into_iter().chain(settings)));
        let body = json!({"programArgsList": args, "flinkConfiguration": settings, "attached": is_attached});
        let form = Form::new().part("jarfile", Part::bytes(package.component).file_name(package.name + ".wasm"));
        // Spawned, so that a future that is dropped leaves no upload behind.
        let steps = tokio::spawn(async move {
            let Uploaded { filename } =
                remote.servers.send(Method::POST, "/jars/upload", |it| it.multipart(form)).await?;
            let jar = filename.rsplit('/').next().unwrap_or_default();
            let (path, body) = request(jar, body);
            let answer = remote.servers.send(Method::POST, &path, |it| it.json(&body)).await;
            // An upload that stays takes room, but is no reason to hide that the jobs have started.
            _ = remote.order(Method::DELETE, &format!("/jars/{jar}")).await;
            answer
        });
        steps.await.map_err(Error::internal)?
    }

    pub async fn list(&self) -> Result<Vec<Summary>> {
        #[derive(Deserialize)]
        struct Overview {
            jobs: Vec<Summary>,
        }
        Ok(self.get::<Overview>("/jobs/overview").await?.jobs)
    }

    pub async fn job(self: &Arc<Self>, id: JobId) -> Result<Job> {
        let job = Job::new(id, Place::Remote(self.clone()), false);
        self.get::<IgnoredAny>(&job.path("/status")).await.map(|_| job)
    }

    pub async fn dispose(&self, location: &str) -> Result<()> {
        self.operate("/savepoint-disposal", json!({"savepoint-path": location}), "/savepoint-disposal").await.map(drop)
    }

    /// Posts a request, and asks after it under `results` until it has ended.
    pub async fn operate(&self, path: &str, body: Value, results: &str) -> Result<OperationResult> {
        self.result(results, self.post(path, body).await?).await
    }

    pub async fn post<T: DeserializeOwned>(&self, path: &str, body: Value) -> Result<T> {
        self.servers.send(Method::POST, path, |it| it.json(&body).timeout(self.timeout)).await
    }

    async fn result(&self, results: &str, Triggered { id }: Triggered) -> Result<OperationResult> {
        #[derive(Deserialize)]
        struct Status {
            operation: Option<OperationResult>,
        }
        loop {
            match self.long_poll::<Status>(&format!("{results}/{id}"), &[]).await?.operation {
                Some(OperationResult { failure: Some(failure), .. }) => return Err(Error::failed(failure.cause)),
                Some(result) => return Ok(result),
                None => {}
            }
        }
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.get_with(path, &[]).await
    }

    pub async fn get_with<T: DeserializeOwned>(&self, path: &str, query: &[(&str, &str)]) -> Result<T> {
        self.servers.send(Method::GET, path, |it| it.query(query).timeout(self.timeout)).await
    }

    pub async fn order(&self, method: Method, path: &str) -> Result<()> {
        self.servers.send(method, path, |it| it.timeout(self.timeout)).await.map(|IgnoredAny| ())
    }

    /// Waits for news of a job, and for a JobManager that has gone to come back.
    pub async fn watch<T: DeserializeOwned>(&self, path: &str, query: &[(&str, &str)]) -> Result<T> {
        let mut lost = None;
        loop {
            let error = match self.long_poll(path, query).await {
                Ok(news) => return Ok(news),
                Err(error) => error,
            };
            match error.kind() {
                ErrorKind::Unreachable if lost.get_or_insert_with(Instant::now).elapsed() < self.timeout => {}
                ErrorKind::NotFound if lost.is_some() => {
                    let hint = "A JobManager finds its jobs again after a restart only if it has jobmanager.data-dir";
                    return Err(Error::new(ErrorKind::NotFound, format!("{error} any more. {hint}")));
                }
                _ => return Err(error),
            }
            tokio::time::sleep(RETRY_PAUSE).await;
        }
    }

    async fn long_poll<T: DeserializeOwned>(&self, path: &str, query: &[(&str, &str)]) -> Result<T> {
        let (wait, limit) = ([("wait", LONG_POLL.as_millis() as u64)], LONG_POLL.saturating_add(self.timeout));
        self.servers.send(Method::GET, path, |it| it.query(query).query(&wait).timeout(limit)).await
    }
}
