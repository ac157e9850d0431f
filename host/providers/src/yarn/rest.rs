//! The REST API of YARN's ResourceManager.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use anyhow::{Context, Result, bail, ensure};
use reqwest::{Client, Method, Response, StatusCode, Url};
use serde::Deserialize;
use serde_json::{Value, json};
use tidemill_config::YarnOptions;

use super::http;

const WEB_PORT: u16 = 8088;
const SCHEDULER_PORT: u16 = 8030;
const LIVE_STATES: [&str; 5] = ["NEW", "NEW_SAVING", "SUBMITTED", "ACCEPTED", "RUNNING"];
/// Every application waits this long for a node, so that is no news.
const USUAL_WAIT_MILLIS: u64 = 3000;
/// It has room for the last 4 KiB of a container's log, which YARN puts at the end.
const LONGEST_ENDING: usize = 8000;

/// What YARN says of an application.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub id: String,
    pub name: String,
    state: String,
    final_status: String,
    diagnostics: Option<String>,
    elapsed_time: u64,
    am_container_logs: Option<String>,
    #[serde(rename = "amRPCAddress")]
    master_address: Option<String>,
}

impl Report {
    pub fn is_live(&self) -> bool {
        LIVE_STATES.contains(&self.state.as_str())
    }

    pub fn has_succeeded(&self) -> bool {
        !self.is_live() && self.final_status == "SUCCEEDED"
    }

    /// The `HOST:PORT` that its master has registered, if it has a port.
    pub fn address(&self) -> Option<&str> {
        let has_port = |address: &&str| address.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
        self.master_address.as_deref().filter(has_port)
    }

    /// Why it has no container yet.
    pub fn hindrance(&self) -> Option<String> {
        if self.state != "ACCEPTED" || self.am_container_logs.is_some() || self.elapsed_time < USUAL_WAIT_MILLIS {
            return None;
        }
        // It is "[TIME] REASON Details : FIGURES", of which only the reason stays the same.
        let said = self.diagnostics();
        let said = said.strip_prefix('[').and_then(|it| it.split_once("] ")).map_or(said, |(_, rest)| rest);
        let reason = said.split("Details :").next().unwrap_or_default().trim().trim_end_matches('.');
        let remedy = if reason.contains("AM resource") {
            ". Each of Tidemill's processes is an application master, so raise the queue's \
             maximum-am-resource-percent, or with the fair scheduler its maxAMShare"
        } else {
            ""
        };
        Some(format!("YARN has no container for it yet: {reason}{remedy}"))
    }

    /// How it ended.
    pub fn ending(&self) -> String {
        let (id, status, said) = (&self.id, &self.final_status, self.diagnostics());
        let separator = if said.is_empty() { "" } else { ": " };
        format!("{id} ended as {status}{separator}{}", &said[..said.floor_char_boundary(LONGEST_ENDING)])
    }

    fn diagnostics(&self) -> &str {
        self.diagnostics.as_deref().unwrap_or_default().trim()
    }
}

pub struct Rest {
    client: Client,
    /// One is active, and the others stand by.
    servers: Vec<Url>,
    active: AtomicUsize,
    user: String,
}

impl Rest {
    pub fn new(options: &YarnOptions, user: &str) -> Result<Self> {
        let servers = servers(options)?;
        let client = http::client(servers.iter().any(|it| it.scheme() == "https"))?;
        Ok(Self { client, servers, active: AtomicUsize::new(0), user: user.to_owned() })
    }

    pub async fn new_id(&self) -> Result<String> {
        let answer = self.json(Method::POST, "/new-application", &[], None).await?;
        Ok(answer["application-id"].as_str().context("YARN gave no application id")?.to_owned())
    }

    /// Submitting one twice does no harm.
    pub async fn submit(&self, submission: &Value) -> Result<()> {
        accepted(self.send(Method::POST, "", &[], Some(submission)).await?).await.map(drop)
    }

    /// `None` if YARN does not know it, or no longer does.
    pub async fn report(&self, id: &str) -> Result<Option<Report>> {
        let response = self.send(Method::GET, &format!("/{id}"), &[], None).await?;
        if response.status() == StatusCode::NOT_FOUND {
            return Ok(None);
        }
        let mut answer: Value = accepted(response).await?.json().await?;
        Ok(Some(serde_json::from_value(member(&mut answer, "/app"))?))
    }

    /// Those with this tag that have not ended.
    pub async fn live(&self, tag: &str) -> Result<Vec<Report>> {
        let states = LIVE_STATES.join(",");
        let query = [("applicationTags", tag), ("states", states.as_str()), ("deSelects", "resourceRequests")];
        let mut answer = self.json(Method::GET, "", &query, None).await?;
        ensure!(answer.get("apps").is_some(), "YARN gave no list of applications");
        Ok(serde_json::from_value::<Option<_>>(member(&mut answer, "/apps/app"))?.unwrap_or_default())
    }

    pub async fn latest_attempt(&self, id: &str) -> Result<u64> {
        let answer = self.json(Method::GET, &format!("/{id}/appattempts"), &[], None).await?;
        let attempts = answer["appAttempts"]["appAttempt"].as_array().into_iter().flatten();
        attempts.filter_map(|it| it["id"].as_u64()).max().context("YARN gave no list of attempts")
    }

    /// Does not wait for it to end.
    pub async fn kill(&self, id: &str) -> Result<()> {
        let response = self.send(Method::PUT, &format!("/{id}/state"), &[], Some(&json!({"state": "KILLED"}))).await?;
        if response.status() != StatusCode::NOT_FOUND {
            accepted(response).await?;
        }
        Ok(())
    }

    async fn json(&self, method: Method, path: &str, query: &[(&str, &str)], body: Option<&Value>) -> Result<Value> {
        let response = accepted(self.send(method, path, query, body).await?).await?;
        response.json().await.context("yarn.resourcemanager.webapp.address does not answer as YARN does")
    }

    /// The answer of the ResourceManager that is active.
    async fn send(&self, method: Method, path: &str, query: &[(&str, &str)], body: Option<&Value>) -> Result<Response> {
        let (first, mut causes) = (self.active.load(Relaxed), Vec::new());
        for index in (first..first + self.servers.len()).map(|it| it % self.servers.len()) {
            self.active.store(index, Relaxed);
            let server = self.servers[index].as_str().trim_end_matches('/');
            let request = self.client.request(method.clone(), format!("{server}/ws/v1/cluster/apps{path}"));
            let request = request.query(&[("user.name", &self.user)]).query(query);
            let request = body.iter().fold(request, |request, body| request.json(body));
            let asking = async {
                self.check_active(server).await?;
                anyhow::Ok(request.send().await?)
            };
            match asking.await {
                Ok(response) => return Ok(response),
                Err(error) => causes.push(format!("{server}: {}", error.root_cause())),
            }
        }
        bail!("cannot reach YARN (yarn.resourcemanager.webapp.address) at {}", causes.join(", or at "))
    }

    /// One that is starting answers before it has recovered its applications, and says that there are none.
    async fn check_active(&self, server: &str) -> Result<()> {
        let request = self.client.get(format!("{server}/ws/v1/cluster/info")).query(&[("user.name", &self.user)]);
        let answer: Value = accepted(request.send().await?).await?.json().await.unwrap_or_default();
        match answer["clusterInfo"]["haState"].as_str().context("it does not answer as YARN does")? {
            "ACTIVE" => Ok(()),
            "STANDBY" => bail!("it stands by, so name the others too"),
            _ => bail!("it is starting or stopping"),
        }
    }
}

async fn accepted(response: Response) -> Result<Response> {
    if response.status().is_success() {
        Ok(response)
    } else {
        Err(http::refusal(response).await.context("YARN refused"))
    }
}

fn member(answer: &mut Value, pointer: &str) -> Value {
    answer.pointer_mut(pointer).map(Value::take).unwrap_or_default()
}

fn servers(options: &YarnOptions) -> Result<Vec<Url>> {
    const KEY: &str = "yarn.resourcemanager.webapp.address";
    ensure!(!options.web_addresses.is_empty(), "set {KEY} to the HOST:PORT of YARN's ResourceManager");
    let parse = |address: &String| {
        let whole = match address {
            _ if address.contains("://") => address.clone(),
            _ if address.contains(':') => format!("http://{address}"),
            _ => format!("http://{address}:{WEB_PORT}"),
        };
        let url = Url::parse(&whole).ok().filter(|it| matches!(it.scheme(), "http" | "https"));
        url.with_context(|| format!("{KEY} cannot be {address:?}. Give it HOST:PORT or https://HOST:PORT"))
    };
    options.web_addresses.iter().map(parse).collect()
}

/// Where application masters register.
pub fn schedulers(options: &YarnOptions) -> Result<Vec<String>> {
    if !options.scheduler_addresses.is_empty() {
        return Ok(options.scheduler_addresses.clone());
    }
    Ok(servers(options)?.iter().filter_map(Url::host_str).map(|host| format!("{host}:{SCHEDULER_PORT}")).collect())
}
