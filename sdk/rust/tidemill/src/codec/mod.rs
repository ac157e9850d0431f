//! How records and keys become bytes, and how their types are described to the host.

pub mod flight;
pub mod key;
mod probe;
mod quick;
pub mod rfc3339;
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

/// As `str::from_utf8`, which here takes a loop for every four bytes.
#[allow(unsafe_code)]
#[inline(always)]
fn text_of(bytes: &[u8]) -> Result<&str, Error> {
    if is_ascii(bytes) {
        // SAFETY: ASCII is UTF-8.
        Ok(unsafe { str::from_utf8_unchecked(bytes) })
    } else {
        str::from_utf8(bytes).map_err(Error::new)
    }
}

/// The last piece overlaps the one before it, so that nothing is left over.
#[inline]
fn is_ascii(bytes: &[u8]) -> bool {
    let word = |word: &[u8; 8]| u64::from_le_bytes(*word);
    let piece = |piece: &[u8; 32]| piece.as_chunks().0.iter().fold(0, |all, it| all | word(it));
    let all = match (bytes.last_chunk(), bytes.last_chunk()) {
        (Some(last), _) => bytes.as_chunks().0.iter().fold(piece(last), |all, it| all | piece(it)),
        (None, Some(last)) => bytes.as_chunks().0.iter().fold(word(last), |all, it| all | word(it)),
        (None, None) => bytes.iter().fold(0, |all, &byte| all | byte).into(),
    };
    all & u64::from_le_bytes([0x80; 8]) == 0
}

/// Fails the task over a value of type `T`.
#[cold]
fn fail<T>(action: &str, reason: &dyn Display) -> ! {
    crate::runtime::fail(&format!("cannot {action} of the type {}: {reason}", std::any::type_name::<T>()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_byte_that_is_not_text_is_found_wherever_it_is() {
        for length in 0..100 {
            assert!(is_ascii(&vec![0x7f; length]));
            for place in 0..length {
                let mut bytes = vec![b'a'; length];
                bytes[place] = 0x80;
                assert!(text_of(&bytes).is_err(), "{place} of {length}");
            }
        }
    }
}
