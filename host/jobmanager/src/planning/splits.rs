//! Lists a source's input, and shares it among the source's subtasks.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use tidemill_graph::plan::Kind;
use tidemill_graph::{JobGraph, Subtask};
use tidemill_protocol::Split;
use tidemill_storage::Storage;

/// Empty unless the vertex is a source.
pub fn list(graph: &JobGraph, vertex: usize, storage: &Storage) -> tidemill_connectors::Result<Vec<Split>> {
    Ok(match &graph.head(vertex).kind {
        Kind::Source(source) => {
            let splits = tidemill_connectors::source(source, storage)?.splits(graph.readers(vertex))?;
            splits.into_iter().map(|split| Split { position: split.position, size: split.size }).collect()
        }
        Kind::JobSource(source) => source.splits.iter().map(|it| Split { position: it.clone(), size: None }).collect(),
        _ => Vec::new(),
    })
}

/// Gives each split, largest first, to the subtask that has least. A subtask's splits stay in their listed order.
pub fn deal(splits: Vec<Split>, vertex: usize, parallelism: u32) -> BTreeMap<Subtask, Vec<Split>> {
    let mut largest_first: Vec<usize> = (0..splits.len()).collect();
    largest_first.sort_by_key(|&split| Reverse(splits[split].size));
    let mut loads: BinaryHeap<_> = (0..parallelism).map(|index| Reverse((0_u64, 0_usize, index))).collect();
    let mut owners = vec![0; splits.len()];
    for split in largest_first {
        if let Some(mut least) = loads.peek_mut() {
            let Reverse((bytes, count, index)) = &mut *least;
            *bytes = bytes.saturating_add(splits[split].size.unwrap_or(0));
            *count += 1;
            owners[split] = *index;
        }
    }
    let mut shares: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (split, index) in splits.into_iter().zip(owners) {
        shares.entry(Subtask { vertex, index }).or_default().push(split);
    }
    shares
}

#[cfg(test)]
mod tests {
    use super::*;

    fn dealt(sizes: &[Option<u64>], parallelism: u32) -> Vec<String> {
        let splits = ('a'..).zip(sizes).map(|(name, &size)| Split { position: name.into(), size }).collect();
        deal(splits, 0, parallelism)
            .into_values()
            .map(|share| share.into_iter().map(|it| it.position).collect())
            .collect()
    }

    #[test]
    fn shares_are_balanced_by_size_or_else_by_count() {
        assert_eq!(dealt(&[10, 20, 100, 30, 40].map(Some), 2), ["c", "abde"]);
        assert_eq!(dealt(&[None; 5], 2), ["ace", "bd"]);
        assert_eq!(dealt(&[Some(5)], 3), ["a"]);
    }
}
