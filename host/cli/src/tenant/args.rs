//! The command line of `tidemill tenant`.

use std::path::PathBuf;

use clap::{Args, Subcommand, ValueEnum};
use tidemill_tenants::{Role, Size};

const UNLIMITED: &str = "unlimited";

#[derive(Args)]
pub struct TenantArgs {
    /// The tenants file [default: the key security.tenants-file]
    #[arg(short, long, value_name = "FILE", global = true)]
    pub file: Option<PathBuf>,
    /// Read that key from this configuration file
    #[arg(long, value_name = "FILE", global = true)]
    pub config: Option<PathBuf>,
    /// Set a configuration key
    #[arg(short = 'D', value_name = "KEY=VALUE", global = true)]
    pub definitions: Vec<String>,
    #[command(subcommand)]
    pub action: Action,
}

#[derive(Subcommand)]
pub enum Action {
    /// Check the file, and show its tenants without their secrets
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Add a tenant, and print its first token
    Add {
        name: String,
        #[command(flatten)]
        settings: Settings,
        #[command(flatten)]
        grants: GrantArgs,
    },
    /// Change a tenant's role or quotas
    #[command(arg_required_else_help = true)]
    Set {
        name: String,
        #[command(flatten)]
        settings: Settings,
    },
    /// Let a tenant's jobs reach more
    Grant {
        name: String,
        #[command(flatten)]
        grants: GrantArgs,
    },
    /// Take grants back, and end the running jobs that use them
    Withdraw {
        name: String,
        #[command(flatten)]
        grants: GrantArgs,
    },
    /// Make another token for a tenant, and print it
    Token {
        name: String,
        /// A note on who holds it
        #[arg(long)]
        label: Option<String>,
    },
    /// Make a token useless. Its tenant's jobs go on
    Revoke {
        name: String,
        /// As `tidemill tenant list` shows it
        token_id: String,
    },
    /// Remove a tenant, and end its jobs
    Remove { name: String },
}

#[derive(Args, Default, PartialEq)]
pub struct Settings {
    /// An admin sees and controls all tenants' jobs
    #[arg(long)]
    pub role: Option<RoleName>,
    /// The most slots that its jobs hold together, or `unlimited`
    #[arg(long, value_name = "N", value_parser = count)]
    pub slots: Option<Limit<u32>>,
    /// The most jobs that it runs at once, or `unlimited`
    #[arg(long, value_name = "N", value_parser = count)]
    pub jobs: Option<Limit<u32>>,
    /// The most that its uploaded packages take, such as 512mb, or `unlimited`
    #[arg(long, value_name = "SIZE", value_parser = size)]
    pub package_storage: Option<Limit<Size>>,
    /// The most that it keeps in the cluster's checkpoint and savepoint folders, or `unlimited`
    #[arg(long, value_name = "SIZE", value_parser = size)]
    pub checkpoint_storage: Option<Limit<Size>>,
}

#[derive(Args, Default, PartialEq)]
pub struct GrantArgs {
    /// An absolute folder, or s3://BUCKET/PREFIX
    #[arg(long = "path", value_name = "LOCATION")]
    pub paths: Vec<String>,
    /// A host that its jobs may send HTTP requests to
    #[arg(long = "http-host", value_name = "HOST[:PORT]")]
    pub http_hosts: Vec<String>,
    /// A named connection. To grant it, also give the YAML file that describes it
    #[arg(long = "connection", value_name = "NAME[=FILE]")]
    pub connections: Vec<String>,
    /// Its jobs may name any broker or database themselves
    #[arg(long)]
    pub own_connections: bool,
}

#[derive(Clone, PartialEq)]
pub struct Limit<T>(pub Option<T>);

fn count(text: &str) -> Result<Limit<u32>, String> {
    let count = (text != UNLIMITED).then(|| text.parse()).transpose();
    count.map(Limit).map_err(|_| format!("give a whole number, or {UNLIMITED}"))
}

fn size(text: &str) -> Result<Limit<Size>, String> {
    (text != UNLIMITED).then(|| text.to_owned().try_into()).transpose().map(Limit)
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum RoleName {
    User,
    Admin,
}

impl From<RoleName> for Role {
    fn from(name: RoleName) -> Self {
        match name {
            RoleName::User => Self::User,
            RoleName::Admin => Self::Admin,
        }
    }
}
