//! Asks everywhere at once for the JobManager that leads.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, select_all};
use futures::stream::{FuturesUnordered, StreamExt};
use tidemill_protocol::rpc::{self, DialError, Joined};
use tidemill_protocol::security::Security;
use tokio::time::{sleep, timeout};

const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
/// A JobManager that is frozen takes the connection and says nothing.
const ANSWER_TIME: Duration = Duration::from_secs(3);

/// Asks the election for the leader's `HOST:PORT`, or says why there is none.
pub type Lookup = Arc<dyn Fn() -> BoxFuture<'static, Result<String, String>> + Send + Sync>;

pub enum Place {
    Address(String),
    Election(Lookup),
}

pub struct Search<'a> {
    /// At least one.
    pub places: Vec<Place>,
    pub security: &'a Security,
}

impl Search<'_> {
    /// Waits for a JobManager whose epoch passes. Fails only if one refuses this TaskManager for good.
    pub async fn find(&self, check: &(impl Fn(u64) -> Result<(), String> + Sync)) -> Result<Joined, DialError> {
        select_all(self.places.iter().map(|place| self.keep_asking(place, check).boxed())).await.0
    }

    /// Tries overlap, since the next may be led to a live JobManager while the last still waits for a frozen one.
    async fn keep_asking(
        &self,
        place: &Place,
        check: &(impl Fn(u64) -> Result<(), String> + Sync),
    ) -> Result<Joined, DialError> {
        let (mut tries, mut pause, mut complaint) = (FuturesUnordered::new(), FIRST_PAUSE, String::new());
        loop {
            tries.push(timeout(ANSWER_TIME, self.ask(place)));
            let Ok(Some(answer)) = timeout(LONGEST_PAUSE, tries.next()).await else { continue };
            let cause = match answer {
                Ok(Ok(joined)) => match check(joined.epoch) {
                    Ok(()) => return Ok(joined),
                    Err(cause) => cause,
                },
                Ok(Err(DialError::Unreachable(cause))) => cause,
                Ok(Err(refusal)) => return Err(refusal),
                Err(_) => "it does not answer".into(),
            };
            tries.clear();
            if cause != complaint {
                let place = match place {
                    Place::Address(address) => format!("at {address} (jobmanager.rpc.address)"),
                    Place::Election(_) => "to be elected (high-availability.type)".into(),
                };
                tracing::warn!("waiting for a JobManager {place}: {cause}");
                complaint = cause;
            }
            sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 3 / 2);
        }
    }

    async fn ask(&self, place: &Place) -> Result<Joined, DialError> {
        match place {
            Place::Address(address) => rpc::dial(address, self.security).await,
            Place::Election(lookup) => rpc::dial(&lookup().await.map_err(DialError::Unreachable)?, self.security).await,
        }
    }
}
