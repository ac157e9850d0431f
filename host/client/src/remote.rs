//! Speaks to a JobManager's REST API.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use reqwest::header::{AUTHORIZATION, HeaderValue};
use reqwest::multipart::{Form, Part};
use reqwest::{Certificate, Method, RequestBuilder, Url, redirect};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};
use tidemill_config::{Config, DEFAULT_REST_PORT, Settings};
use tidemill_protocol::JobId;

use crate::job::Place;
use crate::{Error, ErrorKind, Job, Plan, Result, Run, Submitted, Summary, Upgraded};

const CONNECT_TIME: Duration = Duration::from_secs(15);
/// How long the server may hold back an answer until it has news.
const LONG_POLL: Duration = Duration::from_secs(20);
const RETRY_PAUSE: Duration = Duration::from_millis(200);

pub struct Remote {
    /// Without a slash at its end.
    base: String,
    http: reqwest::Client,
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
        let tls = &config.security.rest;
        let scheme = if tls.is_enabled || tls.ca.is_some() { "https" } else { "http" };
        let with_port = tidemill_taskmanager::with_port(address, config.rest_port.unwrap_or(DEFAULT_REST_PORT));
        let url = if address.contains("://") { address.into() } else { format!("{scheme}://{with_port}") };
        let url = Url::parse(&url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or_else(|| Error::invalid(format!("the address {address:?} is not HOST:PORT")))?;
        let (base, http) = (url.as_str().trim_end_matches('/').into(), http_client(&url, config)?);
        Ok(Self { base, http, timeout: config.client_timeout, defaults })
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
            let upload = remote.request(Method::POST, "/jars/upload").multipart(form);
            let Uploaded { filename } = remote.send(upload).await?;
            let jar = filename.rsplit('/').next().unwrap_or_default();
            let (path, body) = request(jar, body);
            let answer = remote.send(remote.request(Method::POST, &path).json(&body)).await;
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
        self.send(self.request(Method::POST, path).json(&body).timeout(self.timeout)).await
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
        self.send(self.request(Method::GET, path).query(query).timeout(self.timeout)).await
    }

    pub async fn order(&self, method: Method, path: &str) -> Result<()> {
        self.send::<IgnoredAny>(self.request(method, path).timeout(self.timeout)).await.map(drop)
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
        let request = self.request(Method::GET, path).query(query).query(&[("wait", LONG_POLL.as_millis() as u64)]);
        self.send(request.timeout(LONG_POLL.saturating_add(self.timeout))).await
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, format!("{}{path}", self.base))
    }

    async fn send<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T> {
        #[derive(Deserialize)]
        struct Refusal {
            errors: Vec<String>,
        }
        let unreachable = |error: reqwest::Error| {
            let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |it| it.source());
            let (base, cause) = (&self.base, causes.last().unwrap_or(&error));
            let hint = "Is a cluster running there, or a job with that rest.port?";
            Error::new(ErrorKind::Unreachable, format!("no answer from {base}: {cause}. {hint}"))
        };
        let response = request.send().await.map_err(unreachable)?;
        let (status, body) = (response.status(), response.bytes().await.map_err(unreachable)?);
        let stranger = || format!("{} answers with {status}, but not as a Tidemill JobManager does", self.base);
        if status.is_success() {
            return serde_json::from_slice(&body).map_err(|_| Error::invalid(stranger()));
        }
        let sentence = serde_json::from_slice(&body).map_or_else(|_| stranger(), |it: Refusal| it.errors.join(" "));
        Err(Error::with_status(status.as_u16(), sentence))
    }
}

fn http_client(url: &Url, config: &Config) -> Result<reqwest::Client> {
    let mut builder = reqwest::Client::builder().connect_timeout(CONNECT_TIME).redirect(redirect::Policy::none());
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    if host == "localhost" || host.parse::<IpAddr>().is_ok_and(|it| it.is_loopback()) {
        builder = builder.no_proxy();
    }
    if let Some(token) = &config.rest_token {
        let header = HeaderValue::from_str(&format!("Bearer {}", token.trim()));
        let mut header = header.map_err(|_| Error::invalid("rest.token holds a character that no token has"))?;
        header.set_sensitive(true);
        builder = builder.default_headers([(AUTHORIZATION, header)].into_iter().collect());
    }
    if let Some(ca) = &config.security.rest.ca {
        let unusable =
            |cause: String| Error::invalid(format!("cannot use security.ssl.rest.ca {}: {cause}", ca.display()));
        let pem = std::fs::read(ca).map_err(|error| unusable(error.to_string()))?;
        builder =
            builder.tls_certs_only(Certificate::from_pem_bundle(&pem).map_err(|error| unusable(error.to_string()))?);
    } else if url.scheme() == "http" {
        // Loading the system's certificates takes longer than a submission.
        builder = builder.tls_certs_only([]);
    }
    builder.build().map_err(Error::internal)
}
