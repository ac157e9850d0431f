//! The bytes of a typed frame while it is built. A [schema](super::schema) says what each column is.

pub struct Columns {
    columns: Vec<Vec<u8>>,
    size: usize,
}

impl Columns {
    pub fn new(count: usize) -> Self {
        Self { columns: vec![Vec::new(); count], size: 0 }
    }

    /// The bytes in all columns.
    #[inline(always)]
    pub fn size(&self) -> usize {
        self.size
    }

    pub fn footprint(&self) -> usize {
        self.columns.iter().map(Vec::capacity).sum()
    }

    #[inline(always)]
    pub fn push<const N: usize>(&mut self, column: usize, bytes: [u8; N]) {
        self.columns[column].extend_from_slice(&bytes);
        self.size += N;
    }

    #[inline(always)]
    pub fn extend<T>(&mut self, column: usize, append: impl FnOnce(&mut Vec<u8>) -> T) -> T {
        let bytes = &mut self.columns[column];
        let start = bytes.len();
        let result = append(bytes);
        self.size += bytes.len() - start;
        result
    }

    /// Adds a blob for each item.
    #[inline(always)]
    pub fn push_blobs_with<T>(
        &mut self,
        column: usize,
        items: impl ExactSizeIterator<Item = T>,
        append: impl Fn(T, &mut Vec<u8>),
    ) {
        // As a local, its length can stay in a register.
        let mut data = std::mem::take(&mut self.columns[column + 1]);
        let start = data.len();
        self.extend(column, |ends| {
            let first = ends.len();
            ends.resize(first + size_of::<u32>() * items.len(), 0);
            for (end, item) in ends[first..].as_chunks_mut().0.iter_mut().zip(items) {
                append(item, &mut data);
                *end = (data.len() as u32).to_le_bytes();
            }
        });
        self.size += data.len() - start;
        self.columns[column + 1] = data;
    }

    /// Adds to the blobs whose ends are in `column`.
    #[inline(always)]
    pub fn push_blob(&mut self, column: usize, blob: &[u8]) {
        self.push_blob_with(column, |data| data.extend_from_slice(blob));
    }

    #[inline(always)]
    pub fn push_blob_with<T>(&mut self, column: usize, append: impl FnOnce(&mut Vec<u8>) -> T) -> T {
        let (result, end) = self.extend(column + 1, |data| (append(data), data.len()));
        self.push(column, (end as u32).to_le_bytes());
        result
    }

    /// Closes a list or map of `elements`, in a column of ends.
    pub fn push_end(&mut self, column: usize, elements: usize) {
        let end = self.last_end(column) + elements;
        self.push(column, (end as u32).to_le_bytes());
    }

    fn last_end(&self, column: usize) -> usize {
        self.columns[column].last_chunk().map_or(0, |end| u32::from_le_bytes(*end) as usize)
    }

    pub fn truncate(&mut self, column: usize, bytes: usize) {
        self.size -= self.columns[column].len().saturating_sub(bytes);
        self.columns[column].truncate(bytes);
    }

    /// Keeps `count` ends, and returns the last.
    pub fn truncate_ends(&mut self, column: usize, count: usize) -> usize {
        self.truncate(column, count * size_of::<u32>());
        self.last_end(column)
    }

    pub fn truncate_blobs(&mut self, column: usize, count: usize) {
        let end = self.truncate_ends(column, count);
        self.truncate(column + 1, end);
    }

    /// Moves the contents to `frame`. No column keeps room for more than `spare` bytes.
    pub fn take_frame(&mut self, frame: &mut Vec<u8>, spare: usize) {
        tidemill_frame::write(frame, &self.slices().collect::<Vec<_>>());
        self.clear(spare);
    }

    pub fn slices(&self) -> impl Iterator<Item = &[u8]> {
        self.columns.iter().map(Vec::as_slice)
    }

    /// No column keeps room for more than `spare` bytes.
    pub fn clear(&mut self, spare: usize) {
        for column in &mut self.columns {
            column.clear();
            column.shrink_to(spare);
        }
        self.size = 0;
    }
}
