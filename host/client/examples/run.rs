//! Runs a package and shows its log: `run FILE.wasm [ARGS]...`, on the cluster at `CLUSTER` if that is set.

use std::env;

use tidemill_client::{Client, Package, Run, State};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    tidemill_client::compile_if_asked();
    let client = match env::var("CLUSTER") {
        Ok(address) => Client::builder().connect(&address)?,
        Err(_) => Client::builder().embedded()?,
    };
    let package = Package::read(env::args().nth(1).ok_or("name a .wasm file")?)?;
    let run = Run::new(package).args(env::args().skip(2)).attached();

    tokio::runtime::Runtime::new()?.block_on(async {
        for job in client.submit(run).await?.jobs {
            let mut log = job.log();
            while let Some(page) = log.next().await? {
                page.entries.iter().for_each(|entry| print!("{}", entry.text));
            }
            let end = job.wait().await?;
            if end.state != State::Finished {
                return Err(format!("{} is {}: {}", end.name, end.state, end.failure.unwrap_or_default()).into());
            }
        }
        Ok(())
    })
}
