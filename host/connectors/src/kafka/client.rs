//! What all clients share: how they are made and closed, and how their troubles become errors.

use std::ops::Deref;
use std::sync::mpsc::channel;
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use rdkafka::ClientContext;
use rdkafka::config::{ClientConfig, FromClientConfigAndContext};
use rdkafka::consumer::{BaseConsumer, Consumer as _, ConsumerContext};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::producer::{DeliveryResult, ProducerContext};

use super::cluster::{API_TIMEOUT, Cluster, DELIVERY_TIMEOUT};
use crate::Error;

/// The longest that a task waits for a client to close.
pub const CLOSING_TIME: Duration = Duration::from_secs(2);
const FIRST_TRY: Duration = Duration::from_secs(1);
const PAUSE: Duration = Duration::from_millis(200);

pub type Consumer = BaseConsumer<Listener>;

#[derive(Debug)]
pub enum Trouble {
    Kafka(Code, String),
    Ours(Error),
}

impl From<KafkaError> for Trouble {
    fn from(error: KafkaError) -> Self {
        match error {
            KafkaError::Transaction(error) => Self::Kafka(error.code(), error.string()),
            // The error's own text would show the value, which may be a secret.
            KafkaError::ClientConfig(_, problem, key, _) => {
                Self::Kafka(Code::InvalidArgument, format!("{key}: {problem}"))
            }
            KafkaError::ClientCreation(problem) => Self::Kafka(Code::InvalidArgument, problem),
            other => other
                .rdkafka_error_code()
                .map_or_else(|| Self::Kafka(Code::InvalidArgument, other.to_string()), Self::from),
        }
    }
}

impl From<Code> for Trouble {
    fn from(code: Code) -> Self {
        Self::Kafka(code, code.to_string())
    }
}

impl From<Error> for Trouble {
    fn from(error: Error) -> Self {
        Self::Ours(error)
    }
}

impl Trouble {
    /// Whether trying again cannot help.
    pub fn lasts(&self) -> bool {
        match self {
            Self::Kafka(code, _) => remedy(*code).is_some(),
            Self::Ours(_) => true,
        }
    }

    /// `action` completes "cannot ...".
    pub fn explain(self, action: &str, cluster: &Cluster) -> Error {
        let (code, reason) = match self {
            Self::Kafka(code, reason) => (code, reason),
            Self::Ours(error) => return error,
        };
        let remedy = remedy(code).map(str::to_owned).unwrap_or_else(|| match code {
            Code::MessageTimedOut => format!("Check that the brokers are up, or raise {DELIVERY_TIMEOUT}"),
            _ => format!("Check that the brokers are up and security.protocol is theirs, or raise {API_TIMEOUT}"),
        });
        Error::Failed(format!("cannot {action} on {}: {reason}. {remedy}", cluster.name))
    }
}

/// For the troubles that do not pass by themselves.
fn remedy(code: Code) -> Option<&'static str> {
    Some(match code {
        Code::InvalidArgument | Code::UnsupportedFeature => "Check the client properties",
        Code::Authentication | Code::SaslAuthenticationFailed => {
            "Check sasl.mechanism, sasl.username and sasl.password"
        }
        Code::SSL => "Check ssl.ca.location, and that the certificate is for the broker's name",
        Code::TopicAuthorizationFailed
        | Code::GroupAuthorizationFailed
        | Code::ClusterAuthorizationFailed
        | Code::TransactionalIdAuthorizationFailed => "Ask the admin of Kafka for the ACLs that the manual lists",
        Code::UnknownTopic | Code::UnknownTopicOrPartition => "Create the topic, or mend its name",
        Code::InvalidTransactionTimeout => "Lower transaction.timeout.ms to the brokers' transaction.max.timeout.ms",
        Code::MessageSizeTooLarge => "Raise message.max.bytes and the topic's max.message.bytes, or lower batch.size",
        Code::InvalidRecord => "If the topic is compacted, give each message a key",
        Code::InvalidTimestamp => "Give messages no timestamp, or one within the topic's limits",
        Code::BadCompression | Code::BadMessage => "Check the topic's data with Kafka's own tools",
        _ => return None,
    })
}

/// Keeps what a client reports while it is polled.
#[derive(Default)]
pub struct Listener {
    /// The latest trouble with a connection, which says more than the timeout that follows it.
    latest: Mutex<Option<String>>,
    refusal: OnceLock<(Code, String)>,
    undelivered: OnceLock<Code>,
}

impl Listener {
    /// Fails if a broker has refused the client or one of its messages.
    pub fn check(&self) -> Result<(), Trouble> {
        if let Some((code, reason)) = self.refusal.get() {
            return Err(Trouble::Kafka(*code, reason.clone()));
        }
        self.undelivered.get().map_or(Ok(()), |&code| Err(self.detail(code.into())))
    }

    pub fn take_latest(&self) -> Option<String> {
        self.latest.lock().unwrap_or_else(PoisonError::into_inner).take()
    }

    /// Adds what is known of the cause.
    pub fn detail(&self, trouble: Trouble) -> Trouble {
        match (trouble.lasts(), trouble, self.take_latest()) {
            (false, Trouble::Kafka(code, reason), Some(cause)) => {
                Trouble::Kafka(code, format!("{reason}, after {cause}"))
            }
            (_, trouble, _) => trouble,
        }
    }
}

impl ClientContext for Listener {
    fn error(&self, error: KafkaError, reason: &str) {
        match error.rdkafka_error_code() {
            // The same codes stand for a connection that broke in the middle of a handshake.
            Some(code @ Code::SSL) if reason.contains("certificate") => _ = self.refusal.set((code, reason.into())),
            Some(code @ Code::Authentication) if !reason.contains("Local: ") => {
                _ = self.refusal.set((code, reason.into()))
            }
            Some(Code::AllBrokersDown) => {}
            _ => *self.latest.lock().unwrap_or_else(PoisonError::into_inner) = Some(reason.into()),
        }
    }
}

impl ConsumerContext for Listener {}

impl ProducerContext for Listener {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        if let Err((error, _)) = result {
            _ = self.undelivered.set(error.rdkafka_error_code().unwrap_or(Code::Fail));
        }
    }
}

pub fn create<C: FromClientConfigAndContext<Listener>>(config: &ClientConfig) -> Result<C, Trouble> {
    Ok(config.create_with_context(Listener::default())?)
}

/// For asking and telling, not for fetching. It never joins its group.
pub fn consumer(cluster: &Cluster, group: Option<&str>) -> Result<Closing<Consumer>, Trouble> {
    let mut config = cluster.config(&[]);
    config.set("enable.auto.commit", "false");
    if let Some(group) = group {
        // Only then does a question about the group's offsets wait for a transaction that is about to change them.
        config.set("group.id", group).set("isolation.level", "read_committed");
    }
    create(&config).map(Closing::new)
}

/// Hears what the client has to report.
pub fn listen(consumer: &Consumer) -> Result<(), Trouble> {
    while consumer.poll(Duration::ZERO).is_some() {}
    consumer.context().check()
}

/// Repeats a request until it succeeds, cannot succeed or has taken `limit`. `request` is given its timeout.
pub fn ask<T>(
    consumer: &Consumer,
    limit: Duration,
    mut request: impl FnMut(Duration) -> Result<T, Trouble>,
) -> Result<T, Trouble> {
    // A short first try lets a refused password be reported at once.
    let (began, mut timeout) = (Instant::now(), FIRST_TRY);
    loop {
        let trouble = match request(timeout.min(limit.saturating_sub(began.elapsed()).max(PAUSE))) {
            Ok(answer) => return Ok(answer),
            Err(trouble) => trouble,
        };
        listen(consumer)?;
        if trouble.lasts() || began.elapsed() >= limit {
            return Err(consumer.context().detail(trouble));
        }
        timeout = limit.min(timeout * 2);
        std::thread::sleep(PAUSE);
    }
}

/// A client that is closed on a thread of its own, since with a broker down that can take any time.
pub struct Closing<T: Send + 'static>(Option<T>);

impl<T: Send> Closing<T> {
    pub fn new(client: T) -> Self {
        Self(Some(client))
    }
}

impl<T: Send> Deref for Closing<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().expect("it is taken only when dropped")
    }
}

impl<T: Send> Drop for Closing<T> {
    fn drop(&mut self) {
        let (client, (closing, closed)) = (self.0.take(), channel::<()>());
        _ = std::thread::Builder::new().name("kafka-close".into()).spawn(move || drop((client, closing)));
        _ = closed.recv_timeout(CLOSING_TIME);
    }
}

pub fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<(), Error> {
    let spawned = std::thread::Builder::new().name(name.into()).spawn(tidemill_budget::cpu::inherit(work));
    spawned.map(drop).map_err(|error| Error::Failed(format!("cannot start a thread for Kafka: {error}")))
}
