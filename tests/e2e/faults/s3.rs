//! Checkpoints and output on a real S3 server, with a request that goes wrong on the way.

use std::process::Command;

use super::proxy::{Fault, Matcher, Proxy};
use super::{STRAIN, numbers_below};
use crate::examples::assert_same;
use crate::minio::Bucket;
use crate::recovery::METADATA;
use crate::support::{Running, run};

const FAULTS: [Fault; 5] = [Fault::Cut, Fault::LostReply, Fault::Unavailable, Fault::Refused, Fault::Denied];

struct Job {
    args: &'static str,
    numbers: u64,
}

/// Three checkpoints, each with a run and a file of output.
const SMALL: Job = Job { args: "tally 8 3", numbers: 24 };
/// Its runs are too large for one request.
const LARGE: Job = Job { args: "recall 100 7500 1 2", numbers: 100 };

#[test]
fn writing_metadata() {
    walk(&SMALL, &[2, 3], |line| line.starts_with("PUT") && line.contains(METADATA));
}

#[test]
fn uploading_a_run() {
    walk(&SMALL, &[2], |line| line.starts_with("PUT") && line.contains(".run"));
}

#[test]
fn completing_a_run_of_several_parts() {
    walk(&LARGE, &[1], |line| line.starts_with("POST") && line.contains(".run?uploadId"));
}

#[test]
fn uploading_output() {
    walk(&SMALL, &[2], |line| line.starts_with("PUT") && line.contains(".csv.inprogress"));
}

#[test]
fn publishing_output() {
    walk(&SMALL, &[1, 3], |line| line.starts_with("PUT") && line.contains("/output/part-"));
}

/// Each fault at each of these of the matching requests.
fn walk(job: &Job, places: &[usize], matches: Matcher) {
    // Keeps the server up between the cases.
    let Some(_server) = Bucket::new() else { return };
    for (fault, &nth) in FAULTS.into_iter().flat_map(|fault| places.iter().map(move |nth| (fault, nth))) {
        let bucket = Bucket::new().unwrap();
        let proxy = Proxy::start(bucket.address(), fault, matches, nth);
        let ran = job.command(&bucket, "-p 1").envs(bucket.env_through(proxy.address)).fed(b"");
        let what = format!("{fault:?} at request {nth}:\n{}", ran.stderr);
        assert!(proxy.has_fired() && ran.code == Some(0), "{what}");
        assert_same(&numbers_below(job.numbers), &bucket.part_lines("output/"), &what);

        // What it left is a whole checkpoint, which has nothing more to publish.
        job.command(&bucket, &format!("-p 2 -s {}", bucket.url("checkpoints"))).envs(bucket.env()).succeeds();
        assert_same(&numbers_below(job.numbers), &bucket.part_lines("output/"), &what);
        assert_eq!(bucket.uploads(), [], "{what}");
        assert!(bucket.objects("output/_").is_empty(), "{what}");
        let kept = bucket.objects("checkpoints/");
        let [metadata] = kept.keys().filter(|key| key.ends_with(METADATA)).collect::<Vec<_>>()[..] else {
            panic!("{what}\nleft {kept:?}")
        };
        let (text, runs) = (bucket.text(metadata), kept.keys().filter_map(|key| key.split_once("/shared/")));
        runs.for_each(|(_, run)| assert!(text.contains(run), "{what}\nleft {run}"));
    }
}

impl Job {
    fn command(&self, bucket: &Bucket, options: &str) -> Command {
        let options = format!(
            "{options} -Dexecution.checkpointing.dir={} -Dexecution.checkpointing.interval=10ms \
             -Drestart-strategy.type=fixed-delay -Drestart-strategy.fixed-delay.attempts=1 \
             -Drestart-strategy.fixed-delay.delay=1ms",
            bucket.url("checkpoints")
        );
        let mut command = run(&options.split_whitespace().collect::<Vec<_>>(), STRAIN);
        command.args(["--output", &bucket.url("output")]).args(self.args.split_whitespace());
        command
    }
}
