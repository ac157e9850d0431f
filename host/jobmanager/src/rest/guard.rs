//! What every request passes before it is routed: who may ask at all, and the record that they did.

use std::net::IpAddr;
use std::sync::Arc;

use axum::body::{Body, to_bytes};
use axum::extract::{ConnectInfo, Request, State};
use axum::http::header::{AUTHORIZATION, HOST, ORIGIN, WWW_AUTHENTICATE};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use serde_json::Value;
use tidemill_tenants::{Role, Tenants};

use super::listener::Peer;
use super::{Api, Refusal, jars};
use crate::tenancy::Entry;

/// The most of a path or of a refusal that is recorded.
const RECORDED_BYTES: usize = 1000;

/// On a cluster without tenants, everybody is an admin of no tenant.
#[derive(Clone)]
pub struct Identity {
    pub tenant: Option<String>,
    pub is_admin: bool,
    token: Option<String>,
}

/// A request that will be recorded, even if its client hangs up.
struct Unrecorded {
    api: Arc<Api>,
    entry: Entry,
    is_due: bool,
}

impl Drop for Unrecorded {
    fn drop(&mut self) {
        if self.is_due {
            self.api.manager.tenancy().audit.write(&self.entry);
        }
    }
}

pub async fn guard(
    State(api): State<Arc<Api>>,
    ConnectInfo(peer): ConnectInfo<Peer>,
    mut request: Request,
    next: Next,
) -> Response {
    let (method, path) = (Some(clipped(request.method().as_str())), Some(clipped(request.uri().path())));
    let entry = Entry { event: "request", address: Some(peer.0.to_string()), method, path, ..Entry::default() };
    let identity = match identify(&api, request.headers()) {
        Ok(identity) => identity,
        Err(refusal) => {
            let entry = Entry { status: Some(refusal.0.as_u16()), detail: Some(refusal.1.clone()), ..entry };
            api.manager.tenancy().audit.write_of_stranger(&entry);
            jars::discard(request.into_body());
            return turn_away(refusal);
        }
    };
    let entry = Entry { tenant: identity.tenant.clone(), token: identity.token.clone(), ..entry };
    let mut record = Unrecorded { api, entry, is_due: !request.method().is_safe() };
    request.extensions_mut().insert(identity);
    let response = next.run(request).await;
    record.is_due |= !response.status().is_success();
    if record.is_due { describe(response, &mut record.entry).await } else { response }
}

pub fn turn_away(refusal: Refusal) -> Response {
    let challenge = [(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))];
    ((refusal.0 == StatusCode::UNAUTHORIZED).then_some(challenge), refusal).into_response()
}

fn identify(api: &Api, headers: &HeaderMap) -> Result<Identity, Refusal> {
    identify_among(api.manager.refresh_tenants(), api.manager.config().security.allows_unauthenticated, headers)
}

pub fn identify_among(
    tenants: Option<Arc<Tenants>>,
    has_any_name: bool,
    headers: &HeaderMap,
) -> Result<Identity, Refusal> {
    let Some(tenants) = tenants else {
        keep_out_web_pages(headers, has_any_name)?;
        return Ok(Identity { tenant: None, is_admin: true, token: None });
    };
    let unknown = |sentence: &str| Refusal(StatusCode::UNAUTHORIZED, sentence.into());
    let given = headers.get(AUTHORIZATION).and_then(|it| it.to_str().ok()?.split_once(' '));
    let (_, token) = given.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).ok_or_else(|| {
        unknown("this cluster needs a token. Set TIDEMILL_REST_TOKEN, or send the header Authorization: Bearer TOKEN")
    })?;
    let (name, tenant, id) = tenants
        .authenticate(token.trim())
        .ok_or_else(|| unknown("the token is not known, or has been revoked. Ask the cluster's admin for another"))?;
    Ok(Identity { tenant: Some(name.into()), is_admin: tenant.role == Role::Admin, token: Some(id.into()) })
}

/// A page may have its browser send a form to any address, or make its own host name resolve to loopback.
fn keep_out_web_pages(headers: &HeaderMap, has_any_name: bool) -> Result<(), Refusal> {
    let [host, origin] = [HOST, ORIGIN].map(|name| headers.get(name).map(|it| it.to_str().unwrap_or_default()));
    let is_own = |origin: &str| {
        origin.split_once("://").zip(host).is_some_and(|((_, site), host)| site.eq_ignore_ascii_case(host))
    };
    let sentence = if !origin.is_none_or(is_own) {
        "the request comes from another site's page, which a server without tenants does not serve"
    } else if !has_any_name && !host.is_none_or(is_loopback) {
        "a server without tenants answers only to localhost and loopback addresses. Use one of those, or set \
         security.tenants-file or security.allow-unauthenticated on it"
    } else {
        return Ok(());
    };
    Err(Refusal(StatusCode::FORBIDDEN, sentence.into()))
}

fn is_loopback(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let host = authority.host().trim_matches(['[', ']']);
        host.eq_ignore_ascii_case("localhost") || host.parse::<IpAddr>().is_ok_and(|it| it.to_canonical().is_loopback())
    })
}

/// Notes what the request has made, or why it was refused.
async fn describe(response: Response, entry: &mut Entry) -> Response {
    let (parts, body) = response.into_parts();
    // No such answer is streamed, so it is in memory already.
    let bytes = to_bytes(body, usize::MAX).await.unwrap_or_default();
    let answer: Value = serde_json::from_slice(&bytes).unwrap_or_default();
    entry.status = Some(parts.status.as_u16());
    entry.detail = answer["errors"][0].as_str().map(clipped);
    entry.jobs = answer["jobids"].as_array().into_iter().flatten().filter_map(Value::as_str).map(Into::into).collect();
    entry.package = answer["filename"].as_str().and_then(|path| path.rsplit('/').next()).map(Into::into);
    Response::from_parts(parts, Body::from(bytes))
}

fn clipped(text: &str) -> String {
    text[..text.floor_char_boundary(RECORDED_BYTES)].into()
}
