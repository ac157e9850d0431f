//! What people call a reader's splits.

use std::sync::Arc;

use serde_json::Value;
use tidemill_protocol::Holder;

/// The end of a longer name is kept, since that is where paths differ.
const MAX_NAME_BYTES: usize = 200;

/// By the splits' numbers.
#[derive(Default)]
pub(super) struct Names(Vec<Arc<str>>);

impl Names {
    /// `number` is the next one, or that of a split that has ended.
    pub(super) fn add(&mut self, number: usize, position: &str) {
        let name = name(position).unwrap_or_else(|| position.to_owned());
        let name = name[name.ceil_char_boundary(name.len().saturating_sub(MAX_NAME_BYTES))..].into();
        match self.0.get_mut(number) {
            Some(ended) => *ended = name,
            None => self.0.push(name),
        }
    }

    pub(super) fn holder(&self, number: usize) -> Option<Holder> {
        self.0.get(number).cloned().map(Holder::Split)
    }
}

/// The connectors' positions are a stored format, so these members stay where they are.
fn name(position: &str) -> Option<String> {
    let position: Value = serde_json::from_str(position).ok()?;
    let (origin, kafka) = (&position["origin"], &position["kafka"]["partition"]);
    match (origin["file"]["path"].as_str().or(origin["pipe"]["path"].as_str()), kafka["topic"].as_str()) {
        (Some(path), _) => Some(path.into()),
        (_, Some(topic)) => Some(format!("{topic}-{}", kafka["partition"])),
        _ => (origin == "stdin").then(|| "standard input".into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_split_is_named_by_its_file_or_partition_and_else_by_its_position() {
        let mut names = Names::default();
        for (position, expected) in [
            (r#"{"version":1,"origin":{"file":{"path":"in/a.csv","size":9}},"offset":0}"#, "in/a.csv"),
            (r#"{"version":1,"origin":"stdin","offset":0}"#, "standard input"),
            (r#"{"version":1,"kafka":{"partition":{"topic":"orders","partition":3}}}"#, "orders-3"),
            ("[1,2]", "[1,2]"),
            ("é".repeat(500).as_str(), "é".repeat(100).as_str()),
        ] {
            names.add(0, position);
            assert_eq!(names.holder(0), Some(Holder::Split(expected.into())));
        }
    }
}
