//! The bytes on a connection. Numbers are big-endian.
//!
//! Each side begins with a [`Hello`]. Then come frames: a kind, for all but a ping the channel's id, and then:
//!
//! | Kind | |
//! |---|---|
//! | ping, ask, end, close | Nothing |
//! | credit | `u64` batches in all, `u32` records, `u32` bytes |
//! | batch | `i64` watermark, `u8` idle, six `u32` lengths, the columns |
//! | barrier | `u16` length, the bytes |

use std::io::{self, ErrorKind};

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use crate::{COLUMNS, ChannelId, MAX_BARRIER_BYTES, Message, Wanted};

/// It and the version that follows it must stay as they are in every version.
const MAGIC: [u8; 8] = *b"tidemill";

const PING: u8 = 0;
const ASK: u8 = 1;
const CREDIT: u8 = 2;
const BATCH: u8 = 3;
const BARRIER: u8 = 4;
const END: u8 = 5;
const CLOSE: u8 = 6;

pub(crate) struct Hello {
    pub(crate) version: u32,
    pub(crate) from: String,
    /// Empty from the side that was called.
    pub(crate) to: String,
}

#[derive(Debug)]
pub(crate) enum Frame {
    Ping,
    /// The outlet is open, and would like to hear its credit.
    Ask(ChannelId),
    Credit(ChannelId, Credit),
    Message(ChannelId, Message),
    /// The sender of this frame has no more use for the channel.
    Close(ChannelId),
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Credit {
    /// Since the channel was opened, so that saying it twice does no harm.
    pub(crate) batches: u64,
    pub(crate) wanted: Wanted,
}

pub(crate) enum Incoming {
    Whole(Frame),
    /// Its columns are still to be read, if there is room for them.
    Batch {
        id: ChannelId,
        watermark: i64,
        idle: bool,
        lengths: [u32; COLUMNS],
    },
}

pub(crate) fn invalid(problem: impl Into<String>) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, problem.into())
}

impl Hello {
    pub(crate) async fn write(&self, to: &mut (impl AsyncWrite + Unpin)) -> io::Result<()> {
        let mut bytes = [&MAGIC[..], &self.version.to_be_bytes()].concat();
        write_short(&mut bytes, self.from.as_bytes()).await?;
        write_short(&mut bytes, self.to.as_bytes()).await?;
        to.write_all(&bytes).await?;
        to.flush().await
    }

    /// Refuses any version but `ours`.
    pub(crate) async fn read(from: &mut (impl AsyncRead + Unpin), ours: u32) -> io::Result<Self> {
        if read_array(from).await? != MAGIC {
            return Err(invalid("it does not speak as a TaskManager's data port does"));
        }
        let version = from.read_u32().await?;
        if version != ours {
            return Err(invalid(format!(
                "it speaks version {version} of the protocol, and this TaskManager version {ours}. \
                 Run the same release of Tidemill on both"
            )));
        }
        let text = |bytes| String::from_utf8(bytes).map_err(|_| invalid("its greeting is not text"));
        Ok(Self { version, from: text(read_short(from).await?)?, to: text(read_short(from).await?)? })
    }
}

impl Frame {
    pub(crate) async fn write(&self, to: &mut (impl AsyncWrite + Unpin)) -> io::Result<()> {
        let (kind, id) = match self {
            Self::Ping => return to.write_u8(PING).await,
            Self::Ask(id) => (ASK, id),
            Self::Credit(id, _) => (CREDIT, id),
            Self::Message(id, Message::Batch(_)) => (BATCH, id),
            Self::Message(id, Message::Barrier(_)) => (BARRIER, id),
            Self::Message(id, Message::End) => (END, id),
            Self::Close(id) => (CLOSE, id),
        };
        to.write_u8(kind).await?;
        to.write_all(&id.0).await?;
        match self {
            Self::Credit(_, Credit { batches, wanted }) => {
                to.write_u64(*batches).await?;
                to.write_u32(wanted.records as u32).await?;
                to.write_u32(wanted.bytes as u32).await
            }
            Self::Message(_, Message::Batch(batch)) => {
                to.write_i64(batch.watermark).await?;
                to.write_u8(batch.idle.into()).await?;
                let lengths = batch.columns.each_ref().map(|column| (column.len() as u32).to_be_bytes());
                to.write_all(lengths.as_flattened()).await?;
                for column in &batch.columns {
                    to.write_all(column).await?;
                }
                Ok(())
            }
            Self::Message(_, Message::Barrier(bytes)) => write_short(to, bytes).await,
            _ => Ok(()),
        }
    }
}

impl Incoming {
    pub(crate) async fn read(from: &mut (impl AsyncRead + Unpin)) -> io::Result<Self> {
        let kind = from.read_u8().await?;
        let id = match kind {
            PING => return Ok(Self::Whole(Frame::Ping)),
            ASK..=CLOSE => ChannelId(read_array(from).await?),
            _ => return Err(invalid(format!("it sent a frame of the unknown kind {kind}"))),
        };
        Ok(Self::Whole(match kind {
            ASK => Frame::Ask(id),
            CREDIT => {
                let batches = from.read_u64().await?;
                let (records, bytes) = (from.read_u32().await? as usize, from.read_u32().await? as usize);
                Frame::Credit(id, Credit { batches, wanted: Wanted { records, bytes } })
            }
            BATCH => {
                let (watermark, idle, mut lengths) = (from.read_i64().await?, from.read_u8().await? != 0, [0; COLUMNS]);
                for length in &mut lengths {
                    *length = from.read_u32().await?;
                }
                return Ok(Self::Batch { id, watermark, idle, lengths });
            }
            BARRIER => Frame::Message(id, Message::Barrier(read_short(from).await?)),
            END => Frame::Message(id, Message::End),
            _ => Frame::Close(id),
        }))
    }
}

fn checked_short(length: usize) -> io::Result<usize> {
    let too_long =
        || invalid(format!("a name or a barrier takes {length} bytes, and the limit is {MAX_BARRIER_BYTES}"));
    (length <= MAX_BARRIER_BYTES).then_some(length).ok_or_else(too_long)
}

async fn write_short(to: &mut (impl AsyncWrite + Unpin), bytes: &[u8]) -> io::Result<()> {
    to.write_u16(checked_short(bytes.len())? as u16).await?;
    to.write_all(bytes).await
}

async fn read_short(from: &mut (impl AsyncRead + Unpin)) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; checked_short(from.read_u16().await?.into())?];
    from.read_exact(&mut bytes).await?;
    Ok(bytes)
}

async fn read_array<const N: usize>(from: &mut (impl AsyncRead + Unpin)) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    from.read_exact(&mut bytes).await?;
    Ok(bytes)
}
