//! Compares a block of text at once: cells are too short for a search of their own to pay.

pub const BLOCK: usize = 64;

/// A bit for each byte of `block` that is one of `wanted`.
#[inline(always)]
pub fn matches<const N: usize>(block: &[u8; BLOCK], wanted: [u8; N]) -> u64 {
    let mut mask = 0;
    for (index, lane) in block.as_chunks().0.iter().enumerate() {
        mask |= u64::from(lane_matches(lane, wanted)) << (16 * index);
    }
    mask
}

/// The same, in half the steps.
#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code)]
#[target_feature(enable = "avx2")]
#[inline]
pub fn wide_matches<const N: usize>(block: &[u8; BLOCK], wanted: [u8; N]) -> u64 {
    use std::arch::x86_64::*;
    let mut mask = 0;
    for (index, lane) in block.as_chunks::<32>().0.iter().enumerate() {
        // SAFETY: the unaligned load reads just the 32 bytes of `lane`.
        let (lane, mut found) = (unsafe { _mm256_loadu_si256(lane.as_ptr().cast()) }, _mm256_setzero_si256());
        for byte in wanted {
            found = _mm256_or_si256(found, _mm256_cmpeq_epi8(lane, _mm256_set1_epi8(byte as i8)));
        }
        mask |= u64::from(_mm256_movemask_epi8(found) as u32) << (32 * index);
    }
    mask
}

#[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
#[allow(unsafe_code)]
#[inline(always)]
fn lane_matches<const N: usize>(lane: &[u8; 16], wanted: [u8; N]) -> u16 {
    use std::arch::x86_64::*;
    // SAFETY: this is compiled only where SSE2 is enabled, and the unaligned load reads just the 16 bytes of `lane`.
    unsafe {
        let (lane, mut found) = (_mm_loadu_si128(lane.as_ptr().cast()), _mm_setzero_si128());
        for byte in wanted {
            found = _mm_or_si128(found, _mm_cmpeq_epi8(lane, _mm_set1_epi8(byte as i8)));
        }
        _mm_movemask_epi8(found) as u16
    }
}

#[cfg(not(all(target_arch = "x86_64", target_feature = "sse2")))]
use portable_lane_matches as lane_matches;

#[cfg(any(test, not(all(target_arch = "x86_64", target_feature = "sse2"))))]
#[inline(always)]
fn portable_lane_matches<const N: usize>(lane: &[u8; 16], wanted: [u8; N]) -> u16 {
    let found = lane.map(|byte| wanted.iter().fold(0, |found, &it| found | u8::from(it == byte)));
    // The product gathers the low bit of each byte in the top byte.
    let gather = |half: [u8; 8]| (u64::from_le_bytes(half).wrapping_mul(0x0102_0408_1020_4080) >> 56) as u16;
    let halves = found.as_chunks().0;
    gather(halves[0]) | gather(halves[1]) << 8
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_processor_finds_the_same_bytes() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..1000 {
            let lane = [(); 16].map(|()| random.choice([b',', b'"', b'-', 0, 0xac]).unwrap());
            let expected: u16 = (0..16).map(|at| u16::from(b",\"".contains(&lane[at])) << at).sum();
            assert_eq!([lane_matches(&lane, *b",\""), portable_lane_matches(&lane, *b",\"")], [expected; 2]);
        }
    }
}
