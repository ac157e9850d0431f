//! The least that YARN wants of an application master: to register, to keep calling, and to say how it ended.
//!
//! It kills one that does not, and has no REST API for these calls.

mod credentials;
mod digest;
mod messages;
mod rpc;

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use prost::Message;
use tokio::time::{sleep, timeout};

pub use credentials::Credentials;
pub use messages::Token;
use messages::{Allocate, Allocated, Finish, Finished, Register};
use rpc::{Connection, Exception};

const HEARTBEAT: Duration = Duration::from_secs(2);
const CALL_TIMEOUT: Duration = Duration::from_secs(20);
const FINISH_POLL: Duration = Duration::from_millis(100);
/// As long as YARN waits for a silent master by default.
const FINISH_TIMEOUT: Duration = Duration::from_secs(600);
/// If YARN has just started a container and cannot be reached from it for this long, the address is wrong.
const FIRST_CALL_TIMEOUT: Duration = Duration::from_secs(30);
const NO_PORT: i32 = -1;

/// How an application ended.
pub struct Verdict {
    pub has_succeeded: bool,
    pub words: String,
}

impl Verdict {
    pub fn failure(words: impl Into<String>) -> Self {
        Self { has_succeeded: false, words: words.into() }
    }
}

pub struct Master {
    /// The first is believed to be active.
    schedulers: Vec<String>,
    token: Token,
    registration: Register,
    connection: Option<Connection>,
    is_registered: bool,
    response_id: i32,
    last_complaint: String,
    has_been_heard: bool,
    first_failure: Option<Instant>,
}

impl Master {
    pub fn new(schedulers: Vec<String>, token: Token, host: String) -> Self {
        let registration = Register { host, port: NO_PORT, tracking_url: String::new() };
        Self {
            schedulers,
            token,
            registration,
            connection: None,
            is_registered: false,
            response_id: 0,
            last_complaint: String::new(),
            has_been_heard: false,
            first_failure: None,
        }
    }

    pub fn serves_at(&mut self, scheme: &str, port: u16) {
        self.registration.port = port.into();
        self.registration.tracking_url = format!("{scheme}://{}:{port}", self.registration.host);
    }

    /// Returns only once YARN has given this attempt up.
    pub async fn keep_alive(&mut self) -> anyhow::Error {
        loop {
            if let Err(error) = self.beat().await
                && let Err(error) = self.recover(error)
            {
                return error;
            }
            sleep(HEARTBEAT).await;
        }
    }

    /// Returns once YARN has stored the verdict, after which it makes no further attempt.
    pub async fn finish(&mut self, verdict: &Verdict) -> Result<()> {
        let request = Finish { diagnostics: verdict.words.clone(), status: if verdict.has_succeeded { 1 } else { 2 } };
        let finishing = async {
            loop {
                match self.unregister(&request).await {
                    Ok(true) => return anyhow::Ok(()),
                    Ok(false) => sleep(FINISH_POLL).await,
                    Err(error) => {
                        self.recover(error)?;
                        sleep(HEARTBEAT).await;
                    }
                }
            }
        };
        timeout(FINISH_TIMEOUT, finishing).await.context("cannot tell YARN that the application has ended")?
    }

    async fn beat(&mut self) -> Result<()> {
        self.register().await?;
        let answer: Allocated = self.call("allocate", &Allocate { response_id: self.response_id }).await?;
        self.response_id = answer.response_id;
        // YARN changes its key every day, and soon after refuses the old token.
        if let Some(token) = answer.token {
            (self.token, self.connection) = (token, None);
        }
        Ok(())
    }

    async fn unregister(&mut self, request: &Finish) -> Result<bool> {
        self.register().await?;
        Ok(self.call::<Finished>("finishApplicationMaster", request).await?.is_unregistered)
    }

    async fn register(&mut self) -> Result<()> {
        if !self.is_registered {
            let registration = self.registration.clone();
            match self.call::<()>("registerApplicationMaster", &registration).await {
                // The answer to an earlier call was lost.
                Err(error) if error.to_string().contains("already registered") => {}
                answer => answer?,
            }
            (self.is_registered, self.response_id) = (true, 0);
        }
        Ok(())
    }

    /// The connection is kept only if the call succeeds, so none is ever used half-way through another.
    async fn call<A: Message + Default>(&mut self, method: &str, request: &impl Message) -> Result<A> {
        let (kept, scheduler, token) = (self.connection.take(), &self.schedulers[0], &self.token);
        let calling = async {
            let mut connection = match kept {
                Some(connection) => connection,
                None => Connection::open(scheduler, token).await?,
            };
            let answer = connection.call(method, request).await?;
            anyhow::Ok((answer, connection))
        };
        let (answer, connection) = timeout(CALL_TIMEOUT, calling).await??;
        (self.connection, self.has_been_heard) = (Some(connection), true);
        Ok(answer)
    }

    /// Fails if no later call can succeed.
    fn recover(&mut self, error: anyhow::Error) -> Result<()> {
        let is = |class: &str| error.downcast_ref::<Exception>().is_some_and(|it| it.class.ends_with(class));
        if is("ApplicationAttemptNotFoundException") || is("InvalidToken") {
            return Err(error.context("YARN has given this container up"));
        }
        if is("ApplicationMasterNotRegisteredException") {
            // It has restarted, or a standby has taken over.
            self.is_registered = false;
            return Ok(());
        }
        let complaint =
            format!("cannot call YARN at {} (yarn.resourcemanager.scheduler.address): {error:#}", self.schedulers[0]);
        let failing_for = self.first_failure.get_or_insert_with(Instant::now).elapsed();
        ensure!(self.has_been_heard || failing_for < FIRST_CALL_TIMEOUT, "{complaint}");
        if complaint != self.last_complaint {
            eprintln!("warning: {complaint}");
            self.last_complaint = complaint;
        }
        self.schedulers.rotate_left(1);
        Ok(())
    }
}
