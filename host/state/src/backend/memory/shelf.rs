//! The entries whose keys start alike, in order and without that start.

use std::collections::BTreeMap;
use std::ops::Bound::{Included, Unbounded};

use super::leaf::Leaf;
use crate::Key;
use crate::small::{Small, allocation, compare};

/// Leaves mostly come in order, which leaves a B-tree's nodes about half full.
const BRANCH_BYTES: usize = size_of::<(Key, Leaf)>() * 2;

pub(super) struct Shelf {
    pub(super) prefix: Small<38>,
    /// Each under a key that is not less than any of its own, and less than all of the next. None is empty.
    earlier: BTreeMap<Key, Leaf>,
    last: Leaf,
    earlier_bytes: usize,
}

fn branch_bytes(bound: &Key) -> usize {
    BRANCH_BYTES + bound.heap_bytes()
}

impl Shelf {
    pub(super) fn new(prefix: &[u8]) -> Self {
        Self { prefix: Small::new(prefix), earlier: BTreeMap::new(), last: Leaf::default(), earlier_bytes: 0 }
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.last.is_empty() && self.earlier.is_empty()
    }

    #[inline]
    pub(super) fn footprint(&self) -> usize {
        // A tree's first node is whole, however little it holds.
        let root = if self.earlier.is_empty() { 0 } else { 4 * BRANCH_BYTES };
        allocation(size_of::<Self>()) + self.prefix.heap_bytes() + self.last.heap_bytes() + self.earlier_bytes + root
    }

    /// Reads from each of its own cache lines.
    #[inline]
    pub(super) fn glance(&self) -> usize {
        self.prefix.len() ^ self.last.len() ^ self.last.heap_bytes() ^ self.earlier.len()
    }

    /// Reads where keys that come in order are looked for.
    #[inline]
    pub(super) fn glance_at_end(&self) -> u8 {
        self.last.glance()
    }

    pub(super) fn get(&self, key: &[u8]) -> Option<&[u8]> {
        let leaf = self.earlier_leaf_for(key).map_or(&self.last, |(_, leaf)| leaf);
        leaf.find(key).ok().map(|place| leaf.entry(place).1)
    }

    #[inline]
    pub(super) fn put(&mut self, key: &[u8], value: &[u8]) {
        loop {
            let split_off = if self.may_be_earlier(key)
                && let Some((_, leaf)) = self.earlier.range_mut(Key::new(key)..).next()
            {
                self.earlier_bytes -= leaf.heap_bytes();
                let split_off = put_or_split(leaf, key, value);
                self.earlier_bytes += leaf.heap_bytes();
                split_off
            } else {
                put_or_split(&mut self.last, key, value)
            };
            let Some(leaf) = split_off else { return };
            let bound = Key::new(leaf.entry(leaf.len() - 1).0);
            self.earlier_bytes += branch_bytes(&bound) + leaf.heap_bytes();
            self.earlier.insert(bound, leaf);
        }
    }

    /// Without `to`, up to the end.
    pub(super) fn range<'a>(
        &'a self,
        from: &'a [u8],
        to: Option<&'a [u8]>,
    ) -> impl DoubleEndedIterator<Item = (&'a [u8], &'a [u8])> {
        let bound = self.bound_of(to);
        let earlier = self.earlier.range::<Key, _>((Included(&Key::new(from)), bound.map_or(Unbounded, Included)));
        let leaves = earlier.map(|(_, leaf)| leaf).chain(bound.is_none().then_some(&self.last));
        leaves.flat_map(move |leaf| leaf.places(from, to).map(|place| leaf.entry(place)))
    }

    pub(super) fn remove_where(
        &mut self,
        from: &[u8],
        to: Option<&[u8]>,
        mut doomed: impl FnMut(&[u8], &[u8]) -> bool,
    ) {
        let bound = self.bound_of(to).cloned();
        if bound.is_none() {
            self.last.remove_where(self.last.places(from, to), &mut doomed);
        }
        if self.earlier.is_empty() {
            return;
        }
        let (leaves, bytes) = ((Included(Key::new(from)), bound.map_or(Unbounded, Included)), &mut self.earlier_bytes);
        let emptied = self.earlier.extract_if(leaves, |bound, leaf| {
            *bytes -= branch_bytes(bound) + leaf.heap_bytes();
            leaf.remove_where(leaf.places(from, to), &mut doomed);
            if !leaf.is_empty() {
                *bytes += branch_bytes(bound) + leaf.heap_bytes();
            }
            leaf.is_empty()
        });
        emptied.for_each(drop);
        if self.earlier.is_empty() {
            self.earlier = BTreeMap::new();
        }
    }

    /// That of the leaf in which a range up to `to` ends, unless it is the last.
    fn bound_of(&self, to: Option<&[u8]>) -> Option<&Key> {
        self.earlier_leaf_for(to?).map(|(bound, _)| bound)
    }

    #[inline]
    fn earlier_leaf_for(&self, key: &[u8]) -> Option<(&Key, &Leaf)> {
        self.may_be_earlier(key).then(|| self.earlier.range(Key::new(key)..).next())?
    }

    /// Spares most keys that come in order a walk down the tree.
    #[inline]
    fn may_be_earlier(&self, key: &[u8]) -> bool {
        let precedes = |place| compare(key, self.last.entry(place).0).is_lt();
        !self.earlier.is_empty() && (self.last.is_empty() || (precedes(self.last.len() - 1) && precedes(0)))
    }
}

/// If there is no room, returns a leaf that goes before this one. The entry must then be put again.
#[inline]
fn put_or_split(leaf: &mut Leaf, key: &[u8], value: &[u8]) -> Option<Leaf> {
    let place = match leaf.find(key) {
        Ok(place) if leaf.overwrite(place, value) => return None,
        Ok(place) => (leaf.remove(place..place + 1), place).1,
        Err(place) => place,
    };
    if leaf.has_room_for(key, value) {
        leaf.insert(place, key, value);
        return None;
    }
    Some(match leaf.len() {
        len if len == place => leaf.take_first(len),
        1 => {
            let mut alone = Leaf::default();
            alone.insert(0, key, value);
            alone
        }
        len => leaf.take_first(len / 2),
    })
}
