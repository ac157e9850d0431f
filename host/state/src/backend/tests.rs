//! Every backend against a plain ordered map.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use super::buffered::Buffered;
use super::{Backend, Memory};
use crate::Space;
use crate::layout::{self, split_prefix};

fn behaves_as_an_ordered_map(backend: &mut dyn Backend, seed: u64) {
    let (mut random, mut model) = (fastrand::Rng::with_seed(seed), BTreeMap::<Vec<u8>, Vec<u8>>::new());
    for round in 0..20_000_u16 {
        let mut prefix = Vec::new();
        layout::start(&mut prefix, Space::Element, &vec![u8::MAX; random.usize(..4) * 15]);
        prefix.push(random.u8(..2) * u8::MAX);
        let mut any_key = || match random.u8(..10) {
            0 => prefix.clone(),
            1..4 => [&prefix[..], &round.to_be_bytes()].concat(),
            _ => [&prefix[..], &[random.u8(..80), random.u8(..4)], &vec![0; random.usize(..2) * 70]].concat(),
        };
        let (key, other) = (any_key(), any_key());
        let (from, to) = if key < other { (key.clone(), other) } else { (key.clone(), layout::after(&prefix)) };
        match random.u8(..100) {
            0..70 => {
                let length = if random.u8(..50) == 0 { random.usize(3_000..70_000) } else { random.usize(..3) };
                let value = vec![random.u8(..); length];
                backend.put(&key, &value).unwrap();
                model.insert(key, value);
            }
            70..80 => {
                backend.delete(&key).unwrap();
                model.remove(&key);
            }
            80..90 => assert_eq!(backend.get(&key).unwrap().as_ref(), model.get(&key)),
            90..99 => {
                let (reverse, limit, mut found) = (random.bool(), random.usize(1..100), Vec::new());
                let stopped = backend.scan(&from, &to, reverse, &mut |rest, value| {
                    found.push((rest.to_vec(), value.to_vec()));
                    if found.len() == limit { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
                });
                let mut wanted: Vec<_> = model.range(from..to).collect();
                if reverse {
                    wanted.reverse();
                }
                assert_eq!(stopped.unwrap(), wanted.len() >= limit);
                let wanted = wanted.into_iter().take(limit).map(|(key, it)| (split_prefix(key).1.to_vec(), it.clone()));
                assert!(wanted.eq(found), "seed {seed}, round {round}");
            }
            _ => {
                let (doomed, mut deleted) = (|value: &[u8]| value.first().is_none_or(|it| it % 4 != 0), Vec::new());
                let mut note = |key: &[u8], value: &[u8]| {
                    deleted.extend(doomed(value).then(|| key.to_vec()));
                    Ok(doomed(value))
                };
                backend.delete_where(&from, &to, &mut note).unwrap();
                deleted.sort();
                assert!(model.extract_if(from..to, |_, value| doomed(value)).map(|(key, _)| key).eq(deleted));
            }
        }
    }
    let mut all = Vec::new();
    let mut visit = |key: &[u8], value: &[u8]| (all.push((key.to_vec(), value.to_vec())), ControlFlow::Continue(())).1;
    backend.visit_all(&mut visit).unwrap();
    all.sort();
    assert!(all.len() > 100 && model.clone().into_iter().eq(all));
    model.keys().for_each(|key| backend.delete(key).unwrap());
}

#[test]
fn memory_does_and_gives_all_its_memory_back() {
    for seed in 0..3 {
        let mut memory = Memory::default();
        behaves_as_an_ordered_map(&mut memory, seed);
        assert_eq!((memory.footprint(), memory.is_known_to_be_empty()), (0, true));
    }
}

#[test]
fn a_buffer_changes_nothing_however_small() {
    for (seed, memory) in [(1, 0), (2, 100_000), (3, 3_000_000)] {
        let mut buffered = Buffered::new(Memory::default(), memory);
        behaves_as_an_ordered_map(&mut buffered, seed);
        assert!(buffered.is_known_to_be_empty());
    }
}

#[cfg(feature = "rocksdb")]
#[test]
fn rocksdb_does() {
    let scratch = tempfile::tempdir().unwrap();
    let (kind, memory) = (crate::BackendKind::RocksDb, 2 << 20);
    let options = crate::BackendOptions { kind, scratch: scratch.path().into(), memory };
    behaves_as_an_ordered_map(&mut *super::open(&options).unwrap(), 4);
}
