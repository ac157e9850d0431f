//! Schedules one job on simulated TaskManagers, for `bench/run scheduling`.
//!
//! Takes the parallelism and the number of TaskManagers. Prints the seconds from submission until every task runs.

use std::collections::VecDeque;
use std::error::Error;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::json;
use tidemill_config::RestartStrategy;
use tidemill_grants::Grants;
use tidemill_graph::{JobGraph, PlanOptions};
use tidemill_jobmanager::JobReport;
use tidemill_jobmanager::machine::{Clock, Effect, Event, Machine, Submission, TaskManagerId};
use tidemill_protocol::{Heartbeats, JobId, JobSpec, Member, Peer, TaskId, TaskState, ToJobManager, ToTaskManager};

fn main() -> Result<(), Box<dyn Error>> {
    let numbers: Vec<usize> = std::env::args().skip(1).map(|it| it.parse()).collect::<Result<_, _>>()?;
    let [parallelism, managers] = numbers[..] else { return Err("give the parallelism and the TaskManagers".into()) };
    let heartbeats = Heartbeats { interval: Duration::from_secs(1), timeout: Duration::from_secs(60) };
    let mut machine = Machine::new(heartbeats, Clock { started: Instant::now(), started_millis: 0 });
    for number in 0..managers {
        let peer = Peer { id: format!("{number:032x}"), address: format!("taskmanager-{number}:6121") };
        let slots = vec![None; parallelism.div_ceil(managers)];
        let register = ToJobManager::Register(Arc::new(Member { peer, ..Member::default() }), slots);
        machine.handle(Event::Message(TaskManagerId(number as u64), register), Instant::now());
    }

    let began = Instant::now();
    let mut events = VecDeque::from([Event::Submit(Box::new(submission(parallelism)?))]);
    while let Some(event) = events.pop_front() {
        machine.handle(event, Instant::now());
        while let Some(effect) = machine.next_effect() {
            match effect {
                Effect::Send(to, order) => events.extend(answers(&order)?.into_iter().map(|it| Event::Message(to, it))),
                Effect::Report(report) if report.is_up() => {
                    println!("{}", began.elapsed().as_secs_f64());
                    return Ok(());
                }
                _ => {}
            }
        }
    }
    Err("the job did not come to run".into())
}

/// Three vertices, each subtask of which has a channel to every subtask of the next.
fn submission(parallelism: usize) -> Result<Submission, Box<dyn Error>> {
    let function = |from| json!({"name": "map", "inputs": [{"from": from, "partitioning": "rebalance"}], "kind": {"function": {}}});
    let source = json!({"name": "source", "kind": {"job-source": {"splits": []}}});
    let job =
        json!({"parallelism": parallelism, "max-parallelism": 32768, "operators": [source, function(0), function(1)]});
    let spec = JobSpec {
        tenant: None,
        name: "wide".into(),
        package: [0; 32],
        args: Vec::new(),
        plan: job.to_string().into(),
        place: 0,
        graph: Arc::new(JobGraph::new(serde_json::from_value(job)?, &PlanOptions::default())?),
        batch_records: 1024,
        buffer_timeout: Duration::ZERO,
        backend: <_>::default(),
        grants: Arc::new(Grants::all()),
    };
    Ok(Submission {
        report: JobReport::submitted(JobId([1; 16]), Arc::new(spec), 0),
        tenant: None,
        follows: None,
        origin: <_>::default(),
        shared: None,
        last_number: 0,
        last_attempt: 0,
        timing: <_>::default(),
        restarts: RestartStrategy::None,
        is_recorded: false,
    })
}

fn answers(order: &ToTaskManager) -> serde_json::Result<Vec<ToJobManager>> {
    // A JobManager pays for encoding its orders too.
    serde_json::to_writer(std::io::sink(), order)?;
    Ok(match order {
        ToTaskManager::RequestSlot { allocation, .. } => vec![ToJobManager::OfferSlot(*allocation)],
        ToTaskManager::Deploy(deployment) => {
            let ids = deployment.tasks.iter().map(|task| TaskId { attempt: deployment.attempt, subtask: task.subtask });
            ids.map(|task| ToJobManager::Task { task, state: TaskState::Running, metrics: <_>::default() }).collect()
        }
        _ => Vec::new(),
    })
}
