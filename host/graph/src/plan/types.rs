//! Record types, described in the same way by every SDK.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub enum Type {
    Bool,
    Int {
        #[serde(default = "sixty_four")]
        bits: u8,
        #[serde(default = "super::yes")]
        signed: bool,
    },
    Float,
    Decimal,
    String,
    Bytes,
    Timestamp,
    Date,
    /// One of these strings.
    Enum(Vec<String>),
    /// Any JSON value.
    #[default]
    Any,
    Optional(Box<Type>),
    List(Box<Type>),
    /// From strings to this.
    Map(Box<Type>),
    Tuple(Vec<Type>),
    Record(Vec<Field>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Field {
    pub name: String,
    #[serde(rename = "type")]
    pub value: Type,
    /// Other names under which it is read.
    #[serde(default)]
    pub aliases: Vec<String>,
    /// Whether the job supplies a value when the input has none. An optional field may be missing too.
    #[serde(default)]
    pub default: bool,
}

fn sixty_four() -> u8 {
    64
}
