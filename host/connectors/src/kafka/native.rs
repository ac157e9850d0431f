//! The calls into librdkafka that the `rdkafka` crate lacks: messages by the batch from a queue for each partition,
//! and sending and flushing without an allocation for each message or a sleep.

#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_int, c_void};
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use rdkafka::bindings::{self as sys, rd_kafka_vtype_t as Tag, rd_kafka_vu_s__bindgen_ty_1 as Argument};
use rdkafka::consumer::Consumer as _;
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::producer::{BaseProducer, Producer as _};
use rdkafka::types::RDKafkaRespErr;

use super::client::{Closing, Consumer, Listener, Trouble};
use super::message::Outgoing;

const ANY_PARTITION: i32 = -1;
const BEGINNING: i64 = sys::RD_KAFKA_OFFSET_BEGINNING as i64;

/// Must be dropped before its client.
struct Topic(NonNull<sys::rd_kafka_topic_t>);

// SAFETY: librdkafka's handles may be used from any thread, also at once.
unsafe impl Send for Topic {}
// SAFETY: as above.
unsafe impl Sync for Topic {}

impl Topic {
    /// # Safety
    ///
    /// `client` must outlive the topic.
    unsafe fn new(client: *mut sys::rd_kafka_t, name: &str) -> Result<Self, Trouble> {
        let name = CString::new(name).map_err(|_| Code::UnknownTopic)?;
        // SAFETY: the name is copied, and a null configuration means the client's.
        NonNull::new(unsafe { sys::rd_kafka_topic_new(client, name.as_ptr(), ptr::null_mut()) })
            .map(Self)
            .ok_or_else(last)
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

/// # Safety
///
/// `data` is null, or `length` bytes there stay as they are for `'a`.
unsafe fn bytes<'a>(data: *const c_void, length: usize) -> Option<&'a [u8]> {
    // SAFETY: the caller's promise.
    (!data.is_null()).then(|| unsafe { std::slice::from_raw_parts(data.cast(), length) })
}

#[inline]
fn pointer(bytes: Option<&[u8]>) -> *mut c_void {
    bytes.map_or(ptr::null_mut(), |it| it.as_ptr().cast_mut().cast())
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
        let (topic, queue) = unsafe { (Topic::new(client, topic)?, sys::rd_kafka_queue_new(client)) };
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

/// A producer for one topic.
pub struct Sender {
    topic: Topic,
    client: BaseProducer<Listener>,
}

impl Sender {
    pub fn new(client: BaseProducer<Listener>, topic: &str) -> Result<Self, Trouble> {
        // SAFETY: the client is the later field, so it is dropped later.
        Ok(Self { topic: unsafe { Topic::new(client.client().native_ptr(), topic)? }, client })
    }

    pub fn client(&self) -> &BaseProducer<Listener> {
        &self.client
    }

    /// Copies the message into the queue. False if that is full.
    #[inline]
    pub fn try_send(&self, message: &Outgoing<'_>) -> Result<bool, Trouble> {
        let memory = |bytes: Option<&[u8]>| Argument {
            mem: sys::rd_kafka_vu_s__bindgen_ty_1__bindgen_ty_1 {
                ptr: pointer(bytes),
                size: bytes.map_or(0, <[u8]>::len),
            },
        };
        let fixed = [
            (Tag::RD_KAFKA_VTYPE_RKT, Argument { rkt: self.topic.0.as_ptr() }),
            (Tag::RD_KAFKA_VTYPE_MSGFLAGS, Argument { i: sys::RD_KAFKA_MSG_F_COPY as c_int }),
            (Tag::RD_KAFKA_VTYPE_KEY, memory(message.key)),
            (Tag::RD_KAFKA_VTYPE_VALUE, memory(message.value)),
            (Tag::RD_KAFKA_VTYPE_TIMESTAMP, Argument { i64_: message.timestamp }),
        ]
        .map(|(vtype, u)| sys::rd_kafka_vu_t { vtype, u });
        if message.headers.is_empty() {
            return self.produce(&fixed);
        }
        let named = |(name, value)| Ok((CString::new(name).map_err(|_| Code::InvalidRecord)?, value));
        let headers = message.headers().map(named).collect::<Result<Vec<(CString, &[u8])>, Code>>()?;
        let header = |(name, value): &(CString, &[u8])| {
            let (name, val, size) = (name.as_ptr(), value.as_ptr().cast(), value.len() as isize);
            let header = sys::rd_kafka_vu_s__bindgen_ty_1__bindgen_ty_2 { name, val, size };
            sys::rd_kafka_vu_t { vtype: Tag::RD_KAFKA_VTYPE_HEADER, u: Argument { header } }
        };
        self.produce(&fixed.into_iter().chain(headers.iter().map(header)).collect::<Vec<_>>())
    }

    /// The same for messages without headers or timestamps. Returns how many of the first there was room for.
    pub fn try_send_bare(&self, messages: &[Outgoing<'_>]) -> Result<usize, Trouble> {
        let message = |&Outgoing { key, value, .. }: &Outgoing<'_>| sys::rd_kafka_message_t {
            err: RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR,
            rkt: ptr::null_mut(),
            partition: ANY_PARTITION,
            payload: pointer(value),
            len: value.map_or(0, <[u8]>::len),
            key: pointer(key),
            key_len: key.map_or(0, <[u8]>::len),
            offset: 0,
            _private: ptr::null_mut(),
        };
        let mut messages: Vec<_> = messages.iter().map(message).collect();
        let (copy, count) = (sys::RD_KAFKA_MSG_F_COPY as c_int, messages.len() as c_int);
        // SAFETY: the topic is live, there are that many messages, and their bytes are copied during the call.
        unsafe {
            sys::rd_kafka_produce_batch(self.topic.0.as_ptr(), ANY_PARTITION, copy, messages.as_mut_ptr(), count)
        };
        match messages.iter().position(|it| it.err != RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR) {
            None => Ok(messages.len()),
            // It then takes none of the later ones either.
            Some(first) if Code::from(messages[first].err) == Code::QueueFull => Ok(first),
            Some(first) => Err(Code::from(messages[first].err).into()),
        }
    }

    #[inline]
    fn produce(&self, arguments: &[sys::rd_kafka_vu_t]) -> Result<bool, Trouble> {
        // SAFETY: each argument has the member that its tag names, and what they point to is copied during the call.
        let error = unsafe { sys::rd_kafka_produceva(self.native(), arguments.as_ptr(), arguments.len()) };
        if error.is_null() {
            return Ok(true);
        }
        // SAFETY: the error is ours, and its text is copied before it is destroyed.
        let (code, reason) = unsafe {
            let reason = CStr::from_ptr(sys::rd_kafka_error_string(error)).to_string_lossy().into_owned();
            let code = Code::from(sys::rd_kafka_error_code(error));
            sys::rd_kafka_error_destroy(error);
            (code, reason)
        };
        if code == Code::QueueFull { Ok(false) } else { Err(Trouble::Kafka(code, reason)) }
    }

    /// Sends what is queued without lingering. True as soon as all of it has been acknowledged.
    pub fn flush(&self, at_most: Duration) -> bool {
        // SAFETY: the client is live.
        let outcome = unsafe { sys::rd_kafka_flush(self.native(), at_most.as_millis() as c_int) };
        outcome == RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR
    }

    fn native(&self) -> *mut sys::rd_kafka_t {
        self.client.client().native_ptr()
    }
}
