//! Reads the plan that `main` gave, which may come from a later release.

use serde::Deserialize;
use tidemill_graph::plan::Plan;

use crate::Error;

const OWN_VERSION: &str = env!("CARGO_PKG_VERSION");

/// A plan grows by new members, which this release refuses. So the error names a newer SDK as the likely cause.
pub fn parse(text: &str) -> Result<Plan, Error> {
    Plan::parse(text).map_err(|error| match sdk_version(text) {
        Some([major, minor, patch]) if Some([major, minor, patch]) > numbers(OWN_VERSION) => Error::Invalid(format!(
            "the job was built with SDK version {major}.{minor}.{patch}, and this Tidemill is {OWN_VERSION}, which may \
             be too old for it: {error}"
        )),
        _ => error.into(),
    })
}

fn sdk_version(text: &str) -> Option<[u32; 3]> {
    #[derive(Deserialize)]
    struct Head {
        sdk: Sdk,
    }
    #[derive(Deserialize)]
    struct Sdk {
        version: String,
    }
    numbers(&serde_json::from_str::<Head>(text).ok()?.sdk.version)
}

fn numbers(version: &str) -> Option<[u32; 3]> {
    let mut parts = version.split(['.', '-', '+']).map(|part| part.parse().ok());
    Some([parts.next()??, parts.next()??, parts.next()??])
}
