//! A server of nothing but `/metrics`, under the REST server's rules, for a process that has no REST server.

use std::sync::Arc;

use axum::Router;
use axum::http::HeaderMap;
use axum::response::IntoResponse;
use axum::routing::get;
use tidemill_config::Config;
use tidemill_tenants::LiveTenants;
use tokio::net::TcpListener;

use super::Exposition;
use crate::rest::listener::Door;
use crate::rest::{Refusal, guard};

/// Whether the caller may see what belongs to this tenant.
pub type Sees<'a> = &'a dyn Fn(&Option<String>) -> bool;

/// Serves until the runtime ends. `fill` adds to the process's own metrics.
pub fn serve_metrics(
    listener: TcpListener,
    config: &Config,
    fill: impl Fn(&mut Exposition, Sees<'_>) + Clone + Send + Sync + 'static,
) -> anyhow::Result<()> {
    let tenants = config.security.tenants_file.as_deref().map(LiveTenants::open).transpose()?.map(Arc::new);
    let has_any_name = config.security.allows_unauthenticated;
    let scrape = move |headers: HeaderMap| async move {
        match guard::identify_among(tenants.map(|it| it.current()), has_any_name, &headers) {
            Ok(identity) => {
                let mut page = Exposition::default();
                page.add_process(identity.is_admin);
                fill(&mut page, &|owner| identity.is_admin || *owner == identity.tenant);
                page.into_response()
            }
            Err(refusal) => guard::turn_away(refusal),
        }
    };
    let elsewhere = || async { Refusal::not_found("this port has only /metrics") };
    let router = Router::new().route("/metrics", get(scrape)).fallback(elsewhere);
    tokio::spawn(axum::serve(Door::new(listener, config.rest_security()?), router).into_future());
    Ok(())
}
