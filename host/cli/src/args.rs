//! The command line.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::{Args, Parser, Subcommand, ValueEnum, value_parser};
use tidemill_build::Language;
use tidemill_graph::MAX_PARALLELISM;

use crate::config::Config;

pub const COMPILE: &str = "compile-component";

/// A stream processor whose jobs are WebAssembly components
#[derive(Parser)]
#[command(name = "tidemill", version, max_term_width = 110)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Start a project: a working job with a test
    New {
        /// The folder to create
        dir: PathBuf,
        /// The job's language
        #[arg(long)]
        lang: Lang,
    },
    /// Build a job into one .wasm file, and print its path
    Build {
        /// The project's folder, or a single source file
        dir: PathBuf,
        /// Copy the result to this file
        #[arg(short, long, value_name = "FILE.wasm")]
        output: Option<PathBuf>,
    },
    /// Run a job, building it first if need be
    #[command(override_usage = "tidemill run [OPTIONS] <JOB> [ARGS]...")]
    Run(JobArgs),
    /// Show a job's chains, edges, subtasks and slots, without running it
    #[command(override_usage = "tidemill plan [OPTIONS] <JOB> [ARGS]...")]
    Plan {
        /// Print JSON
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        job: JobArgs,
    },
    #[command(name = COMPILE, hide = true)]
    Compile,
}

#[derive(Args)]
pub struct JobArgs {
    /// The parallelism of operators that state none [default: the number of cores]
    #[arg(short, long, value_name = "N", value_parser = value_parser!(u32).range(1..=i64::from(MAX_PARALLELISM)))]
    parallelism: Option<u32>,
    /// Set a configuration key
    #[arg(short = 'D', value_name = "KEY=VALUE")]
    definitions: Vec<String>,
    /// Read configuration keys from a YAML file
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// A .wasm file, a project's folder or a source file. All that follows it is the job's, --help too
    // One list, since only then does clap leave alone the flags that come right after JOB.
    #[arg(value_name = "JOB", required = true, trailing_var_arg = true)]
    job_and_args: Vec<String>,
}

impl JobArgs {
    pub fn path(&self) -> &Path {
        Path::new(&self.job_and_args[0])
    }

    pub fn args(&self) -> &[String] {
        &self.job_and_args[1..]
    }

    pub fn config(&self) -> Result<Config> {
        let config = Config::load(self.config.as_deref(), &self.definitions)?;
        Ok(Config { parallelism: self.parallelism.or(config.parallelism), ..config })
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Lang {
    Rust,
    Python,
    Ts,
}

impl From<Lang> for Language {
    fn from(lang: Lang) -> Self {
        match lang {
            Lang::Rust => Self::Rust,
            Lang::Python => Self::Python,
            Lang::Ts => Self::TypeScript,
        }
    }
}
