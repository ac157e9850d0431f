//! Messages travel as JSON, which the plans inside them are anyway, and packages as they are.

use std::marker::PhantomData;

use bytes::{Buf, BufMut, Bytes};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tonic::Status;
use tonic::codec::{DecodeBuf, Decoder, EncodeBuf, Encoder};

use crate::{ToJobManager, ToTaskManager};

pub trait Body: Sized + Send + 'static {
    fn write(self, to: &mut EncodeBuf<'_>) -> serde_json::Result<()>;
    fn read(bytes: Bytes) -> serde_json::Result<Self>;
}

trait Message: Serialize + DeserializeOwned + Send + 'static {}

impl Message for ToJobManager {}
impl Message for ToTaskManager {}

impl<T: Message> Body for T {
    fn write(self, to: &mut EncodeBuf<'_>) -> serde_json::Result<()> {
        serde_json::to_writer(to.writer(), &self)
    }

    fn read(bytes: Bytes) -> serde_json::Result<Self> {
        serde_json::from_slice(&bytes)
    }
}

impl Body for Bytes {
    fn write(self, to: &mut EncodeBuf<'_>) -> serde_json::Result<()> {
        to.put(self);
        Ok(())
    }

    fn read(bytes: Bytes) -> serde_json::Result<Self> {
        Ok(bytes)
    }
}

pub struct Codec<Out, In>(PhantomData<fn(Out) -> In>);

impl<Out, In> Default for Codec<Out, In> {
    fn default() -> Self {
        Self(PhantomData)
    }
}

impl<Out: Body, In: Body> tonic::codec::Codec for Codec<Out, In> {
    type Encode = Out;
    type Decode = In;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self::default()
    }

    fn decoder(&mut self) -> Self {
        Self::default()
    }
}

impl<Out: Body, In> Encoder for Codec<Out, In> {
    type Item = Out;
    type Error = Status;

    fn encode(&mut self, item: Out, to: &mut EncodeBuf<'_>) -> Result<(), Status> {
        item.write(to).map_err(|error| Status::internal(error.to_string()))
    }
}

impl<Out, In: Body> Decoder for Codec<Out, In> {
    type Item = In;
    type Error = Status;

    fn decode(&mut self, from: &mut DecodeBuf<'_>) -> Result<Option<In>, Status> {
        let read = In::read(from.copy_to_bytes(from.remaining()));
        read.map(Some).map_err(|error| Status::invalid_argument(error.to_string()))
    }
}
