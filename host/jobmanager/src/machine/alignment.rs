//! Tracks the slowest watermark in each group of sources that keep pace with each other.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tidemill_graph::Subtask;

#[derive(Default)]
pub struct Alignment {
    groups: Vec<Group>,
}

struct Group {
    vertices: Arc<[usize]>,
    /// Of the subtasks that others wait for.
    watermarks: BTreeMap<Subtask, i64>,
    slowest_first: BTreeSet<(i64, Subtask)>,
}

impl Alignment {
    /// Until a subtask reports, nothing is known of how early its records are.
    pub fn new(groups: &[Vec<usize>], region: &[Subtask]) -> Self {
        let groups = groups.iter().map(|vertices| {
            let subtasks = region.iter().filter(|subtask| vertices.contains(&subtask.vertex));
            let watermarks: BTreeMap<_, _> = subtasks.map(|&subtask| (subtask, i64::MIN)).collect();
            let slowest_first = watermarks.keys().map(|&subtask| (i64::MIN, subtask)).collect();
            Group { vertices: vertices[..].into(), watermarks, slowest_first }
        });
        Self { groups: groups.collect() }
    }

    /// Returns the vertices of the subtask's group and their slowest watermark, if that has changed.
    pub fn update(&mut self, subtask: Subtask, watermark: Option<i64>) -> Option<(Arc<[usize]>, i64)> {
        let group = self.groups.iter_mut().find(|group| group.vertices.contains(&subtask.vertex))?;
        let before = group.slowest();
        if let Some(previous) = group.watermarks.remove(&subtask) {
            group.slowest_first.remove(&(previous, subtask));
        }
        if let Some(watermark) = watermark {
            group.watermarks.insert(subtask, watermark);
            group.slowest_first.insert((watermark, subtask));
        }
        (group.slowest() != before).then(|| (group.vertices.clone(), group.slowest()))
    }
}

impl Group {
    fn slowest(&self) -> i64 {
        self.slowest_first.first().map_or(i64::MAX, |&(watermark, _)| watermark)
    }
}
