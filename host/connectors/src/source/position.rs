//! Where a split stands. Checkpoints keep this, so a change to it needs a new version.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::decode::HeaderState;
use crate::store::InputFile;
use crate::{Error, Result, Split};

pub const VERSION: u32 = 1;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Origin {
    File(InputFile),
    Pipe { path: String },
    Stdin,
}

/// Offsets count the bytes of the text: after unpacking, as UTF-8, and without a byte order mark.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Position {
    version: u32,
    pub origin: Origin,
    pub offset: u64,
    /// The rest of the line at `offset` belongs to a record that has been dealt with, or to another split.
    pub mid_line: bool,
    /// Records that start here or later belong to another split.
    pub end: Option<u64>,
    /// Where the split began. The lines before it are counted only if an error needs them.
    pub first_offset: u64,
    /// The line ends between `first_offset` and `offset`.
    pub lines: u64,
    pub header: Option<HeaderState>,
}

impl Origin {
    pub fn name(&self) -> &str {
        match self {
            Self::File(InputFile { path, .. }) | Self::Pipe { path } => path,
            Self::Stdin => "standard input",
        }
    }

    pub fn failure(&self, problem: &str) -> Error {
        Error::Failed(format!("{}: {problem}", self.name()))
    }
}

impl Position {
    pub fn start(origin: Origin) -> Self {
        Self {
            version: VERSION,
            origin,
            offset: 0,
            mid_line: false,
            end: None,
            first_offset: 0,
            lines: 0,
            header: None,
        }
    }

    /// The split, when its file has not been opened.
    pub fn unread(&self) -> Split {
        self.split(self.offset)
    }

    /// The split, when the first `stored_bytes` of its file are behind it.
    pub fn split(&self, stored_bytes: u64) -> Split {
        let size = match self.origin {
            Origin::File(InputFile { size, .. }) => Some(self.end.unwrap_or(size).saturating_sub(stored_bytes)),
            Origin::Pipe { .. } | Origin::Stdin => None,
        };
        Split { position: serde_json::to_string(self).expect("a position is plain data"), size }
    }
}

/// Reads the position of a reader or of a watcher.
pub fn parse<T: DeserializeOwned>(json: &str) -> Result<T> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }
    let damaged = |error| Error::Failed(format!("a saved position in the input is damaged: {error}"));
    match serde_json::from_str::<Versioned>(json).map_err(damaged)?.version {
        VERSION => serde_json::from_str(json).map_err(damaged),
        other => Err(Error::Failed(format!(
            "a saved position in the input has version {other}, and this Tidemill reads version {VERSION}. \
                 Use the release that saved it"
        ))),
    }
}
