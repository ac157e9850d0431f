//! Gets packages from the JobManager and compiles them, each once however many tasks wait for it.

use std::collections::{HashSet, VecDeque};

use tidemill_protocol::rpc::Fetch;
use tidemill_sandbox::{Package, PackageId, Sandbox};
use tokio::task::JoinSet;

/// So many stay loaded with no task, so that a job that restarts need not fetch its package again.
const KEPT: usize = 8;

pub struct Packages {
    sandbox: Sandbox,
    fetch: Fetch,
    /// The latest last.
    recent: VecDeque<Package>,
    wanted: HashSet<PackageId>,
    loads: JoinSet<(PackageId, Result<Package, String>)>,
}

impl Packages {
    pub fn new(sandbox: Sandbox, fetch: Fetch) -> Self {
        Self { sandbox, fetch, recent: VecDeque::new(), wanted: HashSet::new(), loads: JoinSet::new() }
    }

    /// If the package is not loaded, it will come from [`Self::next`].
    pub fn get(&mut self, id: PackageId) -> Option<Package> {
        let package = self.sandbox.loaded(id);
        if let Some(package) = &package {
            self.keep(package);
        } else if self.wanted.insert(id) {
            let (sandbox, fetch) = (self.sandbox.clone(), self.fetch.clone());
            self.loads.spawn(async move { (id, load(id, sandbox, fetch).await) });
        }
        package
    }

    /// `None` if nothing is being loaded.
    pub async fn next(&mut self) -> Option<(PackageId, Result<Package, String>)> {
        let (id, loaded) = self.loads.join_next().await?.ok()?;
        self.wanted.remove(&id);
        loaded.iter().for_each(|package| self.keep(package));
        Some((id, loaded.map_err(|cause| format!("the TaskManager could not load the package {id}: {cause}"))))
    }

    fn keep(&mut self, package: &Package) {
        self.recent.retain(|kept| kept.id() != package.id());
        self.recent.push_back(package.clone());
        self.recent.drain(..self.recent.len().saturating_sub(KEPT));
    }
}

async fn load(id: PackageId, sandbox: Sandbox, fetch: Fetch) -> Result<Package, String> {
    let component = fetch(id.0).await?;
    let load = move || {
        if PackageId::of(&component) != id {
            return Err("the JobManager's copy is damaged. Submit the job again".into());
        }
        sandbox.load(&component, &|| tracing::info!("compiling the package {id}")).map_err(|error| error.to_string())
    };
    tokio::task::spawn_blocking(load).await.map_err(|error| error.to_string())?
}
