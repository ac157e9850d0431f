//! Passes the ResourceManager's orders to the provider of TaskManagers.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use tidemill_providers::{Provider, Supply, Worker};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use crate::JobManager;
use crate::machine::{Event, Order, Rules};
use crate::shell::Command;

const CALL_TIME: Duration = Duration::from_secs(30);

/// Works until the JobManager stops.
pub struct Supplier {
    provider: Arc<dyn Provider>,
    worker: JoinHandle<()>,
    retry_interval: Duration,
}

impl Supplier {
    /// `None` if no provider is configured. `rpc` is where the JobManager listens for TaskManagers.
    pub async fn start(manager: &JobManager, rpc: SocketAddr) -> Result<Option<Self>> {
        let (config, options) = (manager.config(), &manager.config().provider);
        let opened = tidemill_providers::open(config, rpc).await.context("cannot use resourcemanager.provider")?;
        let Some(Supply { provider, prefix, slots }) = opened else { return Ok(None) };
        let rules = Rules {
            prefix,
            seed: fastrand::u64(..),
            slots: slots as usize,
            min_slots: options.min_slots as usize,
            max_slots: options.most_slots() as usize,
            idle_timeout: options.idle_timeout,
            registration_timeout: options.registration_timeout,
            retry_interval: options.retry_interval,
        };
        let (orders, inbox) = unbounded_channel();
        manager.send(Command::Supply(rules, orders));
        let worker = tokio::spawn(work(manager.clone(), provider.clone(), inbox));
        Ok(Some(Self { provider, worker, retry_interval: options.retry_interval }))
    }

    /// Removes a cluster that has ended for good. It tries until that is done, since a JobManager that ended before it
    /// would be started again.
    pub async fn finish(&mut self, has_succeeded: bool) {
        self.worker.abort();
        _ = (&mut self.worker).await;
        let provider = &*self.provider;
        let remove = || async move {
            for Worker { name, .. } in timed(provider.list()).await? {
                timed(provider.release(&name)).await?;
            }
            timed(provider.finish(has_succeeded)).await
        };
        while let Err(cause) = remove().await {
            tracing::warn!("cannot remove the cluster, and will try again: {cause}");
            tokio::time::sleep(self.retry_interval).await;
        }
    }
}

impl JobManager {
    /// How many more slots the provider could supply.
    pub(crate) async fn headroom(&self) -> usize {
        let (asker, answer) = oneshot::channel();
        self.send(Command::Headroom(asker));
        answer.await.unwrap_or(0)
    }
}

async fn work(manager: JobManager, provider: Arc<dyn Provider>, mut orders: UnboundedReceiver<Order>) {
    while let Some(order) = orders.recv().await.filter(|_| manager.leads()) {
        let answer = match order {
            Order::List => timed(provider.list()).await,
            Order::Start(name) => timed(provider.start(&name)).await.map(|()| Vec::new()),
            Order::Release(name) => timed(provider.release(&name)).await.map(|()| Vec::new()),
        };
        manager.send(Command::Event(Event::Provided(answer)));
    }
}

async fn timed<T>(call: impl Future<Output = Result<T>>) -> Result<T, String> {
    match tokio::time::timeout(CALL_TIME, call).await {
        Ok(answer) => answer.map_err(|error| format!("{error:#}")),
        Err(_) => Err(format!("there was no answer within {} s", CALL_TIME.as_secs())),
    }
}
