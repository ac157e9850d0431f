//! How records and keys become bytes, and how their types are described to the host.

pub mod flight;
pub mod key;
mod probe;
pub mod rfc3339;
mod skips;
pub mod stored;
pub mod trace;
pub mod typed;
pub mod written;

use std::fmt::{self, Display};

use serde::{de, ser};

/// Why a value could not be encoded or decoded. Boxed, to keep results small on the fast path.
#[derive(Debug)]
pub struct Error(Box<Problem>);

#[derive(Debug)]
struct Problem {
    reason: String,
    field: Option<String>,
}

impl Error {
    #[cold]
    pub fn new(reason: impl Display) -> Self {
        Self(Box::new(Problem { reason: reason.to_string(), field: None }))
    }

    #[cold]
    fn within(mut self, field: &str) -> Self {
        self.0.field = Some(self.0.field.map_or_else(|| field.to_owned(), |inner| format!("{field}.{inner}")));
        self
    }

    pub fn field(&self) -> Option<&str> {
        self.0.field.as_deref()
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.reason)
    }
}

impl std::error::Error for Error {}

impl ser::Error for Error {
    fn custom<T: Display>(reason: T) -> Self {
        Self::new(reason)
    }
}

impl de::Error for Error {
    fn custom<T: Display>(reason: T) -> Self {
        Self::new(reason)
    }

    fn missing_field(field: &'static str) -> Self {
        Self::new("it is missing").within(field)
    }
}

/// Fails the task over a value of type `T`.
#[cold]
fn fail<T>(action: &str, reason: &dyn Display) -> ! {
    crate::runtime::fail(&format!("cannot {action} of the type {}: {reason}", std::any::type_name::<T>()))
}
