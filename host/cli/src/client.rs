//! Speaks to a JobManager's REST API.

use std::net::IpAddr;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use reqwest::header::CONTENT_TYPE;
use reqwest::{Method, Url};
use serde_json::Value;
use tokio::runtime::Runtime;

use crate::args::Server;
use crate::job;

/// For one request. A savepoint may take any time, since it is asked after again and again.
const ANSWER_TIME: Duration = Duration::from_secs(30);
const POLL_INTERVAL: Duration = Duration::from_millis(50);

pub struct Client {
    base: Url,
    http: reqwest::Client,
    runtime: Runtime,
}

impl Client {
    pub fn new(Server { jobmanager }: &Server) -> Result<Self> {
        let url = if jobmanager.contains("://") { jobmanager.clone() } else { format!("http://{jobmanager}") };
        let base = Url::parse(&url).with_context(|| format!("-m {jobmanager} is not HOST:PORT"))?;
        let host = base.host_str().unwrap_or_default().trim_matches(['[', ']']);
        let is_loopback = host == "localhost" || host.parse::<IpAddr>().is_ok_and(|it| it.is_loopback());
        let mut builder = reqwest::Client::builder().timeout(ANSWER_TIME);
        if is_loopback {
            builder = builder.no_proxy();
        }
        Ok(Self { base, http: builder.build()?, runtime: job::runtime()? })
    }

    pub fn call(&self, method: Method, path: &str, body: Option<Value>) -> Result<Value> {
        let mut request = self.http.request(method, self.base.join(path)?);
        if let Some(body) = body {
            request = request.header(CONTENT_TYPE, "application/json").body(body.to_string());
        }
        self.send(request)
    }

    pub fn upload(&self, name: String, bytes: Vec<u8>) -> Result<Value> {
        let form =
            reqwest::multipart::Form::new().part("jarfile", reqwest::multipart::Part::bytes(bytes).file_name(name));
        self.send(self.http.post(self.base.join("/jars/upload")?).multipart(form).timeout(ANSWER_TIME * 20))
    }

    fn send(&self, request: reqwest::RequestBuilder) -> Result<Value> {
        let response = self.runtime.block_on(async {
            let response = request.send().await?;
            anyhow::Ok((response.status(), response.bytes().await?))
        });
        let (status, bytes) = response.map_err(|error| {
            anyhow!("no answer from {}: {}. Is a job running with that rest.port?", self.base, error.root_cause())
        })?;
        let answer: Value =
            serde_json::from_slice(&bytes).with_context(|| format!("{} is not a JobManager", self.base))?;
        if !status.is_success() {
            bail!("{}", answer["errors"][0].as_str().unwrap_or(status.as_str()));
        }
        Ok(answer)
    }

    /// Posts a request, and asks after it under `results` until it has ended.
    pub fn operate(&self, path: &str, body: Value, results: &str) -> Result<Value> {
        let started = self.call(Method::POST, path, Some(body))?;
        let request = started["request-id"].as_str().context("the JobManager gave the request no id")?;
        loop {
            let mut answer = self.call(Method::GET, &format!("{results}/{request}"), None)?;
            if let Some(cause) = answer["operation"]["failure-cause"]["stack-trace"].as_str() {
                bail!("{cause}");
            }
            if answer["status"]["id"] != "IN_PROGRESS" {
                return answer.get_mut("operation").map(Value::take).context("the JobManager gave no result");
            }
            std::thread::sleep(POLL_INTERVAL);
        }
    }
}
