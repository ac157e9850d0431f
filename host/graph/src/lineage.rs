//! What lies upstream or downstream of each operator. The job's inputs must refer to earlier operators.

use crate::plan::{EventTime, Job, Kind, Operator};

/// For each operator, whether its records have event time.
pub fn timed(job: &Job) -> Vec<bool> {
    spread(job, |operator, timed| match operator.kind {
        Kind::EventTime(_) => true,
        Kind::Source(_) | Kind::JobSource(_) => false,
        // Broadcast rules rarely have a time of their own, and do not take it from the stream that they enrich.
        _ => operator.inputs.iter().all(|input| input.is_broadcast_port() || timed[input.from]),
    })
}

/// For each operator, whether a watermark that reaches it may have left an idle split behind.
pub fn may_idle(job: &Job) -> Vec<bool> {
    spread(job, |operator, idles| {
        matches!(operator.kind, Kind::EventTime(EventTime { idle_after: Some(_), .. }))
            || operator.inputs.iter().any(|input| idles[input.from])
    })
}

/// For each operator, whether it is an event-time operator or upstream of one.
pub fn leads_to_event_time(job: &Job) -> Vec<bool> {
    with_upstream(job, job.operators.iter().map(|operator| matches!(operator.kind, Kind::EventTime(_))).collect())
}

/// For each operator, whether its records reach the `port` of `operator`.
pub fn feeds(job: &Job, operator: &Operator, port: u8) -> Vec<bool> {
    let mut marks = vec![false; job.operators.len()];
    for input in operator.inputs.iter().filter(|input| input.port == port) {
        marks[input.from] = true;
    }
    with_upstream(job, marks)
}

fn spread(job: &Job, rule: impl Fn(&Operator, &[bool]) -> bool) -> Vec<bool> {
    let mut marks = Vec::with_capacity(job.operators.len());
    for operator in &job.operators {
        marks.push(rule(operator, &marks));
    }
    marks
}

fn with_upstream(job: &Job, mut marks: Vec<bool>) -> Vec<bool> {
    for (index, operator) in job.operators.iter().enumerate().rev() {
        if marks[index] {
            operator.inputs.iter().for_each(|input| marks[input.from] = true);
        }
    }
    marks
}
