//! Sending and flushing, without an allocation for each message or a sleep.

use std::ffi::{CStr, CString, c_int, c_void};
use std::ptr;
use std::time::Duration;

use rdkafka::bindings::{self as sys, rd_kafka_vtype_t as Tag, rd_kafka_vu_s__bindgen_ty_1 as Argument};
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::producer::{BaseProducer, Producer as _};
use rdkafka::types::RDKafkaRespErr;

use super::{Topic, partitioner};
use crate::kafka::client::{Listener, Trouble};
use crate::kafka::message::Outgoing;

const ANY_PARTITION: i32 = -1;

#[inline]
fn pointer(bytes: Option<&[u8]>) -> *mut c_void {
    bytes.map_or(ptr::null_mut(), |it| it.as_ptr().cast_mut().cast())
}

/// A producer for one topic.
pub struct Sender {
    topic: Topic,
    client: BaseProducer<Listener>,
}

impl Sender {
    pub fn new(client: BaseProducer<Listener>, topic: &str) -> Result<Self, Trouble> {
        let native = client.client().native_ptr();
        // SAFETY: the client is the later field, so it is dropped later. The configuration is a copy.
        let topic = unsafe {
            Topic::new(native, topic, || {
                let config = sys::rd_kafka_default_topic_conf_dup(native);
                sys::rd_kafka_topic_conf_set_partitioner_cb(config, Some(partitioner::choose));
                config
            })?
        };
        Ok(Self { topic, client })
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
        if messages.len() < 2 || messages.iter().any(|message| message.key.is_some()) {
            return self.produce_batch(ANY_PARTITION, messages);
        }
        // The others follow the first. A named partition spares each of them two locks and a look at the clock.
        self.move_on();
        match self.produce_batch(ANY_PARTITION, &messages[..1])? {
            0 => Ok(0),
            _ => Ok(1 + self.produce_batch(partitioner::current().unwrap_or(ANY_PARTITION), &messages[1..])?),
        }
    }

    /// Has a partition chosen anew for the messages without keys.
    pub fn move_on(&self) {
        partitioner::forget();
    }

    fn produce_batch(&self, partition: i32, messages: &[Outgoing<'_>]) -> Result<usize, Trouble> {
        let message = |&Outgoing { key, value, .. }: &Outgoing<'_>| sys::rd_kafka_message_t {
            err: RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR,
            rkt: ptr::null_mut(),
            partition,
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
        unsafe { sys::rd_kafka_produce_batch(self.topic.0.as_ptr(), partition, copy, messages.as_mut_ptr(), count) };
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
