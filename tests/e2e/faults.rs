//! Whatever goes wrong in storage, the output is exact or the damaged file is named.

mod avalanche;
mod damage;
mod durability;
mod local;
mod proxy;
mod s3;
mod shim;
mod stopping;

const STRAIN: &str = "tests/jobs/strain";

/// What the jobs of tests/jobs/strain write.
fn numbers_below(end: u64) -> Vec<String> {
    (0..end).map(|number| number.to_string()).collect()
}
