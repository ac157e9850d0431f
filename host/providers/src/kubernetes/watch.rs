//! Follows a set of pods with one listing and a watch, so that looking at them often costs the API server nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use anyhow::Result;
use futures::StreamExt;
use futures::stream::BoxStream;
use kube::api::{DynamicObject, ListParams, WatchEvent, WatchParams};
use kube::{Api, ResourceExt};

use super::objects::plain;

/// A watch whose connection has died says nothing, so none is trusted for longer.
const LIFETIME: Duration = Duration::from_secs(60);
/// When it has been silent for this long, what had arrived has been read.
const SILENCE: Duration = Duration::from_millis(20);
const READING_TIME: Duration = Duration::from_secs(1);

pub struct Watch {
    events: BoxStream<'static, kube::Result<WatchEvent<DynamicObject>>>,
    began: Instant,
    pods: BTreeMap<String, DynamicObject>,
    /// Events from before their deletion may still come.
    deleted: BTreeSet<String>,
}

impl Watch {
    pub async fn begin(api: &Api<DynamicObject>, selector: &str) -> Result<Self> {
        let listed = api.list(&ListParams::default().labels(selector)).await.map_err(plain)?;
        let version = listed.metadata.resource_version.unwrap_or_default();
        let events = api.watch(&WatchParams::default().labels(selector), &version).await.map_err(plain)?.boxed();
        let pods = listed.items.into_iter().map(|pod| (pod.name_any(), pod)).collect();
        Ok(Self { events, began: Instant::now(), pods, deleted: BTreeSet::new() })
    }

    /// Takes in the events that have come. `None` if another watch must take over.
    pub async fn catch_up(mut self) -> Option<Self> {
        let until = Instant::now() + READING_TIME;
        while Instant::now() < until {
            let Ok(event) = tokio::time::timeout(SILENCE, self.events.next()).await else { break };
            match event?.ok()? {
                WatchEvent::Added(pod) | WatchEvent::Modified(pod) => self.insert(pod),
                WatchEvent::Deleted(pod) => _ = self.pods.remove(&pod.name_any()),
                WatchEvent::Bookmark(_) => {}
                WatchEvent::Error(_) => return None,
            }
        }
        (self.began.elapsed() < LIFETIME).then_some(self)
    }

    /// Those that are not being deleted.
    pub fn pods(&self) -> impl Iterator<Item = &DynamicObject> {
        self.pods.values().filter(|pod| pod.metadata.deletion_timestamp.is_none())
    }

    /// For a pod that was just made, whose event may be late.
    pub fn insert(&mut self, pod: DynamicObject) {
        if !self.deleted.contains(&pod.name_any()) {
            self.pods.insert(pod.name_any(), pod);
        }
    }

    pub fn remove(&mut self, name: &str) {
        self.pods.remove(name);
        self.deleted.insert(name.into());
    }
}
