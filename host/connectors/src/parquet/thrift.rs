//! Looks into a file's Thrift structures for what the Parquet library would believe to its cost: it allocates as much
//! as a page's header says, and recurses as deep as a schema goes. Neither failure can be caught.

const MAX_DEPTH: usize = 16;
const I32: u8 = 5;
const LIST: u8 = 9;
const STRUCT: u8 = 12;

#[derive(Default)]
pub struct PageClaims {
    pub unpacked_bytes: u64,
    /// `None` for a page of data.
    pub dictionary_entries: Option<u64>,
}

/// `header` may be cut short in its statistics, which come last.
pub fn page_claims(header: &[u8]) -> PageClaims {
    let mut claims = PageClaims::default();
    Compact(header).walk(STRUCT, &mut Vec::new(), &mut |path, number| match path {
        [2] => claims.unpacked_bytes = claims.unpacked_bytes.max(number),
        [7, 1] => claims.dictionary_entries = claims.dictionary_entries.max(Some(number)),
        _ => {}
    });
    claims
}

/// How deeply the schema's groups are nested. `None` if the footer is not Thrift.
pub fn schema_depth(footer: &[u8]) -> Option<usize> {
    // The elements are listed depth first, each group with the number of its children.
    let (mut children_left, mut children, mut deepest) = (Vec::<u64>::new(), 0, 0);
    let mut visit = |path: &[i64], number| match path {
        [2, 5] => children = number,
        [2] => {
            while children_left.pop_if(|left| *left == 0).is_some() {}
            if let Some(left) = children_left.last_mut() {
                *left -= 1;
            }
            children_left.push(std::mem::take(&mut children));
            deepest = deepest.max(children_left.len());
        }
        _ => {}
    };
    Compact(footer).walk(STRUCT, &mut Vec::new(), &mut visit)?;
    Some(deepest)
}

struct Compact<'a>(&'a [u8]);

impl Compact<'_> {
    fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    fn skip(&mut self, bytes: u64) -> Option<()> {
        self.0.split_off(..usize::try_from(bytes).ok()?).map(drop)
    }

    fn unsigned(&mut self) -> Option<u64> {
        crate::decode::varint(&mut self.0)
    }

    fn signed(&mut self) -> Option<i64> {
        self.unsigned().map(crate::decode::unzigzag)
    }

    /// Gives `visit` each integer with the ids of the fields that lead to it, and 0 at the end of each struct.
    fn walk(&mut self, kind: u8, path: &mut Vec<i64>, visit: &mut impl FnMut(&[i64], u64)) -> Option<()> {
        match kind {
            1..=3 => self.skip(1)?,
            4 | I32 | 6 => visit(path, self.signed()?.unsigned_abs()),
            7 => self.skip(8)?,
            8 => self.unsigned().and_then(|length| self.skip(length))?,
            LIST => {
                let header = self.byte()?;
                let count = if header >> 4 == 15 { self.unsigned()? } else { (header >> 4).into() };
                // Parquet has no list of lists, and a path would not show how deep they go.
                (0..count).try_for_each(|_| self.walk(Some(header & 15).filter(|&it| it != LIST)?, path, visit))?;
            }
            STRUCT if path.len() < MAX_DEPTH => {
                let mut id = 0_i64;
                while let header @ 1.. = self.byte()? {
                    id = if header >> 4 == 0 { self.signed()? } else { id.checked_add((header >> 4).into())? };
                    // A field's header holds its value if that is a boolean.
                    if header & 15 > 2 {
                        path.push(id);
                        self.walk(header & 15, path, visit)?;
                        path.pop();
                    }
                }
                visit(path, 0);
            }
            _ => return None,
        }
        Some(())
    }
}
