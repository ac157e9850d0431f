//! A real PostgreSQL server on a loopback port. `tests/setup/postgres.sh` installs it.

use std::fs::{self, File, Permissions};
use std::net::TcpListener;
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, geteuid, kill_process};
use tempfile::TempDir;

use crate::support::Running;

/// A URL has it with `%40` for its `@`.
const PASSWORD: &str = "hunter2@";
const NOBODY: u32 = 65_534;
/// A commit that is not asked to wait stays in the server's memory for long, where a kill loses it.
const SETTINGS: &str = "listen_addresses = '127.0.0.1'\nunix_socket_directories = ''\nshared_buffers = 16MB\nfsync = off\n\
    synchronous_commit = off\nwal_writer_delay = 10s\ntimezone = 'Asia/Kolkata'\ndynamic_shared_memory_type = mmap\n";

/// An empty database of one test's own.
pub struct Database {
    server: Arc<Server>,
    name: String,
}

struct Server {
    programs: PathBuf,
    port: u16,
    process: Mutex<Option<Child>>,
    folder: TempDir,
}

impl Server {
    /// With `tls` it takes no other connections, and has a certificate for `localhost`.
    fn new(tls: bool) -> Option<Self> {
        let Some(programs) = std::env::var_os("TIDEMILL_POSTGRES") else {
            assert!(std::env::var_os("CI").is_none(), "TIDEMILL_POSTGRES is not set. Source tests/setup/postgres.sh");
            // The harness would swallow eprintln.
            let note = b"skipping a test of PostgreSQL: source tests/setup/postgres.sh\n";
            std::io::Write::write_all(&mut std::io::stderr(), note).unwrap();
            return None;
        };
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let folder = tempfile::tempdir().unwrap();
        let server = Self { programs: programs.into(), port, process: Mutex::default(), folder };
        server.hand_over("");
        server.write("password", PASSWORD);
        let options = "-D data -U tester --pwfile password -A scram-sha-256 -E UTF8 --no-locale --no-sync";
        server.program("initdb").args(options.split(' ')).succeeds();
        let ssl = if tls { "on" } else { "off" };
        server.write("data/postgresql.conf", &format!("{SETTINGS}port = {port}\nssl = {ssl}\n"));
        if tls {
            let made = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
            server.write("data/server.crt", &made.cert.pem());
            server.write("data/server.key", &made.signing_key.serialize_pem());
            server.write("data/pg_hba.conf", "hostssl all all 127.0.0.1/32 scram-sha-256\n");
        }
        server.start();
        Some(server)
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.folder.path().join(name), text).unwrap();
        fs::set_permissions(self.folder.path().join(name), Permissions::from_mode(0o600)).unwrap();
        self.hand_over(name);
    }

    fn hand_over(&self, name: &str) {
        if geteuid().is_root() {
            chown(self.folder.path().join(name), Some(NOBODY), Some(NOBODY)).unwrap();
        }
    }

    /// PostgreSQL refuses to run as root.
    fn program(&self, name: &str) -> Command {
        let mut command = Command::new(self.programs.join(name));
        command.current_dir(self.folder.path()).env_clear().env("PATH", "/usr/bin:/bin").env("PGPASSWORD", PASSWORD);
        if geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    fn psql(&self, database: &str) -> Command {
        let mut psql = self.program("psql");
        psql.args(["-XqAt", "-v", "ON_ERROR_STOP=1", "-h", "127.0.0.1", "-U", "tester", "-d", database]);
        psql.args(["-p", &self.port.to_string()]).envs([("PGTZ", "UTC"), ("PGCLIENTENCODING", "UTF8")]);
        psql.env("PGOPTIONS", "-c synchronous_commit=on");
        psql
    }

    fn start(&self) {
        let (log, deadline) = (self.folder.path().join("log"), Instant::now() + Duration::from_secs(180));
        let mut process = self.process.lock().unwrap();
        loop {
            // It refuses to start while any process of one that was killed is left.
            if process.as_mut().is_none_or(|process| process.try_wait().unwrap().is_some()) {
                let mut postgres = self.program("postgres");
                postgres.args(["-D", "data"]).stdin(Stdio::null()).stdout(Stdio::null());
                *process = Some(postgres.stderr(File::create(&log).unwrap()).spawn().unwrap());
            }
            std::thread::sleep(Duration::from_millis(100));
            if self.psql("postgres").fed(b"SELECT 1").code == Some(0) {
                return;
            }
            assert!(Instant::now() < deadline, "PostgreSQL did not start:\n{}", fs::read_to_string(&log).unwrap());
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Ok(Some(process)) = self.process.get_mut() {
            // It passes this one on to its children, and frees its shared memory.
            _ = kill_process(Pid::from_child(process), Signal::QUIT);
            _ = process.wait();
        }
    }
}

impl Database {
    /// On a server with TLS, which the tests that run at once share. `None` without PostgreSQL, and the test should then
    /// return. In CI that is a failure.
    pub fn new() -> Option<Self> {
        static SERVER: Mutex<Weak<Server>> = Mutex::new(Weak::new());
        let mut shared = SERVER.lock().unwrap();
        let server = shared.upgrade().or_else(|| Server::new(true).map(Arc::new))?;
        *shared = Arc::downgrade(&server);
        Some(Self::on(server))
    }

    /// On a server without TLS, which the test may kill.
    pub fn alone() -> Option<Self> {
        Server::new(false).map(Arc::new).map(Self::on)
    }

    fn on(server: Arc<Server>) -> Self {
        static DATABASES: AtomicU32 = AtomicU32::new(0);
        let name = format!("test{}", DATABASES.fetch_add(1, Relaxed));
        server.psql("postgres").args(["-c", &format!("CREATE DATABASE {name}")]).succeeds();
        Self { server, name }
    }

    pub fn url(&self) -> String {
        format!("postgresql://tester:{}@127.0.0.1:{}/{}", PASSWORD.replace('@', "%40"), self.server.port, self.name)
    }

    pub fn certificate(&self) -> PathBuf {
        self.server.folder.path().join("data/server.crt")
    }

    /// A client that shares no code with the one under test. It reads SQL from its standard input.
    pub fn psql(&self) -> Command {
        self.server.psql(&self.name)
    }

    /// The rows that the statements give, with `|` between the columns.
    #[track_caller]
    pub fn sql(&self, statements: &str) -> Vec<String> {
        let ran = self.psql().fed(statements.as_bytes());
        assert_eq!(ran.code, Some(0), "{}", ran.stderr);
        ran.stdout.lines().map(str::to_owned).collect()
    }

    /// Kills the server and its children, so that none writes another byte, and starts it again.
    pub fn crash(&self) {
        let children = self.sql("SELECT pid FROM pg_stat_activity WHERE pid <> pg_backend_pid()");
        let mut process = self.server.process.lock().unwrap().take().unwrap();
        process.kill().unwrap();
        for child in children {
            _ = kill_process(Pid::from_raw(child.parse().unwrap()).unwrap(), Signal::KILL);
        }
        process.wait().unwrap();
        self.server.start();
    }
}
