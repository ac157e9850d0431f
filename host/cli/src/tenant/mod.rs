//! `tidemill tenant`: edits the tenants file, which a running JobManager then reloads.

mod args;
mod listing;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tidemill_config::Config;
use tidemill_tenants::{Tenant, Tenants, Token, edit, read, read_connection};

pub use self::args::TenantArgs;
use self::args::{Action, GrantArgs, Settings};
use crate::terminal::{self, note};

pub fn manage(args: TenantArgs) -> Result<()> {
    let file = &file(&args)?;
    match args.action {
        Action::List { json } => listing::show(&read(file)?, json),
        Action::Add { name, settings, grants } => {
            let (token, text) = Token::new(None)?;
            let mut tenant = Tenant { tokens: vec![token.clone()], ..Tenant::default() };
            set(&mut tenant, settings);
            grant(&mut tenant, grants)?;
            edit(file, |all| {
                let is_new = all.tenants.insert(name.clone(), tenant).is_none();
                ensure!(
                    is_new,
                    "there is a tenant {name} already. For a new token, run `tidemill tenant token {name}`"
                );
                Ok(())
            })?;
            show_once(&name, &token, &text)
        }
        Action::Set { name, settings } => change(file, &name, |tenant| {
            ensure!(settings != Settings::default(), "say what to set, as in --slots 4");
            set(tenant, settings);
            Ok(())
        }),
        Action::Grant { name, grants } => change(file, &name, |tenant| grant(tenant, some(grants)?)),
        Action::Withdraw { name, grants } => change(file, &name, |tenant| withdraw(tenant, some(grants)?)),
        Action::Token { name, label } => {
            let (token, text) = Token::new(label)?;
            change(file, &name, |tenant| {
                tenant.tokens.push(token.clone());
                Ok(())
            })?;
            show_once(&name, &token, &text)
        }
        Action::Revoke { name, token_id } => change(file, &name, |tenant| {
            // What was given is not repeated, in case it is the token itself.
            let revoked = tenant.tokens.extract_if(.., |token| token.id == token_id).count();
            ensure!(revoked > 0, "{name} has no token with that id. `tidemill tenant list` shows the ids");
            Ok(())
        }),
        Action::Remove { name } => {
            edit(file, |all| all.tenants.remove(&name).map(drop).with_context(|| unknown(all, &name)))
        }
    }
}

fn file(args: &TenantArgs) -> Result<PathBuf> {
    match &args.file {
        Some(file) => Ok(file.clone()),
        None => Config::load(args.config.as_deref(), &args.definitions)?
            .security
            .tenants_file
            .context("name the tenants file with --file, or set security.tenants-file"),
    }
}

fn change(file: &Path, name: &str, change: impl FnOnce(&mut Tenant) -> Result<()>) -> Result<()> {
    edit(file, |all| {
        let unknown = unknown(all, name);
        change(all.tenants.get_mut(name).context(unknown)?)
    })
}

fn unknown(all: &Tenants, name: &str) -> String {
    let names: Vec<_> = all.tenants.keys().map(String::as_str).collect();
    format!(
        "there is no tenant {name:?}. The file has {}",
        if names.is_empty() { "none".into() } else { names.join(", ") }
    )
}

fn show_once(name: &str, token: &Token, text: &str) -> Result<()> {
    note(format_args!(
        "This is token {} of {name}. It cannot be shown again. Give it as TIDEMILL_REST_TOKEN.",
        token.id
    ));
    terminal::print(&format!("{text}\n"))
}

fn set(tenant: &mut Tenant, settings: Settings) {
    let quotas = &mut tenant.quotas;
    tenant.role = settings.role.map_or(tenant.role, Into::into);
    quotas.slots = settings.slots.map_or(quotas.slots, |it| it.0);
    quotas.jobs = settings.jobs.map_or(quotas.jobs, |it| it.0);
    quotas.package_storage = settings.package_storage.map_or(quotas.package_storage.take(), |it| it.0);
    quotas.checkpoint_storage = settings.checkpoint_storage.map_or(quotas.checkpoint_storage.take(), |it| it.0);
}

fn some(grants: GrantArgs) -> Result<GrantArgs> {
    ensure!(grants != GrantArgs::default(), "name a grant: --path, --http-host, --connection or --own-connections");
    Ok(grants)
}

fn grant(tenant: &mut Tenant, grants: GrantArgs) -> Result<()> {
    for (granted, entries) in [(&mut tenant.paths, grants.paths), (&mut tenant.http_hosts, grants.http_hosts)] {
        granted.retain(|entry| !entries.contains(entry));
        granted.extend(entries);
    }
    for connection in grants.connections {
        let (name, file) = connection.split_once('=').context("give --connection NAME=FILE, with a YAML file")?;
        tenant.connections.insert(name.into(), read_connection(file.as_ref())?);
    }
    tenant.own_connections |= grants.own_connections;
    Ok(())
}

fn withdraw(tenant: &mut Tenant, grants: GrantArgs) -> Result<()> {
    let absent = |entry: &str| format!("the tenant has no grant {entry:?}. `tidemill tenant list` shows those it has");
    for (granted, entries) in [(&mut tenant.paths, grants.paths), (&mut tenant.http_hosts, grants.http_hosts)] {
        for entry in entries {
            let is_it = |it: &mut String| it.trim_end_matches('/') == entry.trim_end_matches('/');
            ensure!(granted.extract_if(.., is_it).count() > 0, absent(&entry));
        }
    }
    for name in grants.connections {
        tenant.connections.remove(&name).with_context(|| absent(&name))?;
    }
    tenant.own_connections &= !grants.own_connections;
    Ok(())
}
