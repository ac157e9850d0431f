//! A JobManager with its two ports.

use std::sync::Arc;

use anyhow::{Context, Result};
use tidemill_config::DEFAULT_REST_PORT;
use tidemill_jobmanager::{JobManager, Mode, Options, Supplier, rest};
use tidemill_protocol::rpc;
use tokio::task::block_in_place;

use super::{Process, listen};
use crate::terminal::note;

pub struct Serving {
    pub manager: JobManager,
    pub supplier: Option<Supplier>,
    rest: rest::Server,
}

impl Serving {
    pub async fn start(process: &Process, mode: Mode) -> Result<Self> {
        let Process { config, sandbox, storage, security } = process;
        // First, so that no job is resumed by a JobManager that then cannot serve.
        let rpc = listen(&config.rpc_bind_host, config.rpc_port, "jobmanager.rpc.port").await?;
        let port = config.rest_port.unwrap_or(DEFAULT_REST_PORT);
        let rest = rest::Port::bind(&config.rest_bind_address, port).await.with_context(|| {
            format!("cannot listen on port {port} of {}. Free that port, or change rest.port", config.rest_bind_address)
        })?;

        let (sandbox, storage) = (sandbox.clone(), storage.clone());
        let options = Options { mode, config: config.clone(), sandbox, storage, console: None };
        let manager = block_in_place(|| JobManager::open(options).and_then(|it| it.recover().map(|()| it)))?;
        let supplier = Supplier::start(&manager, rpc.local_addr()?).await?;
        let scheme = config.security.rest.scheme();
        note(format_args!(
            "RPC: {}\nREST: {scheme}://{1}\nDashboard: {scheme}://{1}/",
            rpc.local_addr()?,
            rest.address()?
        ));
        if config.data_dir.is_none() {
            tracing::warn!("without jobmanager.data-dir, jobs end with this process");
        }

        let joined = manager.clone();
        tokio::spawn(rpc::serve(rpc, security.clone(), Arc::new(move |link| joined.connect(link)), manager.fetch()));
        Ok(Self { rest: rest.serve(manager.clone()), manager, supplier })
    }

    pub async fn stop(self) {
        self.rest.close().await;
        self.manager.stop();
    }
}
