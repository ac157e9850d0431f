//! A loopback proxy in front of an HTTP server, which makes one request go wrong.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// The server gets half of the request, and the connection closes.
    Cut,
    /// The server carries it out, and the connection closes.
    LostReply,
    /// The server never sees it, and the client gets a status that it may retry on.
    Unavailable,
    /// The same, with a status that it may not.
    Refused,
    /// The server carries it out, and the client is told that it was refused.
    Denied,
}

/// Is given a request's first line.
pub type Matcher = fn(&str) -> bool;

pub struct Proxy {
    pub address: SocketAddr,
    plan: Arc<Plan>,
}

struct Plan {
    server: SocketAddr,
    fault: Fault,
    matches: Matcher,
    nth: usize,
    matched: AtomicUsize,
    closed: AtomicBool,
}

impl Proxy {
    /// `nth` counts the matching requests from 1.
    pub fn start(server: SocketAddr, fault: Fault, matches: Matcher, nth: usize) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let plan = Arc::new(Plan { server, fault, matches, nth, matched: 0.into(), closed: false.into() });
        let proxy = Self { address: listener.local_addr().unwrap(), plan: plan.clone() };
        thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !plan.closed.load(SeqCst)) {
                let plan = plan.clone();
                // The client may go away at any time.
                thread::spawn(move || _ = plan.serve(&client));
            }
        });
        proxy
    }

    pub fn has_fired(&self) -> bool {
        self.plan.matched.load(SeqCst) >= self.plan.nth
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.plan.closed.store(true, SeqCst);
        _ = TcpStream::connect(self.address);
    }
}

impl Plan {
    /// One request for each connection, so that a reply ends where its connection does.
    fn serve(&self, mut client: &TcpStream) -> io::Result<()> {
        let mut reader = BufReader::new(client);
        let head = reader.by_ref().lines().take_while(|line| !line.as_ref().is_ok_and(String::is_empty));
        let head = head.collect::<io::Result<Vec<_>>>()?;
        let Some(first_line) = head.first() else { return Ok(()) };
        let length = head.iter().find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
        let mut request = format!("{}\r\nconnection: close\r\n\r\n", head.join("\r\n")).into_bytes();
        reader.take(length.unwrap_or(0)).read_to_end(&mut request)?;

        let strikes = (self.matches)(first_line) && self.matched.fetch_add(1, SeqCst) + 1 == self.nth;
        let status =
            |status| format!("HTTP/1.1 {status}\r\ncontent-length: 0\r\nconnection: close\r\n\r\n").into_bytes();
        let reply = match strikes.then_some(self.fault) {
            None => self.forward(&request)?,
            Some(Fault::Cut) => {
                let unsent = length.unwrap_or(0) as usize / 2 + 1;
                return TcpStream::connect(self.server)?.write_all(&request[..request.len() - unsent]);
            }
            Some(Fault::LostReply) => return self.forward(&request).map(drop),
            Some(Fault::Unavailable) => status("503 Service Unavailable"),
            Some(Fault::Refused) => status("403 Forbidden"),
            Some(Fault::Denied) => self.forward(&request).map(|_| status("403 Forbidden"))?,
        };
        client.write_all(&reply)
    }

    fn forward(&self, request: &[u8]) -> io::Result<Vec<u8>> {
        let (mut server, mut reply) = (TcpStream::connect(self.server)?, Vec::new());
        server.write_all(request)?;
        server.read_to_end(&mut reply)?;
        Ok(reply)
    }
}
