//! The subfolder that a record belongs in, named as Hive would. A `String` error says what is wrong with the record.

use std::fmt::Write;

use jiff::Timestamp;
use tidemill_graph::plan::Codec;

use crate::bad_record::shown;
use crate::encode::members;

const NULL: &str = "__HIVE_DEFAULT_PARTITION__";
/// Beside control characters.
const ESCAPED: &str = "\"#%'*/:=?[\\]^{";
const MAX_NAME_BYTES: usize = 255;

pub struct Partitioner {
    codec: Codec,
    time_pattern: Option<String>,
    /// The second that `time_folders` is for.
    second: Option<i64>,
    time_folders: String,
    fields: Vec<Field>,
    scratch: Vec<u8>,
    subfolder: String,
}

struct Field {
    name: String,
    /// How its folders' names start.
    label: String,
    /// The current record's value, up to just over what a name can hold.
    text: Vec<u8>,
    is_given: bool,
}

impl Partitioner {
    /// `None` if there is nothing to partition by.
    pub fn new(fields: &[String], time_pattern: Option<&str>, codec: Codec) -> Result<Option<Self>, String> {
        if let Some(pattern) = time_pattern {
            time_folders(pattern, Timestamp::UNIX_EPOCH)?;
        }
        let field = |name: &String| {
            let mut label = String::new();
            escape(name, name.starts_with(['.', '_']), &mut label);
            Field { name: name.clone(), label: label + "=", text: Vec::new(), is_given: false }
        };
        Ok((time_pattern.is_some() || !fields.is_empty()).then(|| Self {
            codec,
            time_pattern: time_pattern.map(str::to_owned),
            second: None,
            time_folders: String::new(),
            fields: fields.iter().map(field).collect(),
            scratch: Vec::new(),
            subfolder: String::new(),
        }))
    }

    pub fn footprint(&self) -> usize {
        self.scratch.capacity()
    }

    /// It ends in a slash.
    pub fn subfolder(&mut self, value: &[u8], timestamp: i64) -> Result<&str, String> {
        let second = timestamp.div_euclid(1000);
        if let Some(pattern) = self.time_pattern.as_ref().filter(|_| self.second != Some(second)) {
            let time = Timestamp::from_second(second).map_err(
                |_| "it has no event time that is a date, so it has no folder. Partition by one of its fields instead",
            )?;
            (self.time_folders, self.second) = (time_folders(pattern, time)?, Some(second));
        }
        self.subfolder.clone_from(&self.time_folders);
        if !self.fields.is_empty() {
            members(value, self.codec, &mut self.scratch, |name, text| {
                if let Some(field) = self.fields.iter_mut().find(|field| field.name.as_bytes() == name) {
                    field.text.clear();
                    field.text.extend_from_slice(&text[..text.len().min(MAX_NAME_BYTES)]);
                    field.is_given = true;
                }
            })?;
            self.fields.iter_mut().try_for_each(|field| field.write_folder(&mut self.subfolder))?;
        }
        Ok(&self.subfolder)
    }
}

impl Field {
    fn write_folder(&mut self, to: &mut String) -> Result<(), String> {
        if !std::mem::take(&mut self.is_given) {
            return Err(format!(
                "it has no field {} to partition by. Check the name, and write null where there is no value",
                shown(self.name.as_bytes())
            ));
        }
        let start = to.len();
        to.push_str(&self.label);
        match &*String::from_utf8_lossy(&self.text) {
            "" => to.push_str(NULL),
            text => escape(text, text == NULL, to),
        }
        if to.len() - start > MAX_NAME_BYTES {
            return Err(format!(
                "its field {} is {}, too long for a folder's name of {MAX_NAME_BYTES} bytes. \
                 Shorten it, or partition by another field",
                shown(self.name.as_bytes()),
                shown(&self.text)
            ));
        }
        to.push('/');
        Ok(())
    }
}

fn escape(text: &str, first_too: bool, to: &mut String) {
    for (at, character) in text.char_indices() {
        if character.is_ascii_control() || ESCAPED.contains(character) || (first_too && at == 0) {
            _ = write!(to, "%{:02X}", u32::from(character));
        } else {
            to.push(character);
        }
    }
}

/// The names and values of the folders like `origin=EWR` above a file. Null is empty. Of two alike, the inner counts.
pub fn partition_values(location: &str) -> Vec<(String, String)> {
    let unescaped = |text| percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned();
    let mut values = Vec::<(String, String)>::new();
    for (name, value) in location.rsplit('/').skip(1).filter_map(|folder| folder.split_once('=')) {
        let name = unescaped(name);
        if values.iter().all(|(inner, _)| *inner != name) {
            values.insert(0, (name, if value == NULL { String::new() } else { unescaped(value) }));
        }
    }
    values
}

fn time_folders(pattern: &str, time: Timestamp) -> Result<String, String> {
    let refusal = |problem: &dyn std::fmt::Display| {
        format!("the time pattern {pattern:?} {problem}. Give one such as date=%Y-%m-%d/hour=%H")
    };
    let folders = jiff::fmt::strtime::format(pattern, time);
    let folders = folders.map_err(|error| refusal(&format!("is not valid ({error})")))?;
    let is_unfit = |name: &&str| {
        !(1..=MAX_NAME_BYTES).contains(&name.len()) || name.starts_with(['.', '_']) || name.contains(char::is_control)
    };
    match folders.split('/').find(is_unfit) {
        Some(name) => Err(refusal(&format!("gives the folder {name:?}, whose name is empty, hidden or not allowed"))),
        None => Ok(folders + "/"),
    }
}
