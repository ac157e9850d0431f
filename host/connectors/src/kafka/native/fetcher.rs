//! Messages by the batch, from a queue for each partition.

use std::ffi::{CStr, c_void};
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::task::Waker;

use rdkafka::bindings as sys;
use rdkafka::consumer::Consumer as _;
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::types::RDKafkaRespErr;

use super::{Topic, last};
use crate::kafka::client::{Closing, Consumer, Trouble};

const BEGINNING: i64 = sys::RD_KAFKA_OFFSET_BEGINNING as i64;

/// # Safety
///
/// `data` is null, or `length` bytes there stay as they are for `'a`.
unsafe fn bytes<'a>(data: *const c_void, length: usize) -> Option<&'a [u8]> {
    // SAFETY: the caller's promise.
    (!data.is_null()).then(|| unsafe { std::slice::from_raw_parts(data.cast(), length) })
}

/// Fetches one partition in the background, until it is dropped.
pub struct Fetcher {
    taken: Vec<Fetched>,
    queue: NonNull<sys::rd_kafka_queue_t>,
    partition: i32,
    is_started: bool,
    // Fields are dropped in order, and these are needed to the end.
    topic: Topic,
    waker: Arc<Waker>,
    _consumer: Arc<Closing<Consumer>>,
}

// SAFETY: queues and messages belong to no thread.
unsafe impl Send for Fetcher {}

impl Fetcher {
    /// Without an offset it starts at the earliest. `waker` is woken whenever the queue stops being empty.
    pub fn start(
        consumer: Arc<Closing<Consumer>>,
        topic: &str,
        partition: i32,
        offset: Option<i64>,
        waker: Waker,
    ) -> Result<Self, Trouble> {
        unsafe extern "C" fn wake(_: *mut sys::rd_kafka_t, waker: *mut c_void) {
            // SAFETY: the fetcher keeps its waker until it has turned this callback off.
            unsafe { &*waker.cast::<Waker>() }.wake_by_ref();
        }
        let client = consumer.client().native_ptr();
        // SAFETY: the fetcher keeps the client until its topic and its queue have been destroyed.
        let (topic, queue) = unsafe { (Topic::new(client, topic, ptr::null_mut)?, sys::rd_kafka_queue_new(client)) };
        let (queue, waker) = (NonNull::new(queue).ok_or(Code::Fail)?, Arc::new(waker));
        let mut fetcher =
            Self { taken: Vec::new(), queue, partition, is_started: false, topic, waker, _consumer: consumer };
        // SAFETY: all the handles are live, and the waker does not move.
        fetcher.is_started = unsafe {
            let (topic, waker) = (fetcher.topic.0.as_ptr(), Arc::as_ptr(&fetcher.waker).cast_mut());
            sys::rd_kafka_queue_cb_event_enable(queue.as_ptr(), Some(wake), waker.cast());
            sys::rd_kafka_consume_start_queue(topic, partition, offset.unwrap_or(BEGINNING), queue.as_ptr()) == 0
        };
        if fetcher.is_started { Ok(fetcher) } else { Err(last()) }
    }

    /// Frees the first `done` of those taken, and takes more until there are `wanted`. Never waits.
    pub fn refill(&mut self, done: usize, wanted: usize) {
        self.taken.drain(..done);
        let (have, more) = (self.taken.len(), wanted.saturating_sub(self.taken.len()));
        self.taken.reserve(more);
        // SAFETY: a `Fetched` is a pointer, there is room for `more`, and the call says how many it has written.
        unsafe {
            let room = self.taken.as_mut_ptr().add(have).cast();
            let count = sys::rd_kafka_consume_batch_queue(self.queue.as_ptr(), 0, room, more);
            self.taken.set_len(have + count.max(0) as usize);
        }
    }

    pub fn taken(&self) -> &[Fetched] {
        &self.taken
    }

    /// How many messages are in memory, taken or not.
    pub fn held(&self) -> usize {
        // SAFETY: the queue is live.
        self.taken.len() + unsafe { sys::rd_kafka_queue_length(self.queue.as_ptr()) }
    }
}

impl Drop for Fetcher {
    fn drop(&mut self) {
        self.taken.clear();
        // SAFETY: the handles are live, and the queue is not used again. Stopping asks nothing of a broker.
        unsafe {
            sys::rd_kafka_queue_cb_event_enable(self.queue.as_ptr(), None, ptr::null_mut());
            if self.is_started {
                sys::rd_kafka_consume_stop(self.topic.0.as_ptr(), self.partition);
            }
            sys::rd_kafka_queue_destroy(self.queue.as_ptr());
        }
    }
}

/// A message, or news of its partition.
#[repr(transparent)]
pub struct Fetched(NonNull<sys::rd_kafka_message_t>);

impl Fetched {
    #[inline]
    fn raw(&self) -> &sys::rd_kafka_message_t {
        // SAFETY: it is ours until it is dropped.
        unsafe { self.0.as_ref() }
    }

    /// `None` for a message.
    #[inline]
    pub fn news(&self) -> Option<Code> {
        (self.raw().err != RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR).then(|| self.raw().err.into())
    }

    #[inline]
    pub fn offset(&self) -> i64 {
        self.raw().offset
    }

    #[inline]
    pub fn key(&self) -> Option<&[u8]> {
        // SAFETY: the bytes last as long as the message.
        unsafe { bytes(self.raw().key, self.raw().key_len) }
    }

    /// For news, its text.
    #[inline]
    pub fn value(&self) -> Option<&[u8]> {
        // SAFETY: the bytes last as long as the message.
        unsafe { bytes(self.raw().payload, self.raw().len) }
    }

    /// 0 if it has none.
    pub fn timestamp(&self) -> i64 {
        // SAFETY: the message is live, and the kind of timestamp need not be asked for.
        unsafe { sys::rd_kafka_message_timestamp(self.0.as_ptr(), ptr::null_mut()) }.max(0)
    }

    /// A header without a value has an empty one.
    pub fn headers(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        let mut headers = ptr::null_mut();
        // SAFETY: the message is live and keeps its headers. Without any, the pointer stays null.
        unsafe { sys::rd_kafka_message_headers(self.0.as_ptr(), &mut headers) };
        (0..).map_while(move |index| {
            let (headers, mut name, mut value, mut length) = (NonNull::new(headers)?, ptr::null(), ptr::null(), 0);
            // SAFETY: on success the name ends in a zero, and both it and the value last as long as the message.
            unsafe {
                let found = sys::rd_kafka_header_get_all(headers.as_ptr(), index, &mut name, &mut value, &mut length);
                (found == RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR)
                    .then(|| (CStr::from_ptr(name).to_bytes(), bytes(value, length).unwrap_or_default()))
            }
        })
    }
}

impl Drop for Fetched {
    fn drop(&mut self) {
        // SAFETY: it is ours, and its fetcher still has the client.
        unsafe { sys::rd_kafka_message_destroy(self.0.as_ptr()) }
    }
}
