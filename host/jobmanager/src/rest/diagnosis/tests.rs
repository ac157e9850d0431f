use std::time::Duration;

use tidemill_graph::Subtask;
use tidemill_protocol::{Holder, Outcome};

use super::reasoning::{Chain, DiagnosisKind as Kind, Finding, Load, Situation, diagnose};
use crate::JobStatus;
use crate::machine::Failure;
use crate::rest::history::Standstill;

const NOW: i64 = 1_000_000;

/// `read > enrich > write`, each a chain of two subtasks that are busy and backpressured as given.
fn line(times: [(f64, f64); 3]) -> Situation<'static> {
    let chain = |(index, (name, (busy, backpressured))): (usize, _)| {
        let (read, received) = if index == 0 { (600.0, 0.0) } else { (0.0, 600.0) };
        let load = Load { busy, backpressured, cpu_cores: busy, read, received, ..Load::default() };
        Chain { name, senders: index.checked_sub(1).into_iter().collect(), subtasks: vec![load; 2], ..Chain::default() }
    };
    let chains = ["read", "enrich", "write"].into_iter().zip(times).enumerate().map(chain).collect();
    let status = &JobStatus::Running;
    Situation { now: NOW, status, waiting: None, restarts: 0, failure: None, stopped_at: None, chains }
}

fn at_ease() -> Situation<'static> {
    line([(0.1, 0.0), (0.3, 0.0), (0.05, 0.0)])
}

/// The watermarks of `write` have stood for 45 s, waiting for the second reader by way of `enrich`.
fn stalled() -> Situation<'static> {
    let mut job = at_ease();
    let input = |vertex, index| Some(Holder::Input(Subtask { vertex, index }));
    job.chains[0].subtasks[1].holder = Some(Holder::Split("orders-3".into()));
    job.chains[1].subtasks[0].holder = input(0, 1);
    for load in &mut job.chains[2].subtasks {
        (load.holder, load.watermark) = (input(1, 0), Some(86_400_500));
    }
    job.chains[2].standstill.time = Duration::from_secs(45);
    job
}

fn fall_silent(job: &mut Situation) {
    job.chains.iter_mut().flat_map(|it| &mut it.subtasks).for_each(|load| (load.read, load.received) = (0.0, 0.0));
}

#[track_caller]
fn finds(job: &Situation, kind: Kind, vertex: Option<usize>, phrases: &[&str]) -> Finding {
    let finding = diagnose(job);
    let text = format!("{} {}", finding.sentence, finding.advice.as_deref().unwrap_or_default());
    assert_eq!((finding.kind, finding.culprit.map(|it| it.vertex)), (kind, vertex), "{text}");
    assert!(phrases.iter().all(|phrase| text.contains(phrase)), "wanted {phrases:?} in: {text}");
    finding
}

#[test]
fn a_job_with_room_to_spare_keeps_up_or_waits_for_input() {
    let mut job = at_ease();
    finds(&job, Kind::Healthy, None, &["1200 records a second", "“enrich”, is busy 30%"]);
    fall_silent(&mut job);
    finds(&job, Kind::Idle, None, &["waiting for input"]);
}

#[test]
fn the_bottleneck_is_the_busy_chain_and_not_those_that_it_holds_back() {
    let mut job = line([(0.05, 0.95), (0.3, 0.7), (0.99, 0.0)]);
    finds(&job, Kind::Bottleneck, Some(2), &["“write” is the bottleneck", "busy 99%", "waits 70%", "computes"]);
    job.chains[2].subtasks.iter_mut().for_each(|load| load.cpu_cores = 0.02);
    finds(&job, Kind::Bottleneck, Some(2), &["a core only 2%"]);

    finds(&line([(1.0, 0.0), (0.2, 0.0), (0.1, 0.0)]), Kind::Bottleneck, Some(0), &["busy 100% of the time."]);
    finds(&line([(0.1, 0.9), (0.65, 0.0), (0.1, 0.0)]), Kind::Bottleneck, Some(1), &[]);
    finds(&line([(0.1, 0.9), (0.9, 0.0), (0.95, 0.0)]), Kind::Bottleneck, Some(1), &[]);
    finds(&line([(0.1, 0.0), (0.65, 0.0), (0.1, 0.0)]), Kind::Healthy, None, &[]);
}

#[test]
fn one_busy_subtask_among_idle_ones_is_skew() {
    let mut job = line([(0.1, 0.9), (0.1, 0.0), (0.1, 0.0)]);
    job.chains[1].subtasks[1].busy = 1.0;
    finds(&job, Kind::Skew, Some(1), &["Subtask 2 of “enrich”", "the others 10%", "its records cost more"]);
    job.chains[1].subtasks[1].received = 5400.0;
    let finding = finds(&job, Kind::Skew, Some(1), &["90% of the records", "finer key"]);
    assert_eq!(finding.culprit.unwrap().index, 1);

    let mut job = at_ease();
    (job.chains[0].subtasks[0].busy, job.chains[0].subtasks[1].read) = (1.0, 0.0);
    finds(&job, Kind::Skew, Some(0), &["more splits"]);
    job.chains[0].subtasks.truncate(1);
    finds(&job, Kind::Bottleneck, Some(0), &[]);
}

#[test]
fn backpressure_without_a_busy_task_is_put_down_to_where_it_starts() {
    let mut job = line([(0.05, 0.95), (0.1, 0.9), (0.1, 0.0)]);
    finds(&job, Kind::Bottleneck, Some(1), &["nothing after it is busy"]);
    job.chains[1].subtasks.iter_mut().for_each(|load| load.looks_up = true);
    finds(&job, Kind::Bottleneck, Some(1), &["waits for its lookups 90%"]);
}

#[test]
fn a_stalled_watermark_is_followed_upstream_to_its_split() {
    let mut job = stalled();
    finds(&job, Kind::Watermark, Some(0), &["split “orders-3” of “read”", "1970-01-02 00:00:00 UTC for 45 s"]);
    job.chains[2].subtasks[1].watermark = None;
    job.chains[0].subtasks[1].holder = Some(Holder::Input(Subtask { vertex: 2, index: 0 }));
    finds(&job, Kind::Watermark, Some(0), &["subtask 2 of “read”", "not moved"]);
    job.chains[2].standstill.time = Duration::from_secs(9);
    finds(&job, Kind::Healthy, None, &[]);
}

#[test]
fn a_watermark_is_not_blamed_for_a_slow_chain_or_for_silence() {
    let mut job = stalled();
    job.chains[0].subtasks[1].backpressured = 0.9;
    job.chains[1].subtasks.iter_mut().for_each(|load| load.busy = 1.0);
    finds(&job, Kind::Bottleneck, Some(1), &[]);

    let mut job = stalled();
    fall_silent(&mut job);
    finds(&job, Kind::Idle, None, &["waits for split “orders-3”"]);
    job.chains[2].standstill = Standstill { time: Duration::from_secs(600), records_read: 65_536 };
    finds(&job, Kind::Watermark, Some(0), &["for 10 min"]);
}

#[test]
fn a_job_that_does_not_run_says_why() {
    let waiting = Some("it needs 4 slots, and 1 is free".to_owned());
    for status in [&JobStatus::WaitingForSlots, &JobStatus::Restarting] {
        let job = Situation { status, waiting: waiting.clone(), ..at_ease() };
        finds(&job, Kind::Waiting, None, &["waiting for slots: it needs 4 slots, and 1 is free."]);
    }
    let mut job = at_ease();
    job.chains[1].subtasks[0].is_starting = true;
    finds(&job, Kind::Starting, None, &["5 of 6 tasks"]);

    let (finished, cancelled) = (JobStatus::Ended(Outcome::Finished), JobStatus::Ended(Outcome::Cancelled));
    finds(&Situation { status: &cancelled, ..at_ease() }, Kind::Ended, None, &["cancelled"]);
    finds(&Situation { status: &finished, ..at_ease() }, Kind::Ended, None, &["finished"]);
    finds(&Situation { status: &finished, stopped_at: Some("/sp/1"), ..at_ease() }, Kind::Ended, None, &["/sp/1"]);
}

#[test]
fn a_failure_is_the_news_for_a_while_in_one_short_line() {
    let cause = format!("it broke {}\n  in a frame", "é".repeat(500));
    let subtask = Some(Subtask { vertex: 1, index: 0 });
    let failure = Failure { at: NOW - 5000, cause: cause.clone(), subtask, manager: None };
    let mut job = Situation { failure: Some(&failure), restarts: 1, ..at_ease() };
    finds(&job, Kind::Restarting, Some(1), &["5 s ago: it broke é"]);
    job.now += 60_000;
    finds(&job, Kind::Healthy, None, &[]);

    let failed = JobStatus::Ended(Outcome::Failed(cause));
    let finding = finds(&Situation { status: &failed, ..job }, Kind::Failed, Some(1), &["has failed: it broke"]);
    assert!(finding.sentence.len() < 300 && !finding.sentence.contains("frame"), "{}", finding.sentence);
}
