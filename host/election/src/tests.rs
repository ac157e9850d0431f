use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Instant;

use anyhow::{anyhow, ensure};
use futures::FutureExt;
use parking_lot::Mutex;
use tokio::time::{sleep, timeout};

use super::*;

/// Longer than any test, so that whoever leads did not wait for it.
const LONG: Duration = Duration::from_secs(3600);
const SHORT: Duration = Duration::from_millis(600);

/// One candidate's way to a register in memory.
#[derive(Default)]
struct Way {
    entry: Arc<Mutex<Option<Entry>>>,
    replies_to_lose: AtomicU32,
    is_cut: Mutex<bool>,
    writes: AtomicU32,
}

impl Register for Way {
    fn name(&self) -> String {
        "the register".into()
    }

    fn read(&self) -> BoxFuture<'_, Result<Option<Entry>>> {
        async { if *self.is_cut.lock() { Err(anyhow!("cut off")) } else { Ok(self.entry.lock().clone()) } }.boxed()
    }

    fn swap<'a>(&'a self, expected: Option<&'a str>, claim: &'a Claim) -> BoxFuture<'a, Result<Option<String>>> {
        let swap = async move {
            ensure!(!*self.is_cut.lock(), "cut off");
            let mut entry = self.entry.lock();
            if entry.as_ref().map(|it| it.version.as_str()) != expected {
                return Ok(None);
            }
            let version = format!("{:?}-{}", claim.holder, self.writes.fetch_add(1, SeqCst));
            *entry = Some(Entry { version: version.clone(), claim: claim.clone() });
            ensure!(self.replies_to_lose.fetch_update(SeqCst, SeqCst, |it| it.checked_sub(1)).is_err(), "no reply");
            Ok(Some(version))
        };
        swap.boxed()
    }
}

fn ways() -> [Arc<Way>; 2] {
    let entry = Arc::<Mutex<Option<Entry>>>::default();
    [(); 2].map(|()| Arc::new(Way { entry: entry.clone(), ..Way::default() }))
}

async fn lead(way: &Arc<Way>, lease: Duration, last_epoch: u64) -> Term {
    let campaign = Candidate::new(way.clone(), "host:1".into(), lease).campaign(async || Ok(last_epoch));
    timeout(Duration::from_secs(60), campaign).await.unwrap()
}

#[tokio::test]
async fn a_write_whose_reply_was_lost_is_recognised() {
    let [way, _] = ways();
    way.replies_to_lose.store(1, SeqCst);
    let term = lead(&way, LONG, 0).await;
    assert_eq!((term.leadership.epoch(), way.writes.load(SeqCst)), (1, 2));

    way.replies_to_lose.store(1, SeqCst);
    while way.writes.load(SeqCst) < 4 {
        assert!(term.leadership.is_held());
        sleep(Duration::from_millis(10)).await;
    }
}

#[tokio::test]
async fn a_leader_that_is_cut_off_has_stopped_before_another_begins_and_never_goes_on() {
    let [first, second] = ways();
    let old = lead(&first, SHORT, 0).await.leadership;
    *first.is_cut.lock() = true;
    let new = lead(&second, LONG, 0).await.leadership;
    assert_eq!((old.is_held(), new.is_held(), new.epoch()), (false, true, 2));
    old.extend(Instant::now() + LONG);
    assert!(!old.is_held() && old.ended().now_or_never().is_some());
}

#[tokio::test]
async fn a_standby_waits_until_the_leader_resigns() {
    let [first, second] = ways();
    let old = lead(&first, LONG, 0).await;
    // It is the holder's lease that counts.
    let mut standby = std::pin::pin!(lead(&second, SHORT, 0));
    assert!(timeout(SHORT * 2, &mut standby).await.is_err());
    old.resign().await;
    assert_eq!(standby.await.leadership.epoch(), 2);
}

#[tokio::test]
async fn after_the_register_was_emptied_a_lease_passes_and_the_epoch_still_rises() {
    let ([way, _], began) = (ways(), Instant::now());
    assert_eq!(lead(&way, SHORT, 7).await.leadership.epoch(), 8);
    assert!(began.elapsed() >= SHORT);
}
