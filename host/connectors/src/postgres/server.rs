//! Finding a database, keeping sessions with it, and what its errors mean.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tidemill_grants::{Connection, Grants};
use tidemill_graph::plan::Database;
use tidemill_storage::{Disk, Storage};
use tokio::task::AbortHandle;
use tokio_postgres::config::Host;
use tokio_postgres::{Client, Config};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::tls;
use crate::Error;
use crate::bad_record::printable;
use crate::failure::{Failure, FailureKind, Fault, with_causes};

const DEFAULT_PORT: u16 = 5432;

/// `P` is what each session has prepared.
pub(super) struct Server<P> {
    /// For messages. It holds no password.
    pub(super) name: String,
    config: Config,
    tls: MakeRustlsConnect,
    timeout: Duration,
    idle: Mutex<Vec<(Session, P)>>,
}

/// Dropping it closes the connection at once, whatever is under way on it.
pub(super) struct Session {
    pub(super) client: Client,
    driver: AbortHandle,
}

impl Drop for Session {
    fn drop(&mut self) {
        self.driver.abort();
    }
}

impl<P> Server<P> {
    pub(super) fn new(database: &Database, storage: &Storage, timeout: Duration) -> Result<Self, Error> {
        let grants = storage.grants();
        let denied = |denied: tidemill_grants::Denied| Error::Failed(denied.to_string());
        let (url, name) = match database {
            Database::Url(url) => grants.check_own_connection().map(|()| (url.expose(), None)).map_err(denied)?,
            Database::Connection(name) => match grants.connection(name).map_err(denied)? {
                Connection::Postgres { url } => (url.as_str(), Some(format!("the connection '{name}'"))),
                _ => return Err(Error::Failed(format!("the connection '{name}' is not one to PostgreSQL"))),
            },
        };
        // Whoever granted a connection chose its file of certificates.
        let owner = if name.is_some() { &storage.restricted(Arc::new(Grants::all())) } else { storage };
        let (config, tls) = parse(url, &owner.disk()).map_err(|problem| {
            let owner = name.as_deref().unwrap_or("the database");
            Error::Failed(format!("the URL of {owner} cannot be used: {problem}"))
        })?;
        // A server may trust whoever comes through its socket to be this process's user.
        for host in config.get_hosts().iter().filter(|_| name.is_none()) {
            if let Host::Unix(folder) = host {
                grants.check_location(&folder.to_string_lossy()).map_err(denied)?;
            }
        }
        Ok(Self { name: name.unwrap_or_else(|| describe(&config)), config, tls, timeout, idle: Mutex::default() })
    }

    /// A session that is not in use, if there is one that has not been closed.
    pub(super) fn take_idle(&self) -> Option<(Session, P)> {
        let mut idle = self.idle.lock().ok()?;
        std::iter::from_fn(|| idle.pop()).find(|(session, _)| !session.client.is_closed())
    }

    /// Keeps a session for later, unless the outcome of its work casts doubt on it.
    pub(super) fn give_back<T>(&self, session: (Session, P), outcome: &Result<T, Fault>) {
        if !matches!(outcome, Err(Fault::Passing(..)))
            && let Ok(mut idle) = self.idle.lock()
        {
            idle.push(session);
        }
    }

    pub(super) async fn connect(&self) -> Result<Session, Fault> {
        let (client, connection) = self.config.connect(self.tls.clone()).await.map_err(|error| self.fault(error))?;
        let session = Session { client, driver: tokio::spawn(connection).abort_handle() };
        // The server gives up what we have given up, and acknowledges only what would survive its crash.
        let settings = "SELECT set_config('TimeZone', 'UTC', false), set_config('statement_timeout', $1, false), \
            set_config('idle_in_transaction_session_timeout', $1, false), \
            CASE current_setting('synchronous_commit') WHEN 'off' THEN set_config('synchronous_commit', 'on', false) END";
        let millis = self.timeout.as_millis().to_string();
        session.client.execute(settings, &[&millis]).await.map_err(|error| self.fault(error))?;
        Ok(session)
    }

    pub(super) fn fault(&self, error: tokio_postgres::Error) -> Fault {
        let Some(refusal) = error.as_db_error() else {
            return FailureKind::Unavailable.fault(format!("cannot reach {}: {}", self.name, with_causes(&error)));
        };
        let code = refusal.code().code();
        let is_of = |prefixes: &[&str]| prefixes.iter().any(|prefix| code.starts_with(prefix));
        let kind = match code {
            "57014" => FailureKind::Timeout,
            // The connection is lost, or the server is stopping or starting.
            _ if is_of(&["08", "57P"]) => FailureKind::Unavailable,
            _ => FailureKind::Refused,
        };
        let message = format!("{} answered: {} (SQLSTATE {code})", self.name, printable(refusal.message(), 500));
        let failure = Failure { kind, code: Some(code.into()), message };
        // A deadlock, a lack of resources, a lock that is held, or a primary that has become a standby.
        if kind != FailureKind::Refused || is_of(&["40", "53", "55P03", "25006", "25P03"]) {
            Fault::Passing(failure, Duration::ZERO)
        } else {
            Fault::Lasting(failure)
        }
    }
}

/// No error quotes the URL, or a part that a slip could have made of its password.
fn parse(url: &str, disk: &Disk) -> Result<(Config, MakeRustlsConnect), String> {
    let malformed = || {
        "write it as postgresql://USER:PASSWORD@HOST:PORT/DATABASE?OPTION=VALUE, with known options, and with \
         characters such as @ in the password percent-encoded"
            .to_owned()
    };
    if !["postgres://", "postgresql://"].iter().any(|it| url.starts_with(it)) || url.matches('@').count() > 1 {
        return Err(malformed());
    }
    let after_user = url.find('@').unwrap_or(0);
    let (place, options) = url.split_at(url[after_user..].find('?').map_or(url.len(), |at| after_user + at));
    let options = options.trim_start_matches('?');
    // tokio-postgres leaves certificates to its caller, and refuses the options for them.
    let is_for_client = |it: &&str| !it.is_empty() && !it.starts_with("sslmode=") && !it.starts_with("sslrootcert=");
    let others: Vec<_> = options.split('&').filter(is_for_client).collect();
    let mut config: Config = format!("{place}?{}", others.join("&")).parse().map_err(|_| malformed())?;
    let option = |name| url::form_urlencoded::parse(options.as_bytes()).find(|it| it.0 == name).map(|it| it.1);
    let (mode, tls) = tls::connector(option("sslmode").as_deref(), option("sslrootcert").as_deref(), disk)?;
    config.ssl_mode(mode);
    if config.get_application_name().is_none() {
        config.application_name("tidemill");
    }
    Ok((config, tls))
}

fn describe(config: &Config) -> String {
    match config.get_hosts().first() {
        Some(Host::Tcp(host)) => {
            format!("PostgreSQL at {host}:{}", config.get_ports().first().unwrap_or(&DEFAULT_PORT))
        }
        _ => "PostgreSQL".into(),
    }
}
