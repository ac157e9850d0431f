//! What Hadoop's REST APIs have in common.

use std::env;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use reqwest::header::{ACCEPT, HeaderMap, HeaderName, HeaderValue, WWW_AUTHENTICATE};
use reqwest::{Client, Response, redirect};
use serde_json::Value;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(20);
/// So that it fits in a tag, which has 100 characters at most.
const LONGEST_USER: usize = 36;

/// As whom Hadoop's own commands would act.
pub fn user() -> Result<String> {
    let user = env::var("HADOOP_USER_NAME").or_else(|_| env::var("USER"));
    let user = user.ok().context("YARN needs a user's name. Set HADOOP_USER_NAME")?;
    ensure!(
        is_plain(&user) && user.len() <= LONGEST_USER,
        "{user:?} cannot be a user on YARN. Set HADOOP_USER_NAME to up to {LONGEST_USER} letters, digits, dots, dashes \
         and underscores"
    );
    Ok(user)
}

/// Whether it means only itself in a path, in a tag and in a shell script.
pub fn is_plain(name: &str) -> bool {
    name.starts_with(|it: char| it.is_ascii_alphanumeric() || it == '_')
        && name.bytes().all(|it| it.is_ascii_alphanumeric() || b"._-+".contains(&it))
}

pub fn client(uses_tls: bool) -> Result<Client> {
    let headers = HeaderMap::from_iter([
        (ACCEPT, HeaderValue::from_static("application/json")),
        // For servers that guard against requests forged by web pages.
        (HeaderName::from_static("x-xsrf-header"), HeaderValue::from_static("tidemill")),
    ]);
    let builder = Client::builder().no_proxy().redirect(redirect::Policy::none()).default_headers(headers);
    // A node need not have certificate authorities.
    let builder = if uses_tls { builder } else { builder.tls_certs_only([]) };
    Ok(builder.connect_timeout(CONNECT_TIMEOUT).timeout(REQUEST_TIMEOUT).build()?)
}

/// Why the server did not do as it was asked.
pub async fn refusal(response: Response) -> anyhow::Error {
    let (status, challenge) = (response.status(), response.headers().get(WWW_AUTHENTICATE));
    if challenge.is_some_and(|it| it.as_bytes().starts_with(b"Negotiate")) {
        return anyhow!("it asks for Kerberos, which Tidemill does not support");
    }
    let text = response.text().await.unwrap_or_default();
    let body: Value = serde_json::from_str(&text).unwrap_or_default();
    let plain = if text.trim_start().starts_with('<') { "" } else { &text };
    match body["RemoteException"]["message"].as_str().unwrap_or(plain).lines().next() {
        Some(line) => anyhow!("{}", &line[..line.floor_char_boundary(1000)]),
        None => anyhow!("it answered {status}"),
    }
}
