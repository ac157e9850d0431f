//! Stands between the job and the test's MinIO, and misbehaves as a network may.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

pub const COPY: [&str; 2] = ["PUT /", "x-amz-copy-source"];
pub const COMPLETE: [&str; 2] = ["POST /", "uploadId="];

#[derive(Clone, Copy, PartialEq)]
pub enum Fault {
    /// Ends each connection when it has brought this many bytes.
    CutAfter(usize),
    /// The first request whose head holds both of these is carried out, but not answered.
    LoseReply([&'static str; 2]),
    /// No request to copy an object is carried out.
    RefuseCommits,
    /// Each connection carries this many bytes a second, either way.
    Crawl(u32),
}

pub struct Proxy {
    pub address: SocketAddr,
    faults: Arc<AtomicUsize>,
}

impl Proxy {
    pub fn new(server: SocketAddr, fault: Fault) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self { address: listener.local_addr().unwrap(), faults: Arc::default() };
        let faults = proxy.faults.clone();
        thread::spawn(move || {
            for client in listener.incoming() {
                let (client, server, faults) = (client.unwrap(), TcpStream::connect(server).unwrap(), faults.clone());
                thread::spawn(move || relay(&client, &server, fault, &faults));
            }
        });
        proxy
    }

    pub fn faults(&self) -> usize {
        self.faults.load(SeqCst)
    }
}

fn relay(mut client: &TcpStream, server: &TcpStream, fault: Fault, faults: &AtomicUsize) {
    let (targeted, mut brought) = (&AtomicBool::new(false), 0);
    thread::scope(|scope| {
        scope.spawn(move || {
            pump(client, server, fault, |bytes| {
                let head = String::from_utf8_lossy(&bytes[..bytes.len().min(2048)]);
                let marks = if let Fault::LoseReply(marks) = fault { marks } else { COPY };
                targeted.fetch_or(marks.iter().all(|mark| head.contains(mark)), SeqCst);
                if fault == Fault::RefuseCommits && targeted.load(SeqCst) {
                    faults.fetch_add(1, SeqCst);
                    _ = client.write_all(b"HTTP/1.1 403 Forbidden\r\ncontent-length: 0\r\nconnection: close\r\n\r\n");
                    return false;
                }
                true
            });
            _ = server.shutdown(Shutdown::Both);
        });
        pump(server, client, fault, |bytes| {
            brought += bytes.len();
            let answers_it = targeted.swap(false, SeqCst);
            let cuts = match fault {
                Fault::CutAfter(limit) => brought > limit,
                Fault::LoseReply(_) => answers_it && faults.load(SeqCst) == 0,
                Fault::RefuseCommits | Fault::Crawl(_) => false,
            };
            faults.fetch_add(cuts.into(), SeqCst);
            !cuts
        });
        _ = client.shutdown(Shutdown::Both);
        _ = server.shutdown(Shutdown::Both);
    });
}

fn pump(mut from: &TcpStream, mut to: &TcpStream, fault: Fault, mut passes: impl FnMut(&[u8]) -> bool) {
    let mut buffer = vec![0; 32 << 10];
    while let Ok(count @ 1..) = from.read(&mut buffer)
        && passes(&buffer[..count])
        && to.write_all(&buffer[..count]).is_ok()
    {
        if let Fault::Crawl(bytes_a_second) = fault {
            thread::sleep(Duration::from_secs(count as u64) / bytes_a_second);
        }
    }
}
