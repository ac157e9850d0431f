//! Whether an operator's inputs suit it.

use super::Check;
use crate::lineage;
use crate::plan::{
    Assigner, Contents, Input, Job, Kind, OnBadRecord, Operator, Partitioning, Process, Sink, SinkConnector, TimeDomain,
};

pub fn inputs(operator: &Operator, earlier: &[Operator]) -> Check {
    let Operator { kind, inputs, .. } = operator;
    if kind.is_source() {
        require!(inputs.is_empty(), "is a source, and so cannot have inputs. Remove them");
        return Ok(());
    }
    let ports = if kind.is_join() || matches!(kind, Kind::Function(_) | Kind::Process(_)) { 2 } else { 1 };
    for input in inputs {
        let Input { from, output, port, .. } = *input;
        require!(from < earlier.len(), "reads operator number {from}, which does not come before it. Reorder them");
        let Operator { name, kind: upstream, .. } = &earlier[from];
        require!(!matches!(upstream, Kind::Sink(_)), "reads '{name}', which is a sink. Read the sink's input instead");
        let last = last_output(upstream);
        require!(
            output <= last,
            "reads output {output} of '{name}', whose last output is {last}. Read one that it has"
        );
        require!(port < ports, "has an input on port {port}, and its last port is {}. Use one that it has", ports - 1);
        keying(kind, input, name)?;
    }

    let on_port = |port| inputs.iter().filter(move |input| input.port == port);
    require!(on_port(0).count() > 0, "has no input on port 0. Connect a stream to it");
    require!(on_port(1).count() > 0 || !kind.is_join(), "is a join with no input on port 1. Connect a second stream");
    if kind.is_keyed() && on_port(1).any(Input::is_broadcast_port) {
        require!(
            on_port(1).all(Input::is_broadcast_port),
            "mixes keyed and broadcast streams in its second input. Key them all or broadcast them all"
        );
    }
    Ok(())
}

fn last_output(kind: &Kind) -> u8 {
    match kind {
        Kind::Function(_) | Kind::Process(_) => u8::MAX,
        Kind::Source(source) => (source.on_bad_record == OnBadRecord::DeadLetter).into(),
        Kind::Window(window) if matches!(window.contents, Contents::Rows(_)) => u8::MAX,
        Kind::Window(_) | Kind::IntervalJoin(_) => 1 + u8::from(kind.is_join()),
        Kind::JobSource(_) | Kind::EventTime(_) | Kind::Lookup(_) | Kind::Sink(_) => 0,
    }
}

fn keying(kind: &Kind, input: &Input, from: &str) -> Check {
    let hashed = input.partitioning == Some(Partitioning::Hash);
    if kind.is_keyed() {
        let broadcast = matches!(kind, Kind::Process(_)) && input.is_broadcast_port();
        require!(hashed || broadcast, "is keyed, but its input from '{from}' is not. Key that stream first");
    } else {
        require!(!hashed, "has no keys, but its input from '{from}' is keyed. Use a keyed operator, or drop the key");
    }
    Ok(())
}

pub fn event_time(job: &Job, operator: &Operator, timed: &[bool]) -> Check {
    let need = match &operator.kind {
        Kind::Window(window) if !matches!(window.assigner, Assigner::Count { .. } | Assigner::EndOfInput {}) => {
            "is a time window"
        }
        Kind::IntervalJoin(_) => "is an interval join",
        Kind::Process(process) if expires_by_event_time(process) => "has state that expires by event time",
        Kind::Sink(Sink { connector: SinkConnector::Files { partition_by_time: Some(_), .. }, .. }) => {
            "partitions its files by time"
        }
        _ => return Ok(()),
    };
    for input in operator.inputs.iter().filter(|input| !input.is_broadcast_port()) {
        require!(
            timed[input.from],
            "{need}, but records from '{}' have no event time. Assign event time to each source that feeds it",
            job.operators[input.from].name
        );
    }
    Ok(())
}

fn expires_by_event_time(process: &Process) -> bool {
    process.states.iter().filter_map(|state| state.ttl).any(|ttl| ttl.time == TimeDomain::Event)
}

pub fn broadcast_wait(job: &Job, operator: &Operator) -> Check {
    let Kind::Process(Process { wait_for_broadcast: Some(_), .. }) = operator.kind else { return Ok(()) };
    require!(
        operator.inputs.iter().any(Input::is_broadcast_port),
        "waits for a broadcast input, but has none. Connect one, or do not wait"
    );
    let (keyed, broadcast) = (lineage::feeds(job, operator, 0), lineage::feeds(job, operator, 1));
    for (index, source) in job.operators.iter().enumerate().filter(|(_, it)| it.kind.is_source()) {
        require!(
            !(keyed[index] && broadcast[index]),
            "waits for its broadcast input, but '{}' feeds both inputs, so the wait would never end. \
             Read the broadcast records with a source of their own",
            source.name
        );
    }
    Ok(())
}
