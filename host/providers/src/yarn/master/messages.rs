//! The members that are used of Hadoop's messages, from `RpcHeader.proto`, `Security.proto`,
//! `IpcConnectionContext.proto`, `ProtobufRpcEngine2.proto` and `yarn_service_protos.proto`.

use prost::Message;

#[derive(Message)]
pub struct RequestHeader {
    #[prost(int32, required, tag = "1")]
    pub kind: i32,
    #[prost(int32, required, tag = "2")]
    pub operation: i32,
    #[prost(sint32, required, tag = "3")]
    pub call_id: i32,
    #[prost(bytes = "vec", required, tag = "4")]
    pub client_id: Vec<u8>,
}

#[derive(Message)]
pub struct ResponseHeader {
    /// 0 is success.
    #[prost(int32, tag = "2")]
    pub status: i32,
    #[prost(string, tag = "4")]
    pub exception_class: String,
    #[prost(string, tag = "5")]
    pub error: String,
}

#[derive(Message)]
pub struct Sasl {
    #[prost(int32, required, tag = "2")]
    pub state: i32,
    #[prost(bytes = "vec", tag = "3")]
    pub token: Vec<u8>,
    #[prost(message, repeated, tag = "4")]
    pub offers: Vec<SaslOffer>,
}

#[derive(Message)]
pub struct SaslOffer {
    #[prost(string, required, tag = "1")]
    pub method: String,
    #[prost(string, required, tag = "2")]
    pub mechanism: String,
    #[prost(string, required, tag = "3")]
    pub protocol: String,
    #[prost(string, required, tag = "4")]
    pub server_id: String,
    #[prost(bytes = "vec", tag = "5")]
    pub challenge: Vec<u8>,
}

#[derive(Message)]
pub struct ConnectionContext {
    #[prost(string, tag = "3")]
    pub protocol: String,
}

#[derive(Message)]
pub struct MethodHeader {
    #[prost(string, required, tag = "1")]
    pub method: String,
    #[prost(string, required, tag = "2")]
    pub protocol: String,
    #[prost(uint64, required, tag = "3")]
    pub version: u64,
}

#[derive(Clone, Message)]
pub struct Token {
    #[prost(bytes = "vec", tag = "1")]
    pub identifier: Vec<u8>,
    #[prost(bytes = "vec", tag = "2")]
    pub password: Vec<u8>,
    #[prost(string, tag = "3")]
    pub kind: String,
}

#[derive(Clone, Message)]
pub struct Register {
    #[prost(string, tag = "1")]
    pub host: String,
    #[prost(int32, tag = "2")]
    pub port: i32,
    #[prost(string, tag = "3")]
    pub tracking_url: String,
}

#[derive(Message)]
pub struct Allocate {
    #[prost(int32, required, tag = "4")]
    pub response_id: i32,
}

#[derive(Message)]
pub struct Allocated {
    #[prost(int32, tag = "2")]
    pub response_id: i32,
    #[prost(message, optional, tag = "12")]
    pub token: Option<Token>,
}

#[derive(Message)]
pub struct Finish {
    #[prost(string, tag = "1")]
    pub diagnostics: String,
    /// 1 is success, and 2 failure.
    #[prost(int32, tag = "3")]
    pub status: i32,
}

#[derive(Message)]
pub struct Finished {
    #[prost(bool, tag = "1")]
    pub is_unregistered: bool,
}
