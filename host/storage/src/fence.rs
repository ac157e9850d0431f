//! Shuts a process out of storage once it has lost its right to be there.

use std::sync::Arc;
use std::{fmt, io};

/// Asked before each call. A call that it lets through was decided on from what was read before, so a deletion that is
/// delayed still hits only what was litter then. By default it is always open.
#[derive(Clone, Default)]
pub struct Fence(Option<Arc<dyn Fn() -> bool + Send + Sync>>);

impl Fence {
    pub fn new(is_open: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(is_open)))
    }

    pub fn check(&self) -> io::Result<()> {
        let is_open = self.0.as_ref().is_none_or(|is_open| is_open());
        if is_open { Ok(()) } else { Err(io::Error::other("this JobManager no longer leads")) }
    }
}

impl fmt::Debug for Fence {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Fence")
    }
}
