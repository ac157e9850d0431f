//! What answers on the REST port: the probes, and then this process's JobManager or else the leader.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use serde::Serialize;
use tidemill_election::Leader;
use tidemill_protocol::rpc::{self, Tunnel};
use tidemill_protocol::security::Security;
use tokio::net::TcpListener;
use tokio::runtime::Handle;
use tokio::sync::{oneshot, watch};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use tower::ServiceExt;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::{Answer, Api, Refusal, forward, jars, listener};
use crate::JobManager;

/// How long the responses that are on their way get when the server stops.
const CLOSING_TIME: Duration = Duration::from_millis(500);
/// How long a request waits for a leader. With the default lease, that outlasts a failover.
const LEADER_TIME: Duration = Duration::from_secs(15);
const READY_TIME: Duration = Duration::from_secs(2);
const PAUSE: Duration = Duration::from_millis(100);
const SILENT: &str = "the leading JobManager does not answer";

/// A port, taken before any job starts in case it is in use.
pub struct Port(TcpListener);

pub struct Server {
    front: Arc<Front>,
    stop: oneshot::Sender<()>,
    serving: JoinHandle<io::Result<()>>,
}

/// How a JobManager that does not lead reaches the one that does. By default there is none.
#[derive(Clone, Default)]
pub struct Standby {
    pub leader: Option<watch::Receiver<Option<Leader>>>,
    pub security: Security,
}

pub(super) struct Front {
    own: watch::Sender<Option<(Arc<Api>, Router)>>,
    standby: Standby,
}

enum Route {
    Own(Router),
    /// With the epoch of the leader at its other end.
    Leader(Tunnel, u64),
}

#[derive(Serialize, ToSchema)]
struct Health {
    /// Whether this JobManager runs the jobs. A standby does not.
    leader: bool,
}

impl Port {
    /// 0 is any that is free.
    pub async fn bind(host: &str, port: u16) -> io::Result<Self> {
        TcpListener::bind((host, port)).await.map(Self)
    }

    pub fn address(&self) -> io::Result<SocketAddr> {
        self.0.local_addr()
    }

    pub fn serve(self, manager: JobManager) -> Server {
        let server =
            self.open(manager.storage().runtime(), manager.tenancy().rest_security.clone(), Standby::default());
        server.lead(manager);
        server
    }

    /// For a process that has no JobManager yet. `tls` is that of the REST server.
    pub fn open(self, runtime: &Handle, tls: Security, standby: Standby) -> Server {
        let (front, (stop, stopped)) = (Arc::new(Front { own: watch::Sender::new(None), standby }), oneshot::channel());
        let (probes, _) = probes().split_for_parts();
        let router = Router::new().nest("/v1", probes.clone()).merge(probes).fallback(pass_on);
        let service = router.with_state(front.clone()).into_make_service_with_connect_info::<listener::Peer>();
        let server = axum::serve(listener::Door::new(self.0, tls), service);
        let serving = runtime.spawn(server.with_graceful_shutdown(async { _ = stopped.await }).into_future());
        Server { front, stop, serving }
    }
}

impl Server {
    /// Returns what answers the requests that standbys forward.
    pub fn lead(&self, manager: JobManager) -> Arc<dyn Fn(Tunnel) + Send + Sync> {
        let api = Api::new(manager);
        let router = super::router(api.clone());
        self.front.own.send_replace(Some((api, router.clone())));
        Arc::new(move |tunnel| _ = tokio::spawn(forward::answer(tunnel, router.clone())))
    }

    /// First gives clients a moment to fetch what they are waiting for, such as the savepoint that ended the job.
    pub async fn close(self) {
        let own = self.front.own.borrow().clone();
        if let Some((api, _)) = own {
            api.operations.fetched().await;
        }
        drop(self.stop);
        _ = timeout(CLOSING_TIME, self.serving).await;
    }
}

impl Front {
    fn own_router(&self) -> Option<Router> {
        self.own.borrow().as_ref().filter(|(api, _)| api.manager.leads()).map(|(_, router)| router.clone())
    }

    fn leader(&self) -> Option<Leader> {
        self.standby.leader.as_ref()?.borrow().clone()
    }

    /// Only a leader accepts a tunnel, so no request is forwarded twice.
    async fn route(&self) -> Result<Route, String> {
        if let Some(router) = self.own_router() {
            return Ok(Route::Own(router));
        }
        let Leader { address, epoch } = self.leader().ok_or("no JobManager leads yet")?;
        let opened = tokio::select! {
            opened = rpc::tunnel(&address, &self.standby.security) => opened.map_err(|error| error.to_string()),
            () = self.replaced(epoch) => Err("it has lost its lease".into()),
        };
        let unreachable = |cause| format!("the leading JobManager cannot be reached: {cause}");
        opened.map(|tunnel| Route::Leader(tunnel, epoch)).map_err(unreachable)
    }

    async fn replaced(&self, epoch: u64) {
        if let Some(mut leader) = self.standby.leader.clone() {
            _ = leader.wait_for(|leader| leader.as_ref().is_none_or(|it| it.epoch != epoch)).await;
        }
    }

    async fn wait_for_route(&self) -> Result<Route, String> {
        let mut cause = SILENT.to_owned();
        let tries = async {
            loop {
                match self.route().await {
                    Ok(route) => return route,
                    Err(latest) => cause = latest,
                }
                sleep(PAUSE).await;
            }
        };
        let found = timeout(LEADER_TIME, tries).await;
        found.map_err(|_| cause)
    }
}

async fn pass_on(State(front): State<Arc<Front>>, request: Request) -> Response {
    let cause = match front.wait_for_route().await {
        Ok(Route::Own(router)) => return router.oneshot(request).await.into_response(),
        Ok(Route::Leader(tunnel, epoch)) => {
            let answer = tokio::select! {
                answer = forward::ask(tunnel, request) => answer,
                // One that is frozen would never answer.
                () = front.replaced(epoch) => None,
            };
            match answer {
                Some(response) => return response,
                None => "the leading JobManager was lost, and may or may not have done what was asked".into(),
            }
        }
        Err(cause) => {
            jars::discard(request.into_body());
            cause
        }
    };
    unavailable(cause).into_response()
}

fn unavailable(cause: String) -> Refusal {
    Refusal(StatusCode::SERVICE_UNAVAILABLE, format!("{cause}. Try again in a few seconds"))
}

pub(super) fn probes() -> OpenApiRouter<Arc<Front>> {
    OpenApiRouter::default().routes(routes!(health)).routes(routes!(readiness))
}

/// Whether the process is alive
#[utoipa::path(get, path = "/healthz", tag = "cluster", security(()), responses((status = OK, body = Health)))]
async fn health(State(front): State<Arc<Front>>) -> Json<Health> {
    Json(Health { leader: front.own_router().is_some() })
}

/// Whether it leads, or can forward requests to the leader
#[utoipa::path(get, path = "/readyz", tag = "cluster", security(()), responses((status = OK, body = Health)))]
async fn readiness(State(front): State<Arc<Front>>) -> Answer<Health> {
    let route = timeout(READY_TIME, front.route()).await.unwrap_or_else(|_| Err(SILENT.into()));
    Ok(Json(Health { leader: matches!(route.map_err(unavailable)?, Route::Own(_)) }))
}
