//! What is left of a split. Snapshots keep this, so a change to it needs a new version.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};

use crate::{Error, Result, Split};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Saved<P> {
    version: u32,
    kafka: P,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Position {
    Partition(Place),
    Watch(Watch),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Place {
    pub topic: String,
    pub partition: i32,
    /// Of the next message. `None` is the earliest, whichever that is by the time that it is read.
    pub offset: Option<i64>,
    /// The first offset that is not read.
    pub end: Option<i64>,
}

/// A split without records, which hands out its share of the partitions that appear.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Watch {
    pub share: u32,
    pub shares: NonZeroU32,
    /// How many partitions each topic had at the last look.
    pub known: BTreeMap<String, i32>,
}

impl Position {
    pub fn split(&self) -> Split {
        let position = serde_json::to_string(&Saved { version: VERSION, kafka: self });
        Split { position: position.expect("a position is plain data"), size: None }
    }

    pub fn parse(position: &str) -> Result<Self> {
        match serde_json::from_str::<Saved<Self>>(position) {
            Ok(Saved { version: VERSION, kafka }) => Ok(kafka),
            _ => Err(Error::Failed("a position in Kafka was saved by a later Tidemill, or is damaged. Upgrade".into())),
        }
    }
}

impl Place {
    pub fn has_ended(&self) -> bool {
        self.end.is_some_and(|end| self.offset.unwrap_or(0) >= end)
    }
}

impl std::fmt::Display for Place {
    fn fmt(&self, to: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(to, "topic {}, partition {}", self.topic.escape_debug(), self.partition)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn positions_are_pinned() {
        let partition = r#"{"version":1,"kafka":{"partition":{"topic":"a","partition":2,"offset":7,"end":null}}}"#;
        let watch = r#"{"version":1,"kafka":{"watch":{"share":0,"shares":2,"known":{"a":3}}}}"#;
        for saved in [partition, watch] {
            assert_eq!(Position::parse(saved).unwrap().split().position, saved);
            assert!(Position::parse(&saved.replacen('1', "2", 1)).is_err());
        }
    }
}
