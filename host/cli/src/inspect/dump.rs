//! All of a snapshot's state as JSON Lines, in bounded memory.

use anyhow::{Context, Result};
use serde::Serialize;
use serde_json::Value;
use serde_json::value::RawValue;
use tidemill_graph::plan::Codec;
use tidemill_snapshot::Snapshot;

use super::entries::{self, Described, Entry};
use super::keys;
use crate::terminal;

const PRINT_AT_BYTES: usize = 64 << 10;

#[derive(Default, Serialize)]
#[serde(rename_all = "kebab-case")]
struct Line<'a> {
    operator: &'a str,
    subtask: usize,
    kind: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    state: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    window: Option<[i64; 2]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    session: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    map_key: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    time: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    written: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<Box<RawValue>>,
}

pub fn print(snapshot: &Snapshot) -> Result<()> {
    let (files, mut text) = (snapshot.files(), Vec::new());
    let mut add = |line: Line<'_>| {
        serde_json::to_writer(&mut text, &line)?;
        text.push(b'\n');
        if text.len() >= PRINT_AT_BYTES {
            terminal::print(&text)?;
            text.clear();
        }
        anyhow::Ok(())
    };
    for operator in &snapshot.metadata.operators {
        let places = entries::places(&operator.kind);
        for (subtask, part) in operator.subtasks.iter().enumerate() {
            let line = |kind| Line { operator: &operator.id, subtask, kind, ..Line::default() };
            let unreadable = |kind| format!("operator '{}' holds a {kind} that cannot be shown as JSON", operator.id);
            let splits = part.splits.iter().map(|split| ("split", &split.position));
            for (kind, text) in splits.chain(part.pending.iter().map(|pending| ("pending", pending))) {
                add(Line {
                    value: Some(json(Codec::Json, text.as_bytes()).with_context(|| unreadable(kind))?),
                    ..line(kind)
                })?;
            }
            entries::each(&files, operator, part, |index, entry| {
                let place = &places[index];
                add(decode(line(place.kind), place, entry).with_context(|| unreadable(place.kind))?)
            })?;
        }
    }
    terminal::print(&text)
}

fn decode<'a>(line: Line<'a>, place: &Described<'a>, entry: Entry<'_>) -> Result<Line<'a>> {
    let key = |bytes: Option<&[u8]>| bytes.map(|it| keys::decode(it).context("its key is malformed")).transpose();
    let value = match place.stored {
        Some((codec, _)) => Some(json(codec, entry.value)?),
        None => entry.count.as_ref().map(serde_json::value::to_raw_value).transpose()?,
    };
    Ok(Line {
        state: place.name,
        key: key(entry.key)?,
        window: entry.window.map(|window| [window.start, window.end]),
        session: entry.session,
        map_key: key(entry.map_key)?,
        time: entry.time,
        written: place.ttl.and(entry.written),
        value,
        ..line
    })
}

/// JSON is passed on as text, so that no number is rounded.
fn json(codec: Codec, value: &[u8]) -> Result<Box<RawValue>> {
    let mut text = Vec::new();
    match codec {
        Codec::Msgpack => tidemill_connectors::msgpack_to_json(value, &mut text).map_err(anyhow::Error::msg)?,
        // In JSON, a line break can only be space between tokens.
        Codec::Json | Codec::Text => text.extend(value.iter().map(|&it| if b"\r\n".contains(&it) { b' ' } else { it })),
    }
    Ok(RawValue::from_string(String::from_utf8(text)?)?)
}
