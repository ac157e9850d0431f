//! examples/nexmark gives Apache Flink's answers. tests/data/README.md says how they were recorded.

use std::fs;

use tidemill_state::BackendKind;

use crate::support::{Running, part_lines, root, run};

const JOB: &str = "examples/nexmark";

fn gives_flinks_answers(backend: &str, parallelism: &str) {
    let folder = tempfile::tempdir().unwrap();
    let events = folder.path().join("events");
    run(&[], JOB).args(["--generate", "100000", "--events-per-second", "500", "--output"]).arg(&events).succeeds();

    let recorded = fs::read_to_string(root().join("tests/data/nexmark-answers.txt")).unwrap();
    assert_eq!(recorded.lines().count(), 16);
    let answer_to = |query: &str| {
        let output = folder.path().join(query);
        let backend = format!("-Dstate.backend.type={backend}");
        let checkpoints = format!("-Dexecution.checkpointing.dir={}-checkpoints", output.display());
        let options = [parallelism, &backend, &checkpoints, "-Dexecution.checkpointing.interval=50ms"];
        run(&options, JOB).args(["--query", query, "--input"]).arg(&events).arg("--output").arg(&output).succeeds();
        let lines = part_lines(&output);
        let crc_sum: u64 = lines.iter().map(|line| u64::from(crc32fast::hash(line.as_bytes()))).sum();
        format!("{query} {} {crc_sum}", lines.len())
    };
    let answers: Vec<_> = recorded.lines().map(|line| answer_to(line.split(' ').next().unwrap())).collect();
    assert_eq!(answers, recorded.lines().collect::<Vec<_>>());
}

#[test]
fn every_query_on_hashmap() {
    gives_flinks_answers("hashmap", "-p2");
}

#[test]
fn every_query_on_rocksdb() {
    if let Err(missing) = BackendKind::RocksDb.check_available() {
        assert!(std::env::var_os("CI").is_none(), "{missing}");
        return eprintln!("skipped: {missing}");
    }
    gives_flinks_answers("rocksdb", "-p3");
}
