//! An HTTP server on loopback that shares no code with the client under test, and shows requests as they were sent.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;
use std::time::Duration;

use rustls::pki_types::PrivateKeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};

pub struct Service {
    pub address: SocketAddr,
    shared: Arc<(Mutex<State>, Condvar)>,
}

#[derive(Clone, Debug)]
pub struct Seen {
    /// Such as `GET /things/a HTTP/1.1`.
    pub line: String,
    pub headers: BTreeMap<String, String>,
    pub body: String,
}

#[derive(Default)]
struct State {
    seen: Vec<Seen>,
    under_way: usize,
    peak: usize,
    released: bool,
    stopped: bool,
}

impl Service {
    /// The last segment of a request's path says how it is answered: see [`respond`].
    pub fn start() -> Self {
        Self::listen(None)
    }

    /// With the PEM of its certificate, which it has signed itself.
    pub fn with_tls() -> (Self, String) {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        let key = PrivateKeyDer::Pkcs8(made.signing_key.serialize_der().into());
        let builder = ServerConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()));
        let builder = builder.with_safe_default_protocol_versions().unwrap();
        let config = builder.with_no_client_auth().with_single_cert(vec![made.cert.der().clone()], key);
        (Self::listen(Some(Arc::new(config.unwrap()))), made.cert.pem())
    }

    fn listen(tls: Option<Arc<ServerConfig>>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let service = Self { address: listener.local_addr().unwrap(), shared: Arc::default() };
        let shared = service.shared.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten().take_while(|_| !shared.0.lock().unwrap().stopped) {
                let (shared, tls) = (shared.clone(), tls.clone());
                thread::spawn(move || match tls {
                    Some(tls) => serve(StreamOwned::new(ServerConnection::new(tls).unwrap(), stream), &shared),
                    None => serve(stream, &shared),
                });
            }
        });
        service
    }

    pub fn url(&self) -> String {
        format!("http://{}/things", self.address)
    }

    pub fn seen(&self) -> Vec<Seen> {
        self.shared.0.lock().unwrap().seen.clone()
    }

    pub fn calls(&self, name: &str) -> usize {
        self.shared.0.lock().unwrap().calls(name)
    }

    /// The most requests that it has had in hand at once.
    pub fn peak(&self) -> usize {
        self.shared.0.lock().unwrap().peak
    }

    /// Answers the requests for `held`, now and from now on.
    pub fn release(&self) {
        self.shared.0.lock().unwrap().released = true;
        self.shared.1.notify_all();
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        self.shared.0.lock().unwrap().stopped = true;
        self.shared.1.notify_all();
        _ = TcpStream::connect(self.address);
    }
}

impl State {
    fn calls(&self, name: &str) -> usize {
        self.seen.iter().filter(|seen| seen.name() == name).count()
    }
}

impl Seen {
    fn name(&self) -> &str {
        self.line.split([' ', '?']).nth(1).unwrap().rsplit('/').next().unwrap()
    }
}

fn serve(stream: impl Read + Write, shared: &(Mutex<State>, Condvar)) -> Option<()> {
    let mut reader = BufReader::new(stream);
    loop {
        let mut head = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let line = head.next()?;
        let pair = |line: String| line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.to_owned()));
        let headers: BTreeMap<_, _> = head.filter_map(pair).collect();
        let mut body = String::new();
        let length = headers.get("content-length").map_or(0, |length| length.parse().unwrap());
        reader.by_ref().take(length).read_to_string(&mut body).ok()?;
        let seen = Seen { line, headers, body };

        let mut state = shared.0.lock().unwrap();
        state.seen.push(seen.clone());
        state.under_way += 1;
        state.peak = state.peak.max(state.under_way);
        shared.1.notify_all();
        let waits = |state: &mut State| match seen.name() {
            _ if state.stopped => false,
            "held" => !state.released,
            "crowd" => state.peak < 5,
            _ => false,
        };
        let calls = if seen.name() == "flaky" { state.calls("flaky") } else { 0 };
        drop(shared.1.wait_while(state, waits).unwrap());
        let response = respond(seen.name(), calls);
        shared.0.lock().unwrap().under_way -= 1;
        reader.get_mut().write_all(response?.as_bytes()).ok()?;
        while seen.name() == "endless" {
            reader.get_mut().write_all(&[b' '; 4096]).ok()?;
        }
    }
}

/// `None` closes the connection. `calls` counts this one.
fn respond(name: &str, calls: usize) -> Option<String> {
    let thing = |size: &str| format!(r#"{{"name": "{name}", "size": {size}, "unread": null}}"#);
    let (word, argument) = name.split_once('-').unwrap_or((name, ""));
    let (status, header, body) = match word {
        "cut" => return None,
        "endless" => return Some("HTTP/1.1 200 OK\r\n\r\n".into()),
        "missing" => (404, String::new(), "no such thing".into()),
        "forbidden" => (403, String::new(), "not for you".into()),
        "broken" => (500, String::new(), String::new()),
        "flaky" if calls < 3 => (503, "Retry-After: 0\r\n".into(), String::new()),
        "misfit" => (200, String::new(), thing("\"big\"")),
        "negative" => (200, String::new(), thing("-1")),
        "padded" => (200, String::new(), thing("1") + &" ".repeat(argument.split('-').next()?.parse().ok()?)),
        "moved" => (302, "Location: /things/here\r\n".into(), String::new()),
        "loop" => (302, "Location: /things/loop\r\n".into(), String::new()),
        "away" => (302, format!("Location: http://127.0.0.1:{argument}/things/there\r\n"), String::new()),
        "slow" => {
            thread::sleep(Duration::from_millis(argument.parse().ok()?));
            (200, String::new(), thing("1"))
        }
        _ if name.contains('%') => (201, String::new(), "é".into()),
        _ => (200, String::new(), thing("1")),
    };
    let length = body.len();
    Some(format!("HTTP/1.1 {status} X\r\n{header}X-Twice: a\r\nX-Twice: b\r\nContent-Length: {length}\r\n\r\n{body}"))
}
