//! Shows the tenants, without hashes or what their connections hold.

use std::fmt::Write;

use anyhow::Result;
use serde_json::{Value, json};
use tidemill_tenants::{Role, Tenant, Tenants};

use crate::terminal;

pub fn show(all: &Tenants, as_json: bool) -> Result<()> {
    if as_json {
        let tenants: Vec<_> = all.tenants.iter().map(|(name, tenant)| document(name, tenant)).collect();
        return terminal::print(&format!("{:#}\n", json!({ "tenants": tenants })));
    }
    let mut text = String::new();
    for (name, tenant) in &all.tenants {
        writeln!(text, "{name}{}", if tenant.role == Role::Admin { " (admin)" } else { "" })?;
        for (heading, value) in lines(tenant) {
            writeln!(text, "  {heading:<20}{value}")?;
        }
    }
    terminal::print(&text)
}

fn lines(tenant: &Tenant) -> Vec<(&'static str, String)> {
    let quotas = &tenant.quotas;
    let mut lines = Vec::new();
    lines.extend(quotas.slots.map(|it| ("slots", it.to_string())));
    lines.extend(quotas.jobs.map(|it| ("jobs", it.to_string())));
    lines.extend(quotas.package_storage.iter().map(|it| ("package-storage", it.to_string())));
    lines.extend(quotas.checkpoint_storage.iter().map(|it| ("checkpoint-storage", it.to_string())));
    lines.extend(tenant.paths.iter().map(|it| ("path", it.clone())));
    lines.extend(tenant.http_hosts.iter().map(|it| ("http-host", it.clone())));
    lines.extend(tenant.connections.keys().map(|it| ("connection", it.clone())));
    lines.extend(tenant.own_connections.then(|| ("own-connections", "true".into())));
    lines.extend(tenant.tokens.iter().map(|token| {
        let words = [Some(&token.id), token.created.as_ref(), token.label.as_ref()];
        ("token", words.into_iter().flatten().cloned().collect::<Vec<_>>().join("  "))
    }));
    lines
}

fn document(name: &str, tenant: &Tenant) -> Value {
    let tokens = tenant.tokens.iter().map(|it| json!({"id": it.id, "label": it.label, "created": it.created}));
    let quotas = &tenant.quotas;
    json!({
        "name": name,
        "role": tenant.role,
        "quotas": {
            "slots": quotas.slots,
            "jobs": quotas.jobs,
            "package-storage": quotas.package_storage.as_ref().map(|it| it.bytes),
            "checkpoint-storage": quotas.checkpoint_storage.as_ref().map(|it| it.bytes),
        },
        "paths": tenant.paths,
        "http-hosts": tenant.http_hosts,
        "own-connections": tenant.own_connections,
        "connections": tenant.connections.keys().collect::<Vec<_>>(),
        "tokens": tokens.collect::<Vec<_>>(),
    })
}
