//! How a bad record is shown to the user and to the job.

use std::fmt::{self, Write};

use tidemill_frame::{BlobsBuf, ColumnBuf};

use crate::decode::Columns;
use crate::kafka::{ENVELOPE_COLUMNS, push_whole};
use crate::{BadRecord, Message};

impl fmt::Display for BadRecord {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.message {
            Some(it) => write!(to, "topic {}, partition {}, offset {}", it.topic, it.partition, it.offset)?,
            None => write!(to, "{}, line {}", self.source, self.line)?,
        }
        if let Some(field) = &self.field {
            write!(to, ", field {}", printable(field, 200))?;
        }
        write!(to, ": {}", printable(&self.error, 1000))
    }
}

/// Replaces `frame` with a typed frame of the bad-record type.
pub fn dead_letters(records: &[BadRecord], frame: &mut Vec<u8>) {
    let [mut sources, mut fields, mut errors, mut raws] = <[BlobsBuf; 4]>::default();
    let mut lines = ColumnBuf::<u64>::default();
    let (mut has_field, mut has_message) = (Vec::new(), Vec::new());
    let (mut messages, no_message) = (Columns::new(ENVELOPE_COLUMNS + 2), Message::default());
    for record in records {
        sources.push(record.source.as_bytes());
        lines.push(record.line);
        has_field.push(record.field.is_some().into());
        fields.push(record.field.as_deref().unwrap_or_default().as_bytes());
        errors.push(record.error.as_bytes());
        raws.push(record.raw.as_bytes());
        has_message.push(record.message.is_some().into());
        push_whole(record.message.as_deref().unwrap_or(&no_message), &mut messages);
    }
    let columns = [
        sources.ends(),
        sources.data(),
        lines.bytes(),
        &has_field,
        fields.ends(),
        fields.data(),
        errors.ends(),
        errors.data(),
        raws.ends(),
        raws.data(),
        &has_message,
    ];
    tidemill_frame::write(frame, &columns.into_iter().chain(messages.slices()).collect::<Vec<_>>());
}

/// A value from the input, in quotes and short enough for a message.
pub(crate) fn shown(value: impl AsRef<[u8]>) -> String {
    const CHARACTERS: usize = 60;
    let value = value.as_ref();
    let start = &value[..value.len().min(4 * (CHARACTERS + 1))];
    format!("\"{}\"", printable(&String::from_utf8_lossy(start), CHARACTERS))
}

/// The first few of `values`, for a message.
pub(crate) fn listed(values: &[impl AsRef<[u8]>]) -> String {
    const MOST: usize = 30;
    let mut list = values.iter().take(MOST).map(shown).collect::<Vec<_>>().join(", ");
    if values.len() > MOST {
        let _ = write!(list, " and {} more", values.len() - MOST);
    }
    list
}

/// Escapes what a terminal would act on.
pub(crate) fn printable(text: &str, most: usize) -> String {
    let mut printable = String::new();
    let mut characters = text.chars();
    for character in characters.by_ref().take(most) {
        if character.is_control() {
            printable.extend(character.escape_default());
        } else {
            printable.push(character);
        }
    }
    if characters.next().is_some() {
        printable.push_str("...");
    }
    printable
}
