//! Picks partitions as the Java client does: by murmur2 of the key, and without one the same for a while.
//!
//! librdkafka's own does that too, but does not say what it picked.

use std::cell::Cell;
use std::ffi::c_void;

use rdkafka::bindings as sys;

/// Messages without keys that go to one partition, one after another.
const STREAK: u32 = 1024;

thread_local! {
    /// With how many more may go there.
    static CURRENT: Cell<Option<(i32, u32)>> = const { Cell::new(None) };
}

/// Where this thread's last message without a key went. `None` while the topic's partitions are not known.
pub fn current() -> Option<i32> {
    CURRENT.get().map(|(partition, _)| partition)
}

pub fn forget() {
    CURRENT.set(None);
}

/// # Safety
///
/// Only librdkafka may call it, as a topic's partitioner.
pub unsafe extern "C" fn choose(
    topic: *const sys::rd_kafka_topic_t,
    key: *const c_void,
    length: usize,
    partitions: i32,
    of_topic: *mut c_void,
    of_message: *mut c_void,
) -> i32 {
    // SAFETY: these may be called from a partitioner, with its arguments.
    unsafe {
        if !key.is_null() {
            return sys::rd_kafka_msg_partitioner_murmur2(topic, key, length, partitions, of_topic, of_message);
        }
        let (partition, left) = match CURRENT.get() {
            Some((last, left @ 1..))
                if last < partitions && sys::rd_kafka_topic_partition_available(topic, last) != 0 =>
            {
                (last, left)
            }
            _ => (sys::rd_kafka_msg_partitioner_random(topic, key, length, partitions, of_topic, of_message), STREAK),
        };
        CURRENT.set(Some((partition, left - 1)));
        partition
    }
}
