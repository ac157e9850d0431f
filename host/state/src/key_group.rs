//! Which subtask a key belongs to. Stored state depends on this, so it can never change.

/// The key's group, out of `groups`.
#[inline]
pub fn key_group(key: &[u8], groups: u32) -> u32 {
    (((xxhash_rust::xxh3::xxh3_64(key) >> 32) * u64::from(groups)) >> 32) as u32
}

/// Each subtask has a run of neighbouring groups.
pub fn subtask_of(group: u32, groups: u32, parallelism: u32) -> u32 {
    (u64::from(group) * u64::from(parallelism) / u64::from(groups)) as u32
}

/// The groups that [`subtask_of`] gives to this subtask.
pub fn groups_of(subtask: u32, groups: u32, parallelism: u32) -> std::ops::Range<u32> {
    let first = |subtask: u32| (u64::from(subtask) * u64::from(groups)).div_ceil(parallelism.into()) as u32;
    first(subtask)..first(subtask + 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_mapping_is_pinned() {
        // XXH3 of no bytes is 0x2d06800538d394c2, whose top seven bits are 22.
        assert_eq!(key_group(b"", 128), 22);
        assert_eq!([b"\x02EWR\0", b"\x02JFK\0", b"\x02LGA\0"].map(|key| key_group(key, 128)), [111, 112, 70]);
        assert_eq!([0, 42, 43, 85, 86, 127].map(|group| subtask_of(group, 128, 3)), [0, 0, 1, 1, 2, 2]);
        assert_eq!([0, 1, 2].map(|subtask| groups_of(subtask, 128, 3)), [0..43, 43..86, 86..128]);
    }
}
