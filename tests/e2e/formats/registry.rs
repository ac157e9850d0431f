//! Apicurio Registry on a loopback port, through its Confluent API, and a way to it that can be made to fail.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};
use std::thread;
use std::time::{Duration, Instant};

pub const API: &str = "/apis/ccompat/v6";

/// Tests that run at once share one, which ends with the last of them.
pub struct Registry {
    process: Child,
    address: SocketAddr,
    _folder: tempfile::TempDir,
}

impl Registry {
    /// `None` if it is not installed, and the test should then return.
    pub fn shared() -> Option<Arc<Self>> {
        static SHARED: Mutex<Weak<Registry>> = Mutex::new(Weak::new());
        let jar = super::installed("TIDEMILL_REGISTRY")?;
        let mut shared = SHARED.lock().unwrap();
        let registry = shared.upgrade().unwrap_or_else(|| Arc::new(Self::start(&jar)));
        *shared = Arc::downgrade(&registry);
        Some(registry)
    }

    fn start(jar: &std::ffi::OsStr) -> Self {
        let (address, folder) =
            (TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap(), tempfile::tempdir().unwrap());
        let mut java = Command::new("java");
        java.args(["-Xmx256m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData"]);
        java.arg("-Dquarkus.http.host=127.0.0.1").arg(format!("-Dquarkus.http.port={}", address.port()));
        java.arg(format!("-Djava.io.tmpdir={}", folder.path().display())).arg("-jar").arg(jar);
        let process = java.current_dir(&folder).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        let (mut registry, deadline) =
            (Self { process, address, _folder: folder }, Instant::now() + Duration::from_secs(300));
        let mut curl = Command::new("curl");
        curl.args(["-fs", "--noproxy", "*", &format!("{}/subjects", registry.url())]);
        while !curl.output().unwrap().status.success() {
            assert!(
                registry.process.try_wait().unwrap().is_none() && Instant::now() < deadline,
                "Apicurio did not start"
            );
            thread::sleep(Duration::from_millis(500));
        }
        registry
    }

    pub fn url(&self) -> String {
        format!("http://{}{API}", self.address)
    }

    /// A front that wants the user `me` with the password `p@ss`, and fails every request but each `passes`th.
    /// Also gives the number of requests that it has had.
    pub fn flaky(&self, passes: usize) -> (SocketAddr, Arc<AtomicUsize>) {
        let (listener, requests) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<AtomicUsize>::default());
        let (front, registry) = ((listener.local_addr().unwrap(), requests.clone()), self.address);
        let serve = move |mut client: TcpStream| -> io::Result<()> {
            let (mut request, mut head) = (BufReader::new(client.try_clone()?), String::new());
            while request.read_line(&mut head)? > 2 {}
            let number = requests.fetch_add(1, Relaxed) + 1;
            let mut refuse =
                |status| write!(client, "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: 0\r\n\r\n");
            match number % passes {
                _ if !head.contains("Basic bWU6cEBzcw==") => refuse("401 Unauthorized"),
                0 => {
                    let mut server = TcpStream::connect(registry)?;
                    server.write_all(head.as_bytes())?;
                    let mut answer = server.try_clone()?;
                    thread::spawn(move || io::copy(&mut answer, &mut client));
                    thread::spawn(move || {
                        io::copy(&mut request, &mut server).and_then(|_| server.shutdown(Shutdown::Both))
                    });
                    Ok(())
                }
                1 => Ok(()),
                _ => refuse("503 Service Unavailable"),
            }
        };
        thread::spawn(move || listener.incoming().for_each(|client| _ = client.and_then(&serve)));
        front
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}
