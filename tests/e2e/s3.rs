//! Sources and sinks on a real S3 server.

mod checkpoints;
pub mod proxy;
mod slow;

use std::process::Command;

use self::proxy::{COMPLETE, COPY, Fault, Proxy};
use crate::examples::assert_same;
use crate::files::{HEADER, gzip, rows};
use crate::minio::Bucket;
use crate::support::{Running, run, sorted_lines};

/// Copies CSV. `options` and the job's `args` are parted by spaces.
fn copy(bucket: &Bucket, options: &str, input: &str, args: &str) -> Command {
    let mut command = run(&options.split_whitespace().collect::<Vec<_>>(), "tests/jobs/copy");
    command.envs(bucket.env()).args(["--to", "csv", "--input", &bucket.url(input)]).args(args.split_whitespace());
    command
}

fn put_rows(bucket: &Bucket, key: &str, ids: std::ops::Range<u32>) -> Vec<String> {
    let rows = rows(ids);
    bucket.put(key, format!("{HEADER}{rows}"));
    sorted_lines(&rows)
}

#[track_caller]
fn assert_no_litter(bucket: &Bucket) {
    assert_eq!((bucket.uploads(), bucket.objects("out/_").len()), (vec![], 0));
}

#[test]
fn objects_prefixes_and_globs_are_read_as_files_are() {
    let Some(bucket) = Bucket::new() else { return };
    put_rows(&bucket, "in/a.csv", 0..2);
    put_rows(&bucket, "in/ü 100%/[b].csv", 2..4);
    bucket.put("in/c.csv.gz", gzip(&format!("{HEADER}{}", rows(4..6))));
    ["in/_tmp/x.csv", "in/.x.csv", "inner/x.csv"].iter().for_each(|key| bucket.put(key, "not,this\n"));
    bucket.put("in/empty.csv", "");
    for (input, ids) in [("in/a.csv", 0..2), ("in", 0..6), ("in/**/*.csv", 0..4), ("in/ü 100%/[b].csv", 2..4)] {
        assert_eq!(sorted_lines(&copy(&bucket, "-p 2", input, "").succeeds().stdout), sorted_lines(&rows(ids)));
    }
    copy(&bucket, "", "slip/", "").fails_with(&["no object", &bucket.url("slip/")]);
    copy(&bucket, "", "in/", "").env("AWS_SECRET_ACCESS_KEY", "wrong").fails_with(&["cannot list", "403"]);
    copy(&bucket, "", "in/", "--output s3://no-such-bucket/out").fails_with(&["cannot write to s3://no-such-bucket"]);
}

#[test]
fn a_large_object_is_read_in_ranges_over_connections_that_drop() {
    let Some(bucket) = Bucket::new() else { return };
    let expected = put_rows(&bucket, "in.csv", 0..150_000);
    let proxy = Proxy::new(bucket.address(), Fault::CutAfter(300_000));
    for options in ["-p 1", "-p 3"] {
        let ran = copy(&bucket, options, "in.csv", "").envs(bucket.env_through(proxy.address)).succeeds();
        assert_same(&expected, &sorted_lines(&ran.stdout), options);
    }
    assert!(proxy.faults() > 20, "{}", proxy.faults());
}

#[test]
fn a_file_of_several_parts_is_published_once_though_the_reply_is_lost() {
    let Some(bucket) = Bucket::new() else { return };
    let expected = put_rows(&bucket, "in.csv", 0..350_000);
    for (request, output) in [(COMPLETE, "out/a/"), (COPY, "out/b/")] {
        let proxy = Proxy::new(bucket.address(), Fault::LoseReply(request));
        let mut command = copy(&bucket, "-p 1", "in.csv", &format!("--output {}", bucket.url(output)));
        command.envs(bucket.env_through(proxy.address)).succeeds();
        let sizes: Vec<_> = bucket.objects(output).into_values().collect();
        assert!(proxy.faults() == 1 && sizes.len() == 1 && sizes[0] > 10 << 20, "{sizes:?}");
        assert_same(&expected, &bucket.part_lines(output), output);
    }
    assert_no_litter(&bucket);
}

#[test]
fn a_job_that_fails_leaves_no_upload() {
    let Some(bucket) = Bucket::new() else { return };
    bucket.put("in.csv", format!("{HEADER}{}bad\n", rows(0..200_000)));
    copy(&bucket, "-p 1", "in.csv", "--output").arg(bucket.url("out")).fails_with(&["in.csv, line 200002"]);
    assert_eq!(bucket.objects("out").len(), 0);
    assert_no_litter(&bucket);
}
