//! Reads the YAML files that people edit. They hold passwords, so no error repeats a value that was not understood.

use anyhow::{Result, anyhow, ensure};
use serde::de::DeserializeOwned;

/// UTF-8, or what a byte order mark says.
pub fn decode(bytes: &[u8]) -> Result<String> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    ensure!(!is_malformed, "it is not UTF-8. Save it as UTF-8");
    Ok(text.into_owned())
}

pub fn parse<T: DeserializeOwned>(text: &str) -> Result<T> {
    yaml_serde::from_str(text).map_err(|error| {
        let message = error.to_string();
        let around_value = message.split_once("invalid type: ").zip(message.rsplit_once(", expected "));
        match (around_value, invisible_mistake(text)) {
            (Some(((place, _), (_, wanted))), _) => anyhow!("{place}expected {wanted}"),
            (None, Some((line, what))) => anyhow!("{message}. Line {line} has {what}, where YAML takes plain spaces"),
            (None, None) => anyhow!(message),
        }
    })
}

/// The parser's own message points at what looks like a space, or at a later line.
fn invisible_mistake(text: &str) -> Option<(usize, &'static str)> {
    (1..).zip(text.lines()).find_map(|(number, line)| {
        let indent = &line[..line.len() - line.trim_start().len()];
        let has_no_break = indent.contains('\u{a0}') || line.contains(":\u{a0}");
        let tab = indent.contains('\t').then_some("a tab");
        Some((number, tab.or(has_no_break.then_some("a no-break space"))?))
    })
}
