//! A JobManager with its two ports.

use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result};
use tidemill_config::DEFAULT_REST_PORT;
use tidemill_election::{Candidate, Term};
use tidemill_jobmanager::rest::{self, Standby};
use tidemill_jobmanager::{JobManager, Mode, Options, Supplier, last_epoch};
use tidemill_protocol::rpc::{self, Leading, Role};
use tidemill_tenants::LiveTenants;
use tokio::net::TcpListener;
use tokio::task::{JoinHandle, block_in_place, spawn_blocking};

use super::{Process, election, listen};
use crate::terminal::note;

pub struct Serving {
    pub manager: JobManager,
    pub supplier: Option<Supplier>,
    rest: rest::Server,
    office: Option<Office>,
}

/// A leadership, and the task that waits for its loss.
struct Office(Term, JoinHandle<()>);

/// Is set once this process leads.
type Desk = Arc<OnceLock<(JobManager, Arc<Leading>)>>;

impl Serving {
    /// With high availability it stands by until it leads, and may be dropped meanwhile.
    pub async fn start(process: &Process, mode: Mode) -> Result<Self> {
        let Process { config, sandbox, storage, security } = process;
        // First, so that no job is resumed by a JobManager that then cannot serve.
        let rpc = listen(&config.rpc_bind_host, config.rpc_port, "jobmanager.rpc.port").await?;
        let port = config.rest_port.unwrap_or(DEFAULT_REST_PORT);
        let rest = rest::Port::bind(&config.rest_bind_address, port).await.with_context(|| {
            format!("cannot listen on port {port} of {}. Free that port, or change rest.port", config.rest_bind_address)
        })?;
        let (rpc_address, rest_url) =
            (rpc.local_addr()?, format!("{}://{}", config.security.rest.scheme(), rest.address()?));
        let announce = || note(format_args!("RPC: {rpc_address}\nREST: {rest_url}\nDashboard: {rest_url}/"));

        let candidate = election::candidate(config, rpc_address).await?;
        let standby = Standby { leader: candidate.as_ref().map(Candidate::leader), security: security.clone() };
        let rest = rest.open(storage.runtime(), config.rest_security()?, standby.clone());
        let desk = serve_rpc(rpc, standby);
        let office = match candidate {
            Some(candidate) => Some(Office::win(process, candidate, announce).await?),
            None => None,
        };

        let leadership = office.as_ref().map(|office| office.0.leadership.clone());
        let (sandbox, storage, epoch) = (sandbox.clone(), storage.clone(), leadership.as_ref().map(|it| it.epoch()));
        let options = Options { mode, config: config.clone(), sandbox, storage, console: None };
        let opening = async {
            let manager = block_in_place(|| JobManager::open(options, leadership))?;
            block_in_place(|| manager.recover())?;
            anyhow::Ok((Supplier::start(&manager, rpc_address).await?, manager))
        };
        let (supplier, manager) = match opening.await {
            Ok(opened) => opened,
            Err(error) => {
                match office {
                    // That may have been the cause, and the process is about to start again.
                    Some(Office(term, watching)) if !term.leadership.is_held() => _ = watching.await,
                    office => Office::leave(office).await,
                }
                return Err(error);
            }
        };

        let (joined, on_tunnel) = (manager.clone(), Some(rest.lead(manager.clone())).filter(|_| epoch.is_some()));
        let on_link = Arc::new(move |link| joined.connect(link));
        let leading = Leading { epoch: epoch.unwrap_or(0), on_link, on_tunnel, packages: manager.fetch() };
        _ = desk.set((manager.clone(), Arc::new(leading)));
        match epoch {
            Some(epoch) => tracing::info!("leading in epoch {epoch}"),
            None => announce(),
        }
        if epoch.is_none() && config.data_dir.is_none() {
            tracing::warn!("without jobmanager.data-dir, jobs end with this process");
        }
        Ok(Self { manager, supplier, rest, office })
    }

    pub async fn stop(self) {
        self.rest.close().await;
        block_in_place(|| self.manager.stop());
        Office::leave(self.office).await;
    }
}

impl Office {
    /// First finds the mistakes that would otherwise show only in a failover.
    async fn win(process: &Process, candidate: Candidate, announce: impl Fn()) -> Result<Self> {
        let last_epoch = async || {
            let (storage, config) = (process.storage.clone(), process.config.clone());
            anyhow::Ok(spawn_blocking(move || last_epoch(&storage, &config)).await??)
        };
        process.config.security.tenants_file.as_deref().map(LiveTenants::open).transpose()?;
        last_epoch().await?;
        announce();
        let term = candidate.campaign(last_epoch).await;
        let watching = tokio::spawn(election::stand_by_after(term.leadership.clone()));
        Ok(Self(term, watching))
    }

    async fn leave(office: Option<Self>) {
        if let Some(Self(term, watching)) = office {
            watching.abort();
            term.resign().await;
        }
    }
}

fn serve_rpc(listener: TcpListener, Standby { leader, security }: Standby) -> Desk {
    let desk = Desk::default();
    let own = desk.clone();
    let role = move || match own.get().filter(|(manager, _)| manager.leads()) {
        Some((_, leading)) => Role::Leader(leading.clone()),
        None => Role::Standby(leader.as_ref().and_then(|leader| Some(leader.borrow().as_ref()?.address.clone()))),
    };
    tokio::spawn(rpc::serve(listener, security, Arc::new(role)));
    desk
}
