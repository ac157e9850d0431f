//! What each kind of operator tells the host.

use serde::{Deserialize, Serialize};

use super::{Lookup, Sink, Source, Type};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    Source(Source),
    JobSource(JobSource),
    Function(Function),
    EventTime(EventTime),
    Process(Process),
    Window(Window),
    IntervalJoin(IntervalJoin),
    Lookup(Lookup),
    Sink(Sink),
}

impl Kind {
    pub fn is_source(&self) -> bool {
        matches!(self, Self::Source(_) | Self::JobSource(_))
    }

    pub fn is_keyed(&self) -> bool {
        matches!(self, Self::Process(_) | Self::Window(_) | Self::IntervalJoin(_))
    }

    pub fn is_join(&self) -> bool {
        matches!(self, Self::IntervalJoin(_) | Self::Window(Window { contents: Contents::Join(_), .. }))
    }
}

/// A source written in the job.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct JobSource {
    /// Each split's first position, as JSON text. The host shares the splits among the subtasks.
    pub splits: Vec<String>,
    /// The most records a second, over all subtasks.
    pub rate: Option<f64>,
}

/// User code without keys, on one input or two.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Function {
    /// Of the kinds `operator` and `broadcast`.
    #[serde(default)]
    pub states: Vec<State>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct EventTime {
    /// The watermark is the highest timestamp so far, less this, less one.
    pub lag: i64,
    /// A split that has been silent for this long no longer holds the watermark back.
    pub idle_after: Option<i64>,
    /// A reader pauses while its watermark is further than this ahead of the slowest one's.
    /// By default it pauses when it is a fixed number of records ahead.
    pub max_drift: Option<i64>,
    /// A timestamp further than this ahead of the wall clock is counted, and does not move the watermark.
    pub max_ahead: Option<i64>,
}

/// Keyed user code with state and timers. Port 0 is keyed; port 1, if used, is keyed or broadcast.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Process {
    #[serde(default)]
    pub key: Type,
    #[serde(default)]
    pub states: Vec<State>,
    /// Holds back the keyed input until the broadcast input has loaded.
    pub wait_for_broadcast: Option<BroadcastLoaded>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum BroadcastLoaded {
    /// When it ends.
    End,
    /// When the function reports `READY`, or it ends.
    Ready,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct State {
    /// Unique in the operator.
    pub name: String,
    pub kind: StateKind,
    pub codec: Codec,
    /// Of the value or the element. A broadcast state's element is a tuple of key and value.
    #[serde(default, rename = "type")]
    pub value: Type,
    /// Of a map state's keys.
    pub key: Option<Type>,
    pub ttl: Option<Ttl>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum StateKind {
    Value,
    List,
    Map,
    /// A list for each subtask, whose elements are dealt out again when the parallelism changes.
    Operator,
    /// A map that is the same in every subtask.
    Broadcast,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Ttl {
    pub duration: i64,
    pub time: TimeDomain,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum TimeDomain {
    Event,
    Processing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Codec {
    Json,
    Msgpack,
    /// A string's UTF-8. For sinks only.
    Text,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Window {
    #[serde(default)]
    pub key: Type,
    pub assigner: Assigner,
    #[serde(default)]
    pub lateness: i64,
    pub contents: Contents,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub enum Assigner {
    Tumbling {
        size: i64,
        #[serde(default)]
        offset: i64,
    },
    Sliding {
        size: i64,
        slide: i64,
        #[serde(default)]
        offset: i64,
    },
    Session {
        gap: i64,
    },
    /// After every `slide` rows of a key, its last `size`.
    Count {
        size: i64,
        slide: i64,
    },
    /// One window, `[MIN, MAX)`, that is due only when the watermark is `MAX`.
    EndOfInput {},
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Contents {
    Aggregate(Aggregate),
    /// The function sees all rows, ordered by timestamp and then by arrival. In a count window, by arrival alone.
    Rows(Stored),
    /// The function sees each pair of a row of port 0 and a row of port 1.
    Join([Stored; 2]),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Aggregate {
    pub codec: Codec,
    #[serde(default, rename = "type")]
    pub value: Type,
    /// Whether adding and merging in any order gives the same result.
    #[serde(default)]
    pub any_order: bool,
}

/// How buffered rows are stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Stored {
    pub codec: Codec,
    #[serde(default, rename = "type")]
    pub value: Type,
}

/// Pairs rows `a` of port 0 and `b` of port 1 for which `a + lower <= b <= a + upper`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct IntervalJoin {
    #[serde(default)]
    pub key: Type,
    pub lower: i64,
    pub upper: i64,
    pub rows: [Stored; 2],
}
