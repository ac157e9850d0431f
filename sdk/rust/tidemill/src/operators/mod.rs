//! What each kind of operator does with its steps.

pub mod aggregate;
pub mod event_time;
pub mod function;
pub mod lookup;
pub mod process;
pub mod rows;
pub mod source;
pub mod timers;

use crate::runtime::input::Input;

/// A slab up to this size stays in the processor's cache.
const CACHED_BYTES: usize = 32 << 10;

/// Reads the places of a slab that the call will use. In a loop this short, their cache misses overlap.
pub fn prefetch<T>(slab: &[T], input: &Input, read: impl Fn(&T) -> bool) {
    if size_of_val(slab) > CACHED_BYTES {
        for cells in input.cells() {
            let places = cells.iter().filter_map(|cell| slab.get(cell as usize));
            std::hint::black_box(places.fold(false, |all, place| all ^ read(place)));
        }
    }
}

/// The place of `cell` in a slab, which grows to have one.
#[inline]
pub fn slot<T: Default>(slab: &mut Vec<T>, cell: u32) -> &mut T {
    if cell as usize >= slab.len() {
        slab.resize_with(cell as usize + 1, T::default);
    }
    &mut slab[cell as usize]
}

/// The last value decoded in this call, since the host may name one value in several steps in a row.
pub struct Decoded<T>(Option<(u32, T)>);

impl<T> Decoded<T> {
    pub const NONE: Self = Self(None);

    #[inline]
    pub fn get(&mut self, place: u32, decode: impl FnOnce() -> T) -> &T {
        self.0.take_if(|(known, _)| *known != place);
        &self.0.get_or_insert_with(|| (place, decode())).1
    }
}
