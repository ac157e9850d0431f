//! Moves a link's frames over one connection until that breaks or falls silent.

use std::convert::Infallible;
use std::io::{self, ErrorKind};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use tidemill_protocol::Heartbeats;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, BufWriter};
use tokio::time::{Interval, MissedTickBehavior};

use crate::link::Link;
use crate::wire::{Frame, Incoming};
use crate::{Batch, COLUMNS, Message};

/// Small frames share a system call, and larger columns go past the buffer.
const BUFFER_BYTES: usize = 128 << 10;

/// Returns why the connection is over.
pub(crate) async fn serve(link: &Link, stream: impl AsyncRead + AsyncWrite, heartbeats: Heartbeats) -> io::Error {
    let (from, to) = tokio::io::split(stream);
    let silence = Silence::new(heartbeats);
    link.connect();
    // All in one task, so that a frame and its answer need no second thread.
    tokio::select! {
        Err(error) = read(link, BufReader::with_capacity(BUFFER_BYTES, from), &silence) => error,
        Err(error) = write(link, BufWriter::with_capacity(BUFFER_BYTES, to), heartbeats) => error,
        error = silence.lasts() => error,
    }
}

/// Counts the intervals that this process was awake for, and in which it heard nothing.
pub(crate) struct Silence {
    heartbeats: Heartbeats,
    intervals: AtomicU32,
}

impl Silence {
    pub(crate) fn new(heartbeats: Heartbeats) -> Self {
        Self { heartbeats, intervals: 0.into() }
    }

    pub(crate) async fn lasts(&self) -> io::Error {
        let mut ticks = ticks(self.heartbeats);
        while !self.heartbeats.is_lost(self.intervals.fetch_add(1, Relaxed)) {
            ticks.tick().await;
        }
        let timeout = self.heartbeats.timeout;
        io::Error::new(ErrorKind::TimedOut, format!("it was silent for {timeout:?}, which is heartbeat.timeout"))
    }

    fn interrupt(&self) {
        self.intervals.store(0, Relaxed);
    }
}

fn ticks(Heartbeats { interval, .. }: Heartbeats) -> Interval {
    let mut ticks = tokio::time::interval(interval);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    ticks.reset();
    ticks
}

async fn write(link: &Link, mut to: impl AsyncWrite + Unpin, heartbeats: Heartbeats) -> io::Result<Infallible> {
    let mut ticks = ticks(heartbeats);
    loop {
        while let Some(frame) = link.next_frame() {
            frame.write(&mut to).await?;
        }
        to.flush().await?;
        tokio::select! {
            () = link.has_work.notified() => {}
            _ = ticks.tick() => Frame::Ping.write(&mut to).await?,
        }
    }
}

async fn read(link: &Link, mut from: BufReader<impl AsyncRead + Unpin>, silence: &Silence) -> io::Result<Infallible> {
    loop {
        let incoming = Incoming::read(&mut from).await?;
        silence.interrupt();
        match incoming {
            Incoming::Whole(frame) => link.take(frame),
            Incoming::Batch { id, watermark, idle, lengths } => {
                let bytes: usize = lengths.iter().map(|&length| length as usize).sum();
                let Some(memory) = link.admit(id, size_of::<Batch>() + bytes) else {
                    skip(&mut from, bytes, silence).await?;
                    continue;
                };
                let mut columns: [Vec<u8>; COLUMNS] = Default::default();
                for (column, length) in columns.iter_mut().zip(lengths) {
                    *column = read_column(&mut from, length as usize, silence).await?;
                }
                link.take(Frame::Message(id, Message::Batch(Box::new(Batch { columns, watermark, idle, memory }))));
            }
        }
    }
}

/// A large batch on a slow network is no silence, for as long as its bytes keep coming.
async fn read_column(from: impl AsyncRead + Unpin, length: usize, silence: &Silence) -> io::Result<Vec<u8>> {
    let (mut column, mut from) = (Vec::with_capacity(length), from.take(length as u64));
    while column.len() < length {
        if from.read_buf(&mut column).await? == 0 {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        silence.interrupt();
    }
    Ok(column)
}

async fn skip(from: &mut BufReader<impl AsyncRead + Unpin>, mut bytes: usize, silence: &Silence) -> io::Result<()> {
    while bytes > 0 {
        let skipped = from.fill_buf().await?.len().min(bytes);
        if skipped == 0 {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        from.consume(skipped);
        bytes -= skipped;
        silence.interrupt();
    }
    Ok(())
}
