//! Makes a client.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::{env, process};

use tidemill_config::{Config, Scope, Settings};

use crate::embedded::{self, Embedded};
use crate::remote::Remote;
use crate::{Backend, Client, Error, Result, Stream};

/// What a program is started with in order to compile.
#[doc(hidden)]
pub const COMPILE_ARGUMENT: &str = "compile-component";

/// This program, once it is known to compile when asked.
static OWN_COMPILER: OnceLock<PathBuf> = OnceLock::new();

/// Lets this program compile packages for its embedded jobs. Call it first in `main`.
///
/// A package is compiled to machine code once, in a child process with caps on time and memory. This makes that child
/// another run of this program, in which the call compiles and exits. In any other run it returns at once.
pub fn compile_if_asked() {
    if env::args_os().skip(1).eq([COMPILE_ARGUMENT]) {
        // The parent words the error.
        let compiled = tidemill_sandbox::compile_in_this_process().inspect_err(|error| eprintln!("{error:#}"));
        process::exit(compiled.is_err().into());
    }
    if let Ok(program) = env::current_exe() {
        _ = OWN_COMPILER.set(program);
    }
}

/// Makes a [`Client`]. It reads no configuration from files or from the environment.
#[derive(Default)]
#[must_use]
pub struct Builder {
    settings: Settings,
    compiler: Option<PathBuf>,
    hooks: embedded::Hooks,
}

impl Builder {
    /// Sets a configuration key. One that a job may set is the default for all that this client submits.
    pub fn set(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.settings.insert(key.into(), value.into());
        self
    }

    /// Names a `tidemill` program of this crate's version that compiles the packages of embedded jobs, for a program
    /// that cannot call [`compile_if_asked`].
    pub fn compiler(self, program: impl Into<PathBuf>) -> Self {
        Self { compiler: Some(program.into()), ..self }
    }

    /// Takes the whole lines that embedded jobs print, which then do not go to their logs. It is called on the job's
    /// threads, and the job waits for it.
    pub fn console(mut self, take: impl Fn(Stream, &[u8]) + Send + Sync + 'static) -> Self {
        self.hooks.console = Some(Arc::new(move |stream, lines| match stream {
            tidemill_sandbox::Stream::Stdout => take(Stream::Stdout, lines),
            tidemill_sandbox::Stream::Stderr => take(Stream::Stderr, lines),
        }));
        self
    }

    /// Is told the name of a package that is about to be compiled in this process, which takes seconds.
    pub fn on_compile(mut self, tell: impl Fn(&str) + Send + Sync + 'static) -> Self {
        self.hooks.on_compile = Some(Box::new(tell));
        self
    }

    /// Jobs run on threads of this process, with as many slots as they need, and may use the paths that they name.
    pub fn embedded(self) -> Result<Client> {
        let missing = "an embedded client needs a compiler. Call tidemill_client::compile_if_asked() first in main, or \
                       name a tidemill program with Builder::compiler";
        let compiler = self.compiler.or_else(|| OWN_COMPILER.get().cloned()).ok_or_else(|| Error::invalid(missing))?;
        let config = Config::new(self.settings).map_err(Error::invalid)?;
        Ok(Client(Backend::Embedded(Arc::new(Embedded::new(config, compiler, self.hooks)?))))
    }

    /// Jobs run on the cluster whose REST API is at `HOST`, `HOST:PORT` or a URL. Their paths are the cluster's.
    /// Those of several JobManagers are separated by commas. Nothing is sent until the client is used.
    pub fn connect(self, address: &str) -> Result<Client> {
        // Only the cluster can check a job's keys, since it has their defaults.
        let is_for_jobs = |(key, _): &(String, String)| tidemill_config::scope(key).is_ok_and(|it| it == Scope::Job);
        let (defaults, own) = self.settings.into_iter().partition(is_for_jobs);
        let config = Config::new(own).map_err(Error::invalid)?;
        Ok(Client(Backend::Remote(Arc::new(Remote::new(address, &config, defaults)?))))
    }
}
