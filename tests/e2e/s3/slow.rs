//! Storage so slow that one file of state takes longer than the 30 s after which S3 clients usually give up.

use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use super::proxy::{Fault, Proxy};
use crate::minio::Bucket;
use crate::support::{Running, run};

const BYTES_A_SECOND: u32 = 128_000;

/// Leaves 4.5 MB of state in its only checkpoint, which fits one request.
fn job(bucket: &Bucket, options: &[&str]) -> Command {
    let dir = format!("-Dexecution.checkpointing.dir={}", bucket.url("checkpoints"));
    let mut command = run(&[&["-p1", "-Drestart-strategy.type=none", &dir], options].concat(), "tests/jobs/strain");
    command.envs(bucket.env()).args(["--output", &bucket.url("output"), "recall", "100", "5000", "1", "1"]);
    command
}

#[track_caller]
fn succeeds_slowly(bucket: &Bucket, mut command: Command) {
    let (proxy, began) = (Proxy::new(bucket.address(), Fault::Crawl(BYTES_A_SECOND)), Instant::now());
    command.envs(bucket.env_through(proxy.address)).succeeds();
    assert!(began.elapsed() > Duration::from_secs(30), "the state did not pass through the proxy");
}

#[test]
fn a_file_of_state_is_uploaded_and_restored_for_as_long_as_its_bytes_move() {
    let Some((uploaded, restored)) = Bucket::new().zip(Bucket::new()) else { return };
    let resumed = |bucket: &Bucket| job(bucket, &["-s", &bucket.url("checkpoints")]);
    thread::scope(|scope| {
        scope.spawn(|| {
            succeeds_slowly(&uploaded, job(&uploaded, &[]));
            resumed(&uploaded).succeeds();
        });
        job(&restored, &[]).succeeds();
        succeeds_slowly(&restored, resumed(&restored));
    });
}
