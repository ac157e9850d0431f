//! Hadoop's RPC, version 9: one call at a time, authenticated by a token.

use std::fmt;

use anyhow::{Context, Result, ensure};
use prost::Message;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::digest;
use super::messages::{ConnectionContext, MethodHeader, RequestHeader, ResponseHeader, Sasl, SaslOffer, Token};
use crate::random_secret;

const PROTOCOL: &str = "org.apache.hadoop.yarn.api.ApplicationMasterProtocolPB";
/// The version, the class of service, and -33 for SASL.
const GREETING: &[u8] = b"hrpc\x09\x00\xdf";
const SASL_CALL: i32 = -33;
const CONTEXT_CALL: i32 = -3;
const SASL_NEGOTIATE: i32 = 1;
const SASL_INITIATE: i32 = 2;
const PROTOBUF_KIND: i32 = 2;
const LARGEST_ANSWER: u32 = 64 << 20;

/// What the server threw.
#[derive(Debug)]
pub struct Exception {
    pub class: String,
    message: String,
}

impl fmt::Display for Exception {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        // A stack trace follows.
        write!(formatter, "{}: {}", self.class, self.message.lines().next().unwrap_or_default())
    }
}

impl std::error::Error for Exception {}

pub struct Connection {
    stream: TcpStream,
    client_id: Vec<u8>,
    next_call: i32,
}

impl Connection {
    pub async fn open(address: &str, token: &Token) -> Result<Self> {
        let mut stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        stream.write_all(GREETING).await?;
        let mut connection = Self { stream, client_id: random_secret()?.as_bytes()[..16].to_vec(), next_call: 0 };
        connection.authenticate(token).await?;
        connection.send(CONTEXT_CALL, &delimited(&ConnectionContext { protocol: PROTOCOL.into() })).await?;
        Ok(connection)
    }

    pub async fn call<A: Message + Default>(&mut self, method: &str, request: &impl Message) -> Result<A> {
        let header = MethodHeader { method: method.into(), protocol: PROTOCOL.into(), version: 1 };
        self.next_call = self.next_call.checked_add(1).unwrap_or(0);
        self.send(self.next_call, &[delimited(&header), delimited(request)].concat()).await?;
        self.receive().await
    }

    async fn authenticate(&mut self, token: &Token) -> Result<()> {
        self.send(SASL_CALL, &delimited(&Sasl { state: SASL_NEGOTIATE, ..Sasl::default() })).await?;
        let offers = self.receive::<Sasl>().await?.offers;
        let offer = offers.into_iter().find(|it| it.method == "TOKEN" && it.mechanism == "DIGEST-MD5");
        let offer = offer.context("it does not offer DIGEST-MD5, the only mechanism that Tidemill supports")?;
        let (challenge, uri) = (str::from_utf8(&offer.challenge)?, format!("{}/{}", offer.protocol, offer.server_id));
        let answer = digest::answer(challenge, &digest::Login::of(token), &uri, &random_secret()?)?;
        let offers = vec![SaslOffer { challenge: Vec::new(), ..offer }];
        self.send(SASL_CALL, &delimited(&Sasl { state: SASL_INITIATE, token: answer.text.into(), offers })).await?;
        ensure!(
            self.receive::<Sasl>().await?.token == answer.proof.as_bytes(),
            "it does not know this container's token"
        );
        Ok(())
    }

    async fn send(&mut self, call_id: i32, body: &[u8]) -> Result<()> {
        let header = RequestHeader { kind: PROTOBUF_KIND, operation: 0, call_id, client_id: self.client_id.clone() };
        let header = delimited(&header);
        let length = u32::try_from(header.len() + body.len())?.to_be_bytes();
        Ok(self.stream.write_all(&[&length[..], &header[..], body].concat()).await?)
    }

    async fn receive<A: Message + Default>(&mut self) -> Result<A> {
        let length = self.stream.read_u32().await?;
        ensure!(length <= LARGEST_ANSWER, "it does not answer as YARN's scheduler does");
        let mut frame = vec![0; length as usize];
        self.stream.read_exact(&mut frame).await?;
        let mut rest = &frame[..];
        let header = ResponseHeader::decode_length_delimited(&mut rest)?;
        if header.status != 0 {
            return Err(Exception { class: header.exception_class, message: header.error }.into());
        }
        Ok(A::decode_length_delimited(rest)?)
    }
}

fn delimited(message: &impl Message) -> Vec<u8> {
    message.encode_length_delimited_to_vec()
}
