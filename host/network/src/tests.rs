//! Real sockets, between two networks or between one and a peer that the test plays.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::Duration;

use tidemill_budget::{Account, Budget};
use tidemill_graph::Subtask;
use tidemill_protocol::security::Security;
use tidemill_protocol::{Attempt, Heartbeats, JobId, Peer, VERSION};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use crate::wire::{Credit, Frame, Hello, Incoming};
use crate::{Batch, ChannelId, Inlet, Message, Network, Outlet, Owner, Receiver, Wanted};

const WANTED: Wanted = Wanted { records: 8, bytes: 512 };
const PATIENT: Duration = Duration::from_secs(60);

async fn listen(id: &str) -> (TcpListener, Peer) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let peer = Peer { id: id.into(), address: listener.local_addr().unwrap().to_string() };
    (listener, peer)
}

async fn network(id: &str, timeout: Duration) -> (Network, Peer) {
    let ((listener, peer), heartbeats) =
        (listen(id).await, Heartbeats { interval: Duration::from_millis(20), timeout });
    (Network::start(id.into(), listener, Security::default(), heartbeats), peer)
}

fn id(attempt: u64) -> ChannelId {
    ChannelId::new(Attempt { job: JobId([7; 16]), number: attempt }, Subtask { vertex: 1, index: 0 }, 0)
}

struct Listener(Account, UnboundedSender<Result<Message, String>>);

impl Owner for Listener {
    fn fail(&self, cause: String) {
        _ = self.1.send(Err(cause));
    }
}

impl Receiver for Listener {
    fn account(&self) -> &Account {
        &self.0
    }

    fn receive(&self, message: Message) -> Result<(), String> {
        _ = self.1.send(Ok(message));
        Ok(())
    }
}

/// Holds one end of a channel.
struct Task<E> {
    end: E,
    budget: Budget,
    heard: UnboundedReceiver<Result<Message, String>>,
}

impl<E> Task<E> {
    fn new(open: impl FnOnce(Arc<Listener>) -> E) -> Self {
        let (budget, (tell, heard)) = (Budget::new(1 << 20), unbounded_channel());
        Self { end: open(Arc::new(Listener(budget.account("a task"), tell))), budget, heard }
    }

    async fn next(&mut self) -> Message {
        self.heard.recv().await.unwrap().unwrap()
    }

    async fn fails_with(&mut self, phrases: &[&str]) {
        let cause = self.heard.recv().await.unwrap().unwrap_err();
        assert!(phrases.iter().all(|phrase| cause.contains(phrase)), "{cause}");
    }
}

fn sender(network: &Network, to: &Peer, attempt: u64) -> Task<Outlet> {
    Task::new(|owner| network.outlet(to, id(attempt), owner))
}

/// With credit for two batches.
fn receiver(network: &Network, from: &Peer, attempt: u64) -> Task<Inlet> {
    Task::new(|owner| network.inlet(from, id(attempt), owner, 2, WANTED))
}

fn batch(budget: &Budget, watermark: i64, bytes: usize) -> Message {
    let columns = [1, bytes, 0, 3, 4, 5].map(|length| (0..length).map(|it| (it % 251) as u8).collect());
    let memory = budget.account("a router").reserve(bytes).unwrap();
    Message::Batch(Box::new(Batch { columns, watermark, idle: false, memory }))
}

impl Task<Outlet> {
    async fn send(&self, message: Message) -> Wanted {
        let for_batch = matches!(message, Message::Batch(_));
        let wanted = poll_fn(|it| self.end.ready(for_batch, it.waker()).map_or(Poll::Pending, Poll::Ready)).await;
        self.end.send(message);
        wanted
    }
}

/// Calls as the TaskManager "a".
async fn call(peer: &Peer) -> TcpStream {
    let mut stream = TcpStream::connect(&peer.address).await.unwrap();
    Hello { version: VERSION, from: "a".into(), to: peer.id.clone() }.write(&mut stream).await.unwrap();
    Hello::read(&mut stream, VERSION).await.unwrap();
    stream
}

async fn answer(listener: &TcpListener, id: &str, version: u32) -> TcpStream {
    let (mut stream, _) = listener.accept().await.unwrap();
    Hello::read(&mut stream, VERSION).await.unwrap();
    Hello { version, from: id.into(), to: String::new() }.write(&mut stream).await.unwrap();
    stream
}

async fn say(stream: &mut TcpStream, attempt: u64, message: Message) {
    Frame::Message(id(attempt), message).write(stream).await.unwrap();
}

#[tokio::test]
async fn a_channel_without_credit_passes_barriers_and_holds_up_no_other() {
    let ((a, peer_a), (b, peer_b)) = (network("a", PATIENT).await, network("b", PATIENT).await);
    let (slow_out, mut slow_in) = (sender(&a, &peer_b, 1), receiver(&b, &peer_a, 1));
    for watermark in 0..2 {
        assert_eq!(slow_out.send(batch(&slow_out.budget, watermark, 200_000)).await, WANTED);
    }
    slow_out.send(Message::Barrier(b"1".into())).await;
    let unprocessed = [slow_in.next().await, slow_in.next().await, slow_in.next().await];
    assert!(matches!(&unprocessed[2], Message::Barrier(bytes) if bytes == b"1"));
    assert!(slow_out.budget.used() == 0 && slow_in.budget.used() > 400_000);

    for (from, to, attempt) in [((&a, &peer_a), (&b, &peer_b), 2), ((&b, &peer_b), (&a, &peer_a), 3)] {
        let (fast_out, mut fast_in) = (sender(from.0, to.1, attempt), receiver(to.0, from.1, attempt));
        for number in 0..100 {
            let sent = || batch(&fast_out.budget, number, number as usize * 1500);
            fast_out.send(sent()).await;
            let (Message::Batch(got), Message::Batch(expected)) = (fast_in.next().await, sent()) else { panic!() };
            assert!(got.watermark == number && got.columns == expected.columns);
            fast_in.end.grant(1, 8);
        }
    }

    assert_eq!(slow_out.end.ready(true, Waker::noop()), None);
    drop(unprocessed);
    assert_eq!(slow_in.budget.used(), 0);
    slow_in.end.grant(1, 3);
    assert_eq!(slow_out.send(batch(&slow_out.budget, 2, 0)).await.records, 3);
    slow_out.send(Message::End).await;
    assert!(matches!((slow_in.next().await, slow_in.next().await), (Message::Batch(_), Message::End)));
}

#[tokio::test]
async fn either_end_may_open_first_and_another_attempt_reaches_neither() {
    let ((a, peer_a), (b, peer_b)) = (network("a", PATIENT).await, network("b", PATIENT).await);
    let (early_out, mut early_in, stale) = (sender(&a, &peer_b, 1), receiver(&b, &peer_a, 2), sender(&a, &peer_b, 0));
    // By the time that this has crossed, so has the first word of the early ends, and it has found nobody.
    let (out, mut into) = (sender(&a, &peer_b, 3), receiver(&b, &peer_a, 3));
    out.send(Message::End).await;
    into.next().await;

    let (mut late_in, late_out) = (receiver(&b, &peer_a, 1), sender(&a, &peer_b, 2));
    early_out.send(Message::End).await;
    late_out.send(Message::End).await;
    assert!(matches!((late_in.next().await, early_in.next().await), (Message::End, Message::End)));
    assert_eq!(stale.end.ready(false, Waker::noop()), None);
}

#[tokio::test]
async fn a_batch_without_credit_or_room_fails_only_its_own_channel() {
    let ((b, peer_b), (_unused, peer_a)) = (network("b", PATIENT).await, listen("a").await);
    let [mut flooded, mut small, mut other] = [1, 2, 3].map(|attempt| receiver(&b, &peer_a, attempt));
    let (mut stream, plenty) = (call(&peer_b).await, Budget::new(usize::MAX));
    for (attempt, bytes) in [(1, 1), (1, 1), (1, 1), (2, 2 << 20), (99, 2 << 20), (3, 1)] {
        say(&mut stream, attempt, batch(&plenty, 0, bytes)).await;
    }
    drop((flooded.next().await, flooded.next().await));
    flooded.fails_with(&[&peer_a.address, "without credit"]).await;
    small.fails_with(&["memory budget of 1 MiB"]).await;
    assert!(matches!(other.next().await, Message::Batch(_)));
}

#[tokio::test]
async fn a_broken_connection_fails_only_the_channels_that_still_needed_it() {
    let ((a, _), (listener, peer_b)) = (network("a", PATIENT).await, listen("b").await);
    let [mut in_use, mut ended, mut closed, mut unmet] = [1, 2, 3, 4].map(|attempt| receiver(&a, &peer_b, attempt));
    let mut unconfirmed = sender(&a, &peer_b, 5);
    let mut stream = answer(&listener, "b", VERSION).await;
    let credit = Frame::Credit(id(5), Credit { batches: 0, wanted: WANTED });
    for frame in
        [Frame::Ask(id(1)), Frame::Message(id(2), Message::End), Frame::Ask(id(3)), Frame::Close(id(3)), credit]
    {
        frame.write(&mut stream).await.unwrap();
    }
    unconfirmed.send(Message::End).await;
    drop(stream);

    in_use.fails_with(&["lost the connection to the TaskManager at", &peer_b.address]).await;
    unconfirmed.fails_with(&["lost the connection"]).await;
    assert!(matches!(ended.next().await, Message::End));
    assert!(ended.heard.recv().await.is_none() && closed.heard.recv().await.is_none());

    let mut stream = answer(&listener, "b", VERSION).await;
    while !matches!(Incoming::read(&mut stream).await.unwrap(), Incoming::Whole(Frame::Credit(it, _)) if it == id(4)) {}
    say(&mut stream, 4, Message::End).await;
    assert!(matches!(unmet.next().await, Message::End));
}

#[tokio::test]
async fn a_new_call_replaces_the_old_connection() {
    let ((b, peer_b), (_unused, peer_a)) = (network("b", PATIENT).await, listen("a").await);
    let (mut old, mut new, mut first) = (receiver(&b, &peer_a, 1), receiver(&b, &peer_a, 2), call(&peer_b).await);
    say(&mut first, 1, Message::Barrier(vec![])).await;
    old.next().await;

    let mut second = call(&peer_b).await;
    old.fails_with(&["given the connection up"]).await;
    say(&mut second, 2, Message::End).await;
    assert!(matches!(new.next().await, Message::End));
    _ = first.read_to_end(&mut Vec::new()).await;
}

#[tokio::test]
async fn silence_fails_a_channel_and_idleness_does_not() {
    let timeout = Duration::from_millis(200);
    let ((a, peer_a), (b, peer_b)) = (network("a", timeout).await, network("b", timeout).await);
    let (idle_out, mut idle_in) = (sender(&a, &peer_b, 1), receiver(&b, &peer_a, 1));
    idle_out.send(Message::Barrier(vec![])).await;
    idle_in.next().await;

    let (listener, peer_c) = listen("c").await;
    let mut waiting = receiver(&a, &peer_c, 2);
    let mut stream = answer(&listener, "c", VERSION).await;
    Frame::Ask(id(2)).write(&mut stream).await.unwrap();
    waiting.fails_with(&["lost the connection", &peer_c.address, "silent for 200ms"]).await;
    // The port still takes connections, as that of a frozen process does.
    receiver(&a, &peer_c, 3).fails_with(&["cannot connect", "silent for 200ms"]).await;

    // Both sides are suspended for longer than the timeout.
    std::thread::sleep(timeout * 2);
    idle_out.send(Message::End).await;
    assert!(matches!(idle_in.next().await, Message::End));
}

#[tokio::test]
async fn the_wrong_peer_is_named() {
    let ((a, _), (listener, peer_b)) = (network("a", PATIENT).await, listen("b").await);
    let mut task = sender(&a, &peer_b, 1);
    let _stream = answer(&listener, "b", VERSION + 1).await;
    task.fails_with(&[&peer_b.address, &format!("version {}", VERSION + 1), &format!("version {VERSION}.")]).await;

    let (_c, peer_c) = network("c", PATIENT).await;
    let moved = Peer { id: "d".into(), address: peer_c.address };
    sender(&a, &moved, 2).fails_with(&["now belongs to another"]).await;

    drop(listener);
    sender(&a, &peer_b, 3).fails_with(&["cannot connect", &peer_b.address, "refused"]).await;
}

#[tokio::test]
async fn damaged_frames_leave_nothing_behind() {
    let ((b, peer_b), (_unused, peer_a)) = (network("b", PATIENT).await, listen("a").await);
    let (mut rng, plenty, mut delivered) = (fastrand::Rng::with_seed(5), Budget::new(usize::MAX), 0);
    for attempt in 0..300 {
        let (mut task, mut bytes) = (receiver(&b, &peer_a, attempt), Vec::new());
        Frame::Ask(id(attempt)).write(&mut bytes).await.unwrap();
        let intact = bytes.len();
        for message in [batch(&plenty, 0, 9), Message::Barrier(vec![1]), batch(&plenty, 1, 0), Message::End] {
            Frame::Message(id(attempt), message).write(&mut bytes).await.unwrap();
        }
        for _ in 0..3 {
            let place = rng.usize(intact..bytes.len());
            bytes[place] = if rng.bool() { rng.u8(..) } else { rng.u8(..8) };
        }
        let mut stream = call(&peer_b).await;
        stream.write_all(&bytes).await.unwrap();
        _ = stream.shutdown().await;
        _ = stream.read_to_end(&mut Vec::new()).await;
        // A panic would leave the channel open for ever.
        while let Some(heard) = task.heard.recv().await {
            delivered += usize::from(heard.is_ok());
        }
        assert_eq!(task.budget.used(), 0);
    }
    assert!((100..1000).contains(&delivered), "{delivered}");
}
