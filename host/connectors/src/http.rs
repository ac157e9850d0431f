//! An HTTP service, for lookups. A request names no host, so it can reach only the one that the plan declares.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use futures::future::BoxFuture;
use reqwest::header::{self, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, Method, RequestBuilder, Response, StatusCode, redirect};
use serde::Deserialize;
use tidemill_grants::Grants;
use tidemill_graph::plan::{HttpFormat, PrivateUrl};
use url::Url;

use crate::Error;
use crate::bad_record::shown;
use crate::failure::{Failure, FailureKind, Fault, with_causes};
use crate::lookup::{Body, Service};

const MAX_REDIRECTS: usize = 5;
const MAX_HEADERS: usize = 100;
/// They would aim the request at another site behind the same address, or change where it ends.
const RESERVED_HEADERS: [&str; 7] =
    ["host", "content-length", "transfer-encoding", "connection", "upgrade", "te", "proxy-authorization"];

pub(crate) struct Http {
    client: Client,
    base: Url,
    origin: String,
    format: HttpFormat,
    grants: Arc<Grants>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Request {
    method: String,
    #[serde(default)]
    path: Vec<String>,
    #[serde(default)]
    query: Vec<(String, String)>,
    #[serde(default)]
    headers: Vec<(String, String)>,
    body: Option<String>,
}

fn parse_base(url: &PrivateUrl) -> Result<Url, Error> {
    let refuse = |problem: &dyn std::fmt::Display| {
        Error::Failed(format!("the service's URL cannot be used: {problem}. Write it as https://HOST[:PORT]/PATH"))
    };
    let url = Url::parse(url.expose()).map_err(|error| refuse(&error))?;
    if matches!(url.scheme(), "http" | "https") { Ok(url) } else { Err(refuse(&"it is neither http nor https")) }
}

fn host_and_port(url: &Url) -> (&str, u16) {
    (url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or_default())
}

/// What a lookup at this URL must be granted. `None` if it cannot be used at all.
pub fn http_host(url: &PrivateUrl) -> Option<(String, u16)> {
    let base = parse_base(url).ok()?;
    let (host, port) = host_and_port(&base);
    Some((host.into(), port))
}

fn check_granted(url: &Url, grants: &Grants) -> Result<(), String> {
    let (host, port) = host_and_port(url);
    grants.check_http_host(host, port).map_err(|denied| denied.to_string())
}

impl Http {
    pub(crate) fn new(url: &PrivateUrl, format: HttpFormat, grants: &Arc<Grants>) -> Result<Self, Error> {
        let base = parse_base(url)?;
        check_granted(&base, grants).map_err(Error::Failed)?;
        let origin = base.origin();
        let within_origin = redirect::Policy::custom(move |attempt| {
            let follows = attempt.url().origin() == origin && attempt.previous().len() <= MAX_REDIRECTS;
            if follows { attempt.follow() } else { attempt.stop() }
        });
        let mut builder = Client::builder().no_proxy().redirect(within_origin).referer(false);
        builder = builder.user_agent(concat!("tidemill/", env!("CARGO_PKG_VERSION")));
        if base.scheme() == "http" {
            // The machine may have no certificates, and none is needed.
            builder = builder.tls_certs_only([]);
        }
        let client = builder.build().map_err(|error| Error::Failed(with_causes(&error)))?;
        Ok(Self { client, origin: base.origin().ascii_serialization(), base, format, grants: grants.clone() })
    }

    fn build(&self, request: &[u8]) -> Result<RequestBuilder, String> {
        let request: Request =
            serde_json::from_slice(request).map_err(|error| format!("the request is malformed: {error}"))?;
        let method = Method::from_bytes(request.method.as_bytes()).ok().filter(|method| method != Method::CONNECT);
        let method =
            method.ok_or_else(|| format!("{} is not a method that a lookup can use", shown(&request.method)))?;
        let url = extended(&self.base, &request.path, &request.query)?;
        check_granted(&url, &self.grants)?;
        let mut headers = headers(&request.headers)?;
        if self.format == HttpFormat::Json {
            headers.entry(header::ACCEPT).or_insert(HeaderValue::from_static("application/json"));
        }
        let builder = self.client.request(method, url).headers(headers);
        Ok(if let Some(body) = request.body { builder.body(body) } else { builder })
    }

    async fn exchange(&self, request: &[u8], body: &mut Body) -> Result<(), Fault> {
        let request = self.build(request).map_err(|problem| FailureKind::BadRequest.fault(problem))?;
        let mut response = request.send().await.map_err(|error| self.broken(error))?;
        let status = response.status();
        if !status.is_success() {
            // Reading a short body to its end lets the connection be used again.
            let start = response.chunk().await.ok().flatten().unwrap_or_default();
            let is_missing = matches!(status, StatusCode::NOT_FOUND | StatusCode::GONE);
            return if is_missing { Ok(()) } else { Err(self.refusal(&response, &start)) };
        }
        body.expect(response.content_length().unwrap_or(0).try_into().unwrap_or(usize::MAX))?;
        while let Some(chunk) = response.chunk().await.map_err(|error| self.broken(error))? {
            body.push(&chunk)?;
        }
        match self.format {
            HttpFormat::Json => Ok(()),
            HttpFormat::Raw => body.respell(raw(&response, body.bytes())),
        }
    }

    fn broken(&self, error: reqwest::Error) -> Fault {
        let kind = if error.is_builder() { FailureKind::BadRequest } else { FailureKind::Unavailable };
        kind.fault(format!("cannot call {}: {}", self.origin, with_causes(&error.without_url())))
    }

    fn refusal(&self, response: &Response, body: &[u8]) -> Fault {
        let status = response.status();
        let mut message = format!("{} answered {status}", self.origin);
        if status.is_redirection() {
            message += &format!(". Up to {MAX_REDIRECTS} redirects are followed, and only within that host and port");
        } else if !body.is_empty() {
            message += &format!(": {}", shown(body));
        }
        let failure = Failure { kind: FailureKind::Refused, code: Some(status.as_str().into()), message };
        if !matches!(status.as_u16(), 408 | 429 | 500 | 502 | 503 | 504) {
            return Fault::Lasting(failure);
        }
        let seconds = response.headers().get(header::RETRY_AFTER).and_then(|it| it.to_str().ok()?.parse().ok());
        Fault::Passing(failure, Duration::from_secs(seconds.unwrap_or(0)))
    }
}

impl Service for Http {
    fn name(&self) -> &str {
        &self.origin
    }

    fn default_concurrency(&self) -> usize {
        64
    }

    fn call<'a>(&'a self, request: &'a [u8], body: &'a mut Body) -> BoxFuture<'a, Result<(), Fault>> {
        Box::pin(self.exchange(request, body))
    }
}

fn extended(base: &Url, segments: &[String], query: &[(String, String)]) -> Result<Url, String> {
    let mut url = base.clone();
    if !segments.is_empty() {
        let mut path = base.path().trim_end_matches('/').to_owned();
        for segment in segments {
            if matches!(&**segment, "." | "..") {
                return Err(format!("{segment:?} cannot be a segment of a path, since servers take it for a move"));
            }
            // `Url::path_segments_mut` would drop tabs and line ends, and so could make ".." of other text.
            let escaped = url::form_urlencoded::byte_serialize(segment.as_bytes());
            path.push('/');
            path.extend(escaped.map(|part| if part == "+" { "%20" } else { part }));
        }
        url.set_path(&path);
    }
    if !query.is_empty() {
        url.query_pairs_mut().extend_pairs(query);
    }
    Ok(url)
}

fn headers(pairs: &[(String, String)]) -> Result<HeaderMap, String> {
    if pairs.len() > MAX_HEADERS {
        return Err(format!("the request has {} headers, and at most {MAX_HEADERS} are allowed", pairs.len()));
    }
    let mut headers = HeaderMap::new();
    for (name, value) in pairs {
        let known = HeaderName::from_bytes(name.as_bytes()).ok().filter(|it| !RESERVED_HEADERS.contains(&it.as_str()));
        let name = known.ok_or_else(|| format!("{} is not a header that a lookup can set", shown(name)))?;
        // The value may be a token, so it is not shown.
        let value = HeaderValue::from_bytes(value.as_bytes())
            .map_err(|_| format!("the header {name} holds a line end or another control character. Encode it"))?;
        headers.append(name, value);
    }
    Ok(headers)
}

fn raw(response: &Response, body: &[u8]) -> Vec<u8> {
    let mut headers = BTreeMap::<&str, String>::new();
    for (name, value) in response.headers() {
        let value = String::from_utf8_lossy(value.as_bytes());
        let all = headers.entry(name.as_str()).or_default();
        all.extend([if all.is_empty() { "" } else { ", " }, &value]);
    }
    let answer =
        serde_json::json!({"status": response.status().as_u16(), "headers": headers, "body": BASE64.encode(body)});
    answer.to_string().into_bytes()
}
