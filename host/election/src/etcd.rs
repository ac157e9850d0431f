//! One key of etcd, through the JSON gateway that each of its members serves.

use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use anyhow::{Context, Result, anyhow, bail, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use reqwest::header::AUTHORIZATION;
use reqwest::{Certificate, Client, Identity, RequestBuilder, Url, redirect};
use serde_json::{Value, json};
use tidemill_config::EtcdOptions;

use crate::{Claim, Entry, Register};

pub struct Etcd {
    http: Client,
    endpoints: Vec<Url>,
    /// Counts the requests that failed or were given up, so that the next goes to another member.
    failures: AtomicUsize,
    key: String,
    login: Option<Value>,
    token: Mutex<Option<String>>,
}

/// Moves on to the next member when it is dropped, as it is when its caller's time is up.
struct Failure<'a>(&'a AtomicUsize, usize);

impl Drop for Failure<'_> {
    fn drop(&mut self) {
        self.0.store(self.1.wrapping_add(1), Relaxed);
    }
}

impl Etcd {
    /// It has not yet spoken to any member.
    pub fn new(options: &EtcdOptions, cluster_id: &str) -> Result<Self> {
        ensure!(!options.endpoints.is_empty(), "high-availability.type=etcd needs high-availability.etcd.endpoints");
        let scheme = if options.ca.is_some() || options.certificate.is_some() { "https" } else { "http" };
        let endpoints: Vec<_> = options.endpoints.iter().map(|it| endpoint(it, scheme)).collect::<Result<_>>()?;
        let login = match (&options.user, &options.password) {
            (Some(name), Some(password)) => Some(json!({"name": name, "password": password})),
            (None, None) => None,
            _ => bail!("set both high-availability.etcd.user and high-availability.etcd.password, or neither"),
        };
        let http = client(options, endpoints.iter().any(|url| url.scheme() == "https"))?;
        let key = format!("/tidemill/{cluster_id}/leader");
        Ok(Self { http, endpoints, failures: AtomicUsize::new(0), key, login, token: Mutex::default() })
    }

    /// Goes on to the next member at once if one refuses the connection, since nothing has been sent then.
    async fn call(&self, path: &str, body: Value) -> Result<Value> {
        let mut untried = self.endpoints.len();
        loop {
            let failure = Failure(&self.failures, self.failures.load(Relaxed));
            let member = &self.endpoints[failure.1 % self.endpoints.len()];
            untried -= 1;
            match self.ask(member, path, &body).await {
                Ok(answer) => {
                    std::mem::forget(failure);
                    return Ok(answer);
                }
                Err(error) if untried > 0 && error.downcast_ref().is_some_and(reqwest::Error::is_connect) => {}
                Err(error) => bail!("{member}: {}", error.root_cause()),
            }
        }
    }

    /// A token is kept only while it works, so one that has expired is replaced by the next request.
    async fn ask(&self, member: &Url, path: &str, body: &Value) -> Result<Value> {
        let (mut request, mut token) = (self.http.post(member.join(path)?).json(body), self.token.lock().take());
        if let Some(login) = self.login.as_ref().filter(|_| token.is_none()) {
            let granted = send(self.http.post(member.join("/v3/auth/authenticate")?).json(login)).await?;
            token = granted["token"].as_str().map(Into::into);
        }
        if let Some(token) = &token {
            request = request.header(AUTHORIZATION, token);
        }
        let answer = send(request).await?;
        *self.token.lock() = token;
        Ok(answer)
    }
}

impl Register for Etcd {
    fn name(&self) -> String {
        format!("etcd's key {}", self.key)
    }

    fn read(&self) -> BoxFuture<'_, Result<Option<Entry>>> {
        let read = async {
            let answer = self.call("/v3/kv/range", json!({"key": BASE64_STANDARD.encode(&self.key)})).await?;
            let Some(pair) = answer["kvs"].get(0) else { return Ok(None) };
            let value = BASE64_STANDARD.decode(pair["value"].as_str().unwrap_or_default())?;
            let claim = serde_json::from_slice(&value)
                .map_err(|_| anyhow!("it is not a JobManager's. Delete it, or change high-availability.cluster-id"))?;
            Ok(Some(Entry { version: revision(&pair["mod_revision"])?, claim }))
        };
        read.boxed()
    }

    fn swap<'a>(&'a self, expected: Option<&'a str>, claim: &'a Claim) -> BoxFuture<'a, Result<Option<String>>> {
        let swap = async move {
            let (key, value) = (BASE64_STANDARD.encode(&self.key), BASE64_STANDARD.encode(serde_json::to_vec(claim)?));
            // A key that does not exist has the revision 0.
            let transaction = json!({
                "compare": [{"key": key, "target": "MOD", "result": "EQUAL", "mod_revision": expected.unwrap_or("0")}],
                "success": [{"request_put": {"key": key, "value": value}}],
            });
            let answer = self.call("/v3/kv/txn", transaction).await?;
            (answer["succeeded"] == true).then(|| revision(&answer["header"]["revision"])).transpose()
        };
        swap.boxed()
    }
}

async fn send(request: RequestBuilder) -> Result<Value> {
    let response = request.send().await?;
    let (status, body) = (response.status(), response.bytes().await?);
    let answer: Value = serde_json::from_slice(&body).unwrap_or_default();
    match answer["message"].as_str() {
        _ if status.is_success() && answer["header"].is_object() => Ok(answer),
        Some(refusal) => bail!("{refusal}"),
        None if body.starts_with(b"CommonName") => {
            bail!("with authentication on, it takes only a high-availability.etcd.certificate without a common name")
        }
        None => bail!("it answers with {status}, but not as etcd 3.4 or later does"),
    }
}

fn revision(number: &Value) -> Result<String> {
    number.as_str().map(Into::into).context("its answer has no revision")
}

fn endpoint(given: &str, scheme: &str) -> Result<Url> {
    let url = Url::parse(&if given.contains("://") { given.into() } else { format!("{scheme}://{given}") }).ok();
    let is_plain = |url: &Url| matches!(url.scheme(), "http" | "https") && url.username().is_empty();
    url.filter(is_plain).context("each of high-availability.etcd.endpoints must be HOST:PORT, or a URL without a user")
}

fn client(options: &EtcdOptions, has_tls: bool) -> Result<Client> {
    let read = |path: &Path| std::fs::read(path).with_context(|| format!("cannot read {}", path.display()));
    let mut builder = Client::builder().no_proxy().redirect(redirect::Policy::none());
    if let Some(ca) = &options.ca {
        let authorities = Certificate::from_pem_bundle(&read(ca)?).ok().filter(|all| !all.is_empty());
        builder = builder.tls_certs_only(authorities.context("high-availability.etcd.ca holds no PEM certificate")?);
    } else if !has_tls {
        // The system may have no certificates.
        builder = builder.tls_certs_only([]);
    }
    match (&options.certificate, &options.key) {
        (Some(certificate), Some(key)) => {
            let identity = Identity::from_pem(&[read(certificate)?, read(key)?].join(&b'\n'));
            builder = builder.identity(identity.context("cannot use high-availability.etcd.certificate and its key")?);
        }
        (None, None) => {}
        _ => bail!("set both high-availability.etcd.certificate and high-availability.etcd.key, or neither"),
    }
    builder.build().context("cannot use the certificates of high-availability.etcd")
}
