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

    /// Adds to the blobs whose ends are in `column`.
    #[inline(always)]
    pub fn push_blob(&mut self, column: usize, blob: &[u8]) {
        self.push_blob_with(column, |data| data.extend_from_slice(blob));
    }

    #[inline(always)]
    pub fn push_blob_with<T>(&mut self, column: usize, append: impl FnOnce(&mut Vec<u8>) -> T) -> T {
        let data = &mut self.columns[column + 1];
        let start = data.len();
        let result = append(data);
        let end = data.len();
        self.size += end - start;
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
