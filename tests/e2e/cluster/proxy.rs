//! A TCP proxy on loopback that can fall silent, as a network does: nothing passes, and nothing is closed.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;

pub struct Proxy {
    pub address: SocketAddr,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    connections: Vec<Arc<Connection>>,
    is_cut: bool,
    is_closed: bool,
}

struct Connection {
    client: TcpStream,
    /// None for one that was silent from the start.
    server: Option<TcpStream>,
    is_silent: AtomicBool,
}

impl Proxy {
    pub fn start(address: &str, server: String) -> Self {
        let (listener, state) = (TcpListener::bind(address).unwrap(), Arc::<Mutex<State>>::default());
        let proxy = Self { address: listener.local_addr().unwrap(), state: state.clone() };
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let mut state = state.lock().unwrap();
                if state.is_closed {
                    return;
                }
                let Ok(server) = (!state.is_cut).then(|| TcpStream::connect(&server)).transpose() else { continue };
                let connection = Arc::new(Connection { client, server, is_silent: false.into() });
                for (connection, outward) in [(connection.clone(), true), (connection.clone(), false)] {
                    thread::spawn(move || connection.carry(outward));
                }
                state.connections.push(connection);
            }
        });
        proxy
    }

    /// Silences its connections for good, and new ones until it is mended.
    pub fn cut(&self) {
        let mut state = self.state.lock().unwrap();
        state.is_cut = true;
        state.connections.iter().for_each(|connection| connection.is_silent.store(true, SeqCst));
    }

    pub fn mend(&self) {
        self.state.lock().unwrap().is_cut = false;
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        let mut state = self.state.lock().unwrap();
        state.is_closed = true;
        state.connections.iter().for_each(|connection| connection.close());
        _ = TcpStream::connect(self.address);
    }
}

impl Connection {
    fn carry(&self, outward: bool) {
        let Some(server) = &self.server else { return };
        _ = if outward { self.copy(&self.client, server) } else { self.copy(server, &self.client) };
        if !self.is_silent.load(SeqCst) {
            self.close();
        }
    }

    fn copy(&self, mut from: &TcpStream, mut to: &TcpStream) -> io::Result<()> {
        to.set_nodelay(true)?;
        let mut buffer = [0; 16 << 10];
        loop {
            let length = from.read(&mut buffer)?;
            if length == 0 || self.is_silent.load(SeqCst) {
                return Ok(());
            }
            to.write_all(&buffer[..length])?;
        }
    }

    fn close(&self) {
        self.server.iter().chain([&self.client]).for_each(|stream| _ = stream.shutdown(Shutdown::Both));
    }
}
