//! The calls into librdkafka that the `rdkafka` crate lacks.

#![allow(unsafe_code)]

mod fetcher;
mod partitioner;
mod sender;

use std::ffi::CString;
use std::ptr::NonNull;

use rdkafka::bindings as sys;
use rdkafka::error::RDKafkaErrorCode as Code;

pub use self::fetcher::{Fetched, Fetcher};
pub use self::sender::Sender;
use super::client::Trouble;

/// Must be dropped before its client.
struct Topic(NonNull<sys::rd_kafka_topic_t>);

// SAFETY: librdkafka's handles may be used from any thread, also at once.
unsafe impl Send for Topic {}
// SAFETY: as above.
unsafe impl Sync for Topic {}

impl Topic {
    /// # Safety
    ///
    /// `client` must outlive the topic. `config` gives a configuration that nothing else owns, or null for the client's.
    unsafe fn new(
        client: *mut sys::rd_kafka_t,
        name: &str,
        config: impl FnOnce() -> *mut sys::rd_kafka_topic_conf_t,
    ) -> Result<Self, Trouble> {
        let name = CString::new(name).map_err(|_| Code::UnknownTopic)?;
        // SAFETY: the name is copied, and the configuration is taken over.
        NonNull::new(unsafe { sys::rd_kafka_topic_new(client, name.as_ptr(), config()) }).map(Self).ok_or_else(last)
    }
}

impl Drop for Topic {
    fn drop(&mut self) {
        // SAFETY: this gives up the one reference that `new` took.
        unsafe { sys::rd_kafka_topic_destroy(self.0.as_ptr()) }
    }
}

fn last() -> Trouble {
    // SAFETY: it reads a thread-local number.
    Code::from(unsafe { sys::rd_kafka_last_error() }).into()
}
