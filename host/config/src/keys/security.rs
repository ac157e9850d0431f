//! Who may do what.

use super::{Key, Unset};
use crate::values::list;

pub const KEYS: &[Key] = &[Key {
    name: "sandbox.paths",
    default: Unset::Means("None, but all in an application cluster"),
    meaning: "The folders and `s3://` prefixes that jobs on a cluster without tenants may use, separated by commas.",
    set: |config, _, value| list(value).map(|it| config.sandbox_paths = Some(it)),
}];
