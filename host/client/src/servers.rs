//! The JobManagers of one cluster. Any that is alive will do, since a standby forwards to the leader.

use std::net::IpAddr;
use std::time::{Duration, Instant};

use futures::future::select_ok;
use futures::{FutureExt, TryFutureExt};
use parking_lot::Mutex;
use reqwest::header::{AUTHORIZATION, HeaderValue};
use reqwest::{Certificate, Method, RequestBuilder, Response, Url, redirect};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tidemill_config::{Config, DEFAULT_REST_PORT};

use crate::{Error, ErrorKind, Result};

const CONNECT_TIME: Duration = Duration::from_secs(15);
/// Among several, one that has answered so lately is taken to be alive.
const TRUST: Duration = Duration::from_secs(2);
/// Among several, one that takes so long over a probe is given up for frozen.
const PROBE_TIME: Duration = Duration::from_secs(6);

pub struct Servers {
    /// At least one.
    all: Vec<Server>,
    /// The index of the last to answer, and when it did.
    last: Mutex<Option<(usize, Instant)>>,
}

struct Server {
    /// Without a slash at its end.
    base: String,
    http: reqwest::Client,
}

impl Servers {
    /// The addresses are separated by commas.
    pub fn new(addresses: &str, config: &Config) -> Result<Self> {
        let all = addresses.split(',').map(|address| Server::new(address.trim(), config)).collect::<Result<_>>()?;
        Ok(Self { all, last: Mutex::default() })
    }

    /// Sends the request once, to one of them. `finish` adds what it needs.
    pub async fn send<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        finish: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> Result<T> {
        let index = self.choose().await?;
        let server = &self.all[index];
        let answer: Result<T> = tokio::select! {
            answer = server.send(finish(server.request(method, path))) => answer,
            silence = server.falls_silent(), if self.all.len() > 1 => Err(silence),
        };
        let has_answered = !answer.as_ref().is_err_and(|error| error.kind() == ErrorKind::Unreachable);
        *self.last.lock() = has_answered.then(|| (index, Instant::now()));
        answer
    }

    /// The first that is ready or, while none is, one that will hold the request until there is a leader.
    async fn choose(&self) -> Result<usize> {
        let trusted = self.last.lock().filter(|(_, at)| at.elapsed() < TRUST).map(|(index, _)| index);
        if let Some(index) = trusted.or((self.all.len() == 1).then_some(0)) {
            return Ok(index);
        }
        let first = |path| {
            let probes =
                self.all.iter().enumerate().map(move |(index, it)| it.probe(path).map_ok(move |_| index).boxed());
            select_ok(probes).map_ok(|(index, _)| index)
        };
        if let Ok(Ok(ready)) = tokio::time::timeout(TRUST, first("/readyz")).await {
            return Ok(ready);
        }
        let bases = Vec::from_iter(self.all.iter().map(|server| server.base.as_str())).join(" or ");
        first("/healthz").await.map_err(|error| unreachable(&bases, &error))
    }
}

impl Server {
    fn new(address: &str, config: &Config) -> Result<Self> {
        let tls = &config.security.rest;
        let scheme = if tls.is_enabled || tls.ca.is_some() { "https" } else { "http" };
        let with_port = tidemill_taskmanager::with_port(address, config.rest_port.unwrap_or(DEFAULT_REST_PORT));
        let url = if address.contains("://") { address.into() } else { format!("{scheme}://{with_port}") };
        let url = Url::parse(&url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or_else(|| Error::invalid(format!("the address {address:?} is not HOST:PORT")))?;
        Ok(Self { base: url.as_str().trim_end_matches('/').into(), http: http_client(&url, config)? })
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, format!("{}{path}", self.base))
    }

    async fn probe(&self, path: &str) -> reqwest::Result<Response> {
        self.request(Method::GET, path).timeout(PROBE_TIME).send().await?.error_for_status()
    }

    async fn falls_silent(&self) -> Error {
        loop {
            tokio::time::sleep(TRUST).await;
            if let Some(error) = self.probe("/healthz").await.err().filter(reqwest::Error::is_timeout) {
                return unreachable(&self.base, &error);
            }
        }
    }

    async fn send<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T> {
        #[derive(Deserialize)]
        struct Refusal {
            errors: Vec<String>,
        }
        let unreachable = |error: reqwest::Error| unreachable(&self.base, &error);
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

fn unreachable(base: &str, error: &reqwest::Error) -> Error {
    let causes = std::iter::successors(Some(error as &dyn std::error::Error), |it| it.source());
    let (cause, hint) = (causes.last().unwrap_or(error), "Is a cluster running there, or a job with that rest.port?");
    Error::new(ErrorKind::Unreachable, format!("no answer from {base}: {cause}. {hint}"))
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
