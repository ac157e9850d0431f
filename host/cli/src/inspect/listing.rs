//! A snapshot's operators and the sizes of their states, for people or as JSON.

use anyhow::Result;
use indicatif::HumanBytes;
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;
use serde_json::{Value, json};
use tidemill_graph::plan::{Codec, Kind, Type};
use tidemill_snapshot::{OperatorState, Part, Snapshot};
use tidemill_storage::Folder;

use super::entries::{self, Described};
use crate::progress::count;
use crate::terminal;

struct Listed<'a> {
    operator: &'a OperatorState,
    states: Vec<Measured<'a>>,
    /// Of its files, with what later changes have replaced.
    bytes: u64,
    splits: u64,
    pending: u64,
    watermark: Option<i64>,
    finished: bool,
}

struct Measured<'a> {
    state: Described<'a>,
    entries: u64,
    /// Of its keys and values.
    bytes: u64,
}

pub fn print(snapshot: &Snapshot, as_json: bool) -> Result<()> {
    let (metadata, files) = (&snapshot.metadata, snapshot.files());
    let operators = metadata.operators.iter().map(|operator| measure(&files, operator)).collect::<Result<Vec<_>>>()?;
    let bytes: u64 = operators.iter().map(|operator| operator.bytes).sum();
    if as_json {
        let listing = json!({
            "location": snapshot.location(),
            "kind": metadata.kind,
            "number": metadata.number,
            "job-id": metadata.job_id,
            "job-name": metadata.job_name,
            "taken-at": metadata.taken_at,
            "max-parallelism": metadata.max_parallelism,
            "bytes": bytes,
            "operators": operators.iter().map(Listed::json).collect::<Vec<_>>(),
        });
        return terminal::print(&format!("{listing:#}\n"));
    }
    let (kind, number, name) = (word(metadata.kind), metadata.number, &metadata.job_name);
    let heading = format!("{kind} {number} of {name}, taken at {}: {}", time(metadata.taken_at), HumanBytes(bytes));
    let lines =
        [heading, snapshot.location(), String::new()].into_iter().chain(operators.iter().flat_map(Listed::text));
    terminal::print(&lines.map(|line| line + "\n").collect::<String>())
}

fn measure<'a>(files: &Folder, operator: &'a OperatorState) -> Result<Listed<'a>> {
    let unmeasured = |state| Measured { state, entries: 0, bytes: 0 };
    let mut states: Vec<_> = entries::places(&operator.kind).into_iter().map(unmeasured).collect();
    let parts = &operator.subtasks;
    for part in parts {
        entries::each(files, operator, part, |index, entry| {
            let stored = [entry.key, entry.map_key, Some(entry.value)];
            states[index].entries += 1;
            states[index].bytes += stored.iter().flatten().map(|bytes| bytes.len() as u64).sum::<u64>();
            Ok(())
        })?;
    }
    let total = |of: fn(&Part) -> usize| parts.iter().map(of).sum::<usize>() as u64;
    Ok(Listed {
        operator,
        states,
        bytes: operator.files().map(|run| run.summary.bytes).sum(),
        splits: total(|part| part.splits.len()),
        pending: total(|part| part.pending.len()),
        watermark: parts.iter().filter_map(|part| part.watermark).min().filter(|&it| it != i64::MIN),
        finished: parts.iter().all(|part| part.finished),
    })
}

impl Listed<'_> {
    fn key(&self) -> Option<&Type> {
        match &self.operator.kind {
            Kind::Process(process) => Some(&process.key),
            Kind::Window(window) => Some(&window.key),
            Kind::IntervalJoin(join) => Some(&join.key),
            _ => None,
        }
    }

    fn json(&self) -> Value {
        let states = self.states.iter().map(|Measured { state, entries, bytes }| {
            let (codec, value): (Option<Codec>, _) = state.stored.unzip();
            json!({
                "kind": state.kind, "name": state.name, "codec": codec, "type": value, "key": state.key,
                "ttl": state.ttl, "entries": entries, "bytes": bytes,
            })
        });
        json!({
            "id": self.operator.id,
            "name": self.operator.name,
            "kind": word(&self.operator.kind),
            "parallelism": self.operator.subtasks.len(),
            "key": self.key(),
            "finished": self.finished,
            "watermark": self.watermark,
            "bytes": self.bytes,
            "splits": self.splits,
            "pending": self.pending,
            "states": states.collect::<Vec<_>>(),
        })
    }

    fn text(&self) -> Vec<String> {
        let OperatorState { id, kind, subtasks, .. } = self.operator;
        let facts = [
            Some(format!("{id}: {} x{}", word(kind), subtasks.len())),
            self.key().map(|key| format!("keyed by {}", spelled(key))),
            (self.bytes > 0).then(|| HumanBytes(self.bytes).to_string()),
            kind.is_source().then(|| format!("{} left", count(self.splits, "split"))),
            (self.pending > 0).then(|| count(self.pending, "pending part")),
            self.watermark.map(|watermark| format!("watermark {}", time(watermark))),
            self.finished.then(|| "finished".to_owned()),
        ];
        let used = self.states.iter().filter(|it| it.entries > 0 || it.state.stored.is_some());
        std::iter::once(listed(facts)).chain(used.map(Measured::text)).collect()
    }
}

impl Measured<'_> {
    fn text(&self) -> String {
        let Self { state, entries, bytes } = self;
        let name = state.name.map_or(state.kind.to_owned(), |name| format!("{} '{name}'", state.kind));
        let key = state.key.map(|key| format!("{} to ", spelled(key))).unwrap_or_default();
        listed([
            Some(format!("    {name}: {}", count(*entries, "item"))),
            Some(HumanBytes(*bytes).to_string()),
            state.stored.map(|(codec, value)| format!("{key}{} as {}", spelled(value), word(codec))),
            state.ttl.map(|it| format!("TTL {:#} in {} time", SignedDuration::from_millis(it.duration), word(it.time))),
        ])
    }
}

fn listed(facts: impl IntoIterator<Item = Option<String>>) -> String {
    facts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

fn time(millis: i64) -> String {
    Timestamp::from_millisecond(millis).map_or_else(|_| millis.to_string(), |time| time.to_string())
}

/// An enum's variant, as a plan spells it.
fn word(variant: impl Serialize) -> String {
    match json!(variant) {
        Value::Object(members) => members.keys().cloned().collect(),
        other => other.as_str().unwrap_or_default().to_owned(),
    }
}

fn spelled(value: &Type) -> String {
    match value {
        Type::Int { bits, signed } => format!("{}{bits}", if *signed { "int" } else { "uint" }),
        Type::Enum(variants) => variants.join("|"),
        Type::Optional(inner) => format!("{}?", spelled(inner)),
        Type::List(inner) => format!("[{}]", spelled(inner)),
        Type::Map(inner) => format!("map<{}>", spelled(inner)),
        Type::Tuple(members) => format!("({})", listed(members.iter().map(|it| Some(spelled(it))))),
        Type::Record(fields) => {
            format!("{{{}}}", listed(fields.iter().map(|it| Some(format!("{}: {}", it.name, spelled(&it.value))))))
        }
        plain => word(plain),
    }
}
