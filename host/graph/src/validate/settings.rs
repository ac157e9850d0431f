//! Whether an operator's own numbers, states and types make sense.

use std::collections::HashSet;

use super::{Check, kafka, name, services};
use crate::plan::{
    Assigner, Codec, Contents, Kind, Sink, SinkConnector, SourceConnector, State, StateKind, Stored, Type, Window,
};

const MAX_RECORD_BYTES: u64 = 16 << 20;
const MAX_WINDOWS_PER_ROW: u64 = 10_000;
const MAX_PARTITION_FIELDS: usize = 16;
const MAX_OPEN_FILES: u32 = 1_024;
const MAX_SPLITS: usize = 100_000;
const MAX_STATES: usize = 255;
const MAX_TYPE_DEPTH: usize = 32;
const MAX_TYPE_PARTS: usize = 10_000;

pub fn check(kind: &Kind) -> Check {
    match kind {
        Kind::Source(source) => {
            if let Some(bytes) = source.max_record_bytes {
                require!(
                    (1..=MAX_RECORD_BYTES).contains(&bytes),
                    "limits its records to {bytes} bytes. Choose from 1 byte to {} MiB",
                    MAX_RECORD_BYTES >> 20
                );
            }
            if let SourceConnector::Files { watch_interval: Some(interval), .. } = source.connector {
                positive("a watch interval", interval)?;
            }
            if let SourceConnector::Kafka(topics) = &source.connector {
                kafka::source(topics, &source.record)?;
            }
            rate(source.rate)?;
            value_type(&source.record)
        }
        Kind::JobSource(source) => {
            let count = source.splits.len();
            require!(count <= MAX_SPLITS, "has {count} splits, and at most {MAX_SPLITS} are allowed. Make each larger");
            rate(source.rate)
        }
        Kind::Function(function) => states(&function.states, false),
        Kind::EventTime(time) => {
            not_negative("a lag", time.lag)?;
            time.idle_after.map_or(Ok(()), |it| positive("an idle timeout", it))?;
            time.max_drift.map_or(Ok(()), |it| not_negative("a max drift", it))?;
            time.max_ahead.map_or(Ok(()), |it| not_negative("a bound on future timestamps", it))
        }
        Kind::Process(process) => {
            value_type(&process.key)?;
            states(&process.states, true)
        }
        Kind::Window(it) => window(it),
        Kind::IntervalJoin(join) => {
            let (lower, upper) = (join.lower, join.upper);
            require!(lower <= upper, "has a lower bound of {lower} ms, above its upper bound of {upper} ms. Swap them");
            value_type(&join.key)?;
            join.rows.iter().try_for_each(rows)
        }
        Kind::Lookup(it) => services::lookup(it),
        Kind::Sink(it) => it.record.iter().try_for_each(value_type).and_then(|()| sink(it)),
    }
}

fn sink(sink: &Sink) -> Check {
    if let SinkConnector::Postgres(upsert) = &sink.connector {
        return services::upsert(upsert, sink.record.as_ref());
    }
    if let SinkConnector::Kafka(topic) = &sink.connector {
        return kafka::sink(topic, sink.codec);
    }
    let SinkConnector::Files { partition_by, partition_by_time, max_open_files, .. } = &sink.connector else {
        return Ok(());
    };
    let count = partition_by.len();
    require!(count <= MAX_PARTITION_FIELDS, "partitions by {count} fields. Choose at most {MAX_PARTITION_FIELDS}");
    require!(
        count == 0 || sink.codec != Codec::Text,
        "partitions by a field, but writes plain strings, which have none. Write records"
    );
    for (index, field) in partition_by.iter().enumerate() {
        name("a partition field with a name", Some(field))?;
        require!(!partition_by[..index].contains(field), "partitions by '{field}' twice. Name it once");
    }
    name("a time pattern", partition_by_time.as_deref())?;
    let Some(open) = *max_open_files else { return Ok(()) };
    require!((1..=MAX_OPEN_FILES).contains(&open), "keeps up to {open} files open. Choose from 1 to {MAX_OPEN_FILES}");
    Ok(())
}

fn window(window: &Window) -> Check {
    not_negative("an allowed lateness", window.lateness)?;
    match window.assigner {
        Assigner::Tumbling { size, .. } => positive("a size", size)?,
        Assigner::Sliding { size, slide, .. } => overlap(size, slide)?,
        Assigner::Session { gap } => positive("a gap", gap)?,
        Assigner::Count { size, slide } => {
            overlap(size, slide)?;
            require!(window.lateness == 0, "is a count window, where no row is late. Remove its allowed lateness");
            require!(!matches!(window.contents, Contents::Join(_)), "joins in count windows. Use time windows");
        }
        Assigner::EndOfInput {} => {}
    }
    value_type(&window.key)?;
    match &window.contents {
        Contents::Aggregate(aggregate) => stored(aggregate.codec, &aggregate.value),
        Contents::Rows(it) => rows(it),
        Contents::Join(sides) => sides.iter().try_for_each(rows),
    }
}

fn overlap(size: i64, slide: i64) -> Check {
    positive("a size", size)?;
    positive("a slide", slide)?;
    let windows = size.unsigned_abs().div_ceil(slide.unsigned_abs());
    require!(
        windows <= MAX_WINDOWS_PER_ROW,
        "puts each row in {windows} windows, and at most {MAX_WINDOWS_PER_ROW} are allowed. \
         Raise its slide or lower its size"
    );
    Ok(())
}

fn states(states: &[State], keyed: bool) -> Check {
    let count = states.len();
    require!(count <= MAX_STATES, "has {count} states, and at most {MAX_STATES} are allowed. Join some in a record");
    let mut names = HashSet::new();
    for state in states {
        name("a state with a name", Some(&state.name))?;
        let name = &state.name;
        require!(names.insert(name), "has two states named '{name}'. Rename one");
        let per_key = matches!(state.kind, StateKind::Value | StateKind::List | StateKind::Map);
        require!(keyed || !per_key, "has no keys, but its state '{name}' is kept by key. Key the stream first");
        if let Some(ttl) = state.ttl {
            require!(per_key, "has a TTL on '{name}', but only keyed state can expire. Remove the TTL");
            positive(&format!("a state '{name}' with a TTL"), ttl.duration)?;
        }
        state.key.iter().try_for_each(value_type)?;
        stored(state.codec, &state.value)?;
    }
    Ok(())
}

fn rows(rows: &Stored) -> Check {
    stored(rows.codec, &rows.value)
}

fn stored(codec: Codec, value: &Type) -> Check {
    require!(codec != Codec::Text, "stores state with the text codec, which is for sinks. Use json or msgpack");
    value_type(value)
}

pub fn value_type(root: &Type) -> Check {
    let (mut pending, mut parts) = (vec![(root, 1)], 0);
    while let Some((part, depth)) = pending.pop() {
        parts += 1;
        require!(
            parts <= MAX_TYPE_PARTS,
            "has a type of over {MAX_TYPE_PARTS} parts. Leave out fields that it ignores"
        );
        require!(depth <= MAX_TYPE_DEPTH, "has a type that is nested over {MAX_TYPE_DEPTH} deep. Flatten it");
        match part {
            Type::Int { bits, .. } => {
                require!((1..=64).contains(bits), "has an integer type of {bits} bits. Use from 1 to 64");
            }
            Type::Optional(inner) | Type::List(inner) | Type::Map(inner) => pending.push((inner, depth + 1)),
            Type::Tuple(members) => pending.extend(members.iter().map(|member| (member, depth + 1))),
            Type::Record(fields) => {
                let mut names = HashSet::new();
                for field in fields {
                    require!(
                        names.insert(&field.name),
                        "has a type with two fields named '{}'. Rename one",
                        field.name
                    );
                    pending.push((&field.value, depth + 1));
                }
            }
            _ => {}
        }
    }
    Ok(())
}

fn rate(rate: Option<f64>) -> Check {
    let Some(rate) = rate else { return Ok(()) };
    require!(rate.is_finite() && rate > 0.0, "has a rate of {rate} records a second. Choose a number above 0");
    Ok(())
}

pub fn positive(what: &str, value: i64) -> Check {
    require!(value > 0, "has {what} of {value}. Make it at least 1");
    Ok(())
}

fn not_negative(what: &str, value: i64) -> Check {
    require!(value >= 0, "has {what} of {value} ms. Make it 0 or more");
    Ok(())
}
