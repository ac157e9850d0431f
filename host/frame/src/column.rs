//! Columns of little-endian numbers.

use std::marker::PhantomData;

use crate::Malformed;

pub trait Number: Copy + 'static {
    const WIDTH: usize;
    /// `bytes` is `WIDTH` long.
    fn read(bytes: &[u8]) -> Self;
    fn write(self, to: &mut Vec<u8>);
}

macro_rules! numbers {
    ($($number:ty),*) => {$(
        impl Number for $number {
            const WIDTH: usize = size_of::<Self>();

            #[inline]
            fn read(bytes: &[u8]) -> Self {
                let mut array = [0; Self::WIDTH];
                array.copy_from_slice(bytes);
                Self::from_le_bytes(array)
            }

            #[inline]
            fn write(self, to: &mut Vec<u8>) {
                to.extend_from_slice(&self.to_le_bytes());
            }
        }
    )*};
}
numbers!(u8, u32, i64, u64, f64);

#[derive(Clone, Copy, Debug)]
pub struct Column<'a, T>(&'a [u8], PhantomData<T>);

impl<'a, T: Number> Column<'a, T> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Malformed> {
        if !bytes.len().is_multiple_of(T::WIDTH) {
            return Err(Malformed::new("a column ends in the middle of a number"));
        }
        Ok(Self(bytes, PhantomData))
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.0.len() / T::WIDTH
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub fn get(&self, index: usize) -> Option<T> {
        self.0.get(index * T::WIDTH..(index + 1) * T::WIDTH).map(T::read)
    }

    /// Panics if there is no such element.
    #[inline]
    pub fn at(&self, index: usize) -> T {
        T::read(&self.0[index * T::WIDTH..][..T::WIDTH])
    }

    #[inline]
    pub fn iter(&self) -> impl ExactSizeIterator<Item = T> + use<'a, T> {
        self.0.chunks_exact(T::WIDTH).map(T::read)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ColumnBuf<T>(Vec<u8>, PhantomData<T>);

impl<T> Default for ColumnBuf<T> {
    fn default() -> Self {
        Self(Vec::new(), PhantomData)
    }
}

impl<T: Number> ColumnBuf<T> {
    pub fn parse(bytes: Vec<u8>) -> Result<Self, Malformed> {
        Column::<T>::parse(&bytes)?;
        Ok(Self(bytes, PhantomData))
    }

    /// An empty one with room for as much as this holds.
    pub fn empty_like(&self) -> Self {
        Self(Vec::with_capacity(self.0.len()), PhantomData)
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.0
    }

    #[inline]
    pub fn push(&mut self, number: T) {
        number.write(&mut self.0);
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.view().len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn truncate(&mut self, len: usize) {
        self.0.truncate(len * T::WIDTH);
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    #[inline]
    pub fn view(&self) -> Column<'_, T> {
        Column(&self.0, PhantomData)
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    /// The bytes allocated.
    pub fn footprint(&self) -> usize {
        self.0.capacity()
    }
}
