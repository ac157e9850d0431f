//! Apache Flink's own command line, against a Tidemill cluster. `tests/setup/flink.sh` installs it.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use crate::cluster::counting::{Counting, SPREAD, counted};
use crate::cluster::harness::Cluster;
use crate::support::Running;

#[test]
fn flinks_commands_list_and_steer_jobs() {
    let Some(class_path) = env::var_os("TIDEMILL_FLINK") else {
        assert!(env::var_os("CI").is_none(), "TIDEMILL_FLINK is not set. Source tests/setup/flink.sh");
        // The harness would swallow eprintln.
        let skipping = b"skipping a test of Flink's CLI: source tests/setup/flink.sh\n";
        return std::io::Write::write_all(&mut std::io::stderr(), skipping).unwrap();
    };
    let cluster = Cluster::in_one_process(2, "");
    fs::write(cluster.path("config.yaml"), "rest.retry.max-attempts: 0\n").unwrap();
    // What `bin/flink` runs.
    let flink = |verb: &str, args: &[&str]| {
        let mut java = Command::new("java");
        java.args(["-XX:TieredStopAtLevel=1", "-Dfile.encoding=UTF-8", "-Dstderr.encoding=UTF-8", "-cp"])
            .arg(&class_path);
        java.args(["org.apache.flink.client.cli.CliFrontend", verb, "-m", &cluster.rest]).args(args);
        java.env("FLINK_CONF_DIR", cluster.path("")).env("LC_ALL", "C.UTF-8");
        java
    };
    let path_in = |said: String| said.split_once("Path: ").unwrap().1.lines().next().unwrap().to_owned();
    let counting = Counting::start(&cluster, "-p 2", "count");
    let waiting = cluster.submit("-Dpipeline.name=next", SPREAD, "--output {dir}/next --rate 100 count");
    let (id, savepoints) = (counting.job.id.as_str(), format!("file://{}", cluster.path("savepoints").display()));

    let listed = flink("list", &[]).succeeds().stdout;
    let (running, scheduled) = listed.split_once("Scheduled Jobs").expect(&listed);
    assert!(running.contains(&format!("{id} : spread (RUNNING)")), "{listed}");
    assert!(scheduled.contains(&format!("{} : next (CREATED)", waiting.id)), "{listed}");

    assert!(flink("checkpoint", &[id]).succeeds().stdout.contains(&format!("for job {id} completed")));
    let savepoint = path_in(flink("savepoint", &[id, &savepoints]).succeeds().stdout);
    assert!(Path::new(&savepoint).join("_metadata").is_file());
    flink("savepoint", &["-d", &format!("file:{savepoint}")]).succeeds();
    assert!(!Path::new(&savepoint).exists());

    let file = cluster.path("fïle€😀");
    fs::write(&file, "").unwrap();
    flink("savepoint", &[id, file.to_str().unwrap()]).fails_with(&["Caused by: null: ", "fïle€😀"]);

    let savepoint = path_in(flink("stop", &["-p", &savepoints, id]).succeeds().stdout);
    counting.job.reaches("FINISHED");
    assert!(Path::new(&savepoint).join("_metadata").is_file());
    assert_eq!(counted(&cluster.path("counted")).len(), 2);

    waiting.runs();
    assert!(flink("cancel", &[&waiting.id]).succeeds().stdout.contains("Cancelled job"));
    waiting.reaches("CANCELED");
}
