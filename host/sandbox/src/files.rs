//! The `tidemill:files` section, in which an interpreted job carries its source.
//!
//! It is left out of what is compiled, so that all the jobs of one SDK share their interpreter's machine code.

use wasmparser::{BinaryReader, BinaryReaderError};

const NAME: &str = "tidemill:files";
const HEADER: usize = 8;
const CUSTOM_SECTION: u8 = 0;

/// The component without that section, if it is the last one, and the section's contents.
pub(crate) fn split_off(package: &[u8]) -> Result<(&[u8], &[u8]), BinaryReaderError> {
    let mut sections = BinaryReader::new(package, 0);
    sections.read_bytes(HEADER)?;
    while !sections.eof() {
        let start = sections.current_position();
        let (kind, mut section) = (sections.read_u8()?, sections.read_reader()?);
        if sections.eof() && kind == CUSTOM_SECTION && section.read_string()? == NAME {
            return Ok((&package[..start], section.read_bytes(section.bytes_remaining())?));
        }
    }
    Ok((package, &[]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_last_section_of_that_name_is_split_off() {
        let (header, other, files) = (b"\0asm\x0d\0\x01\0", b"\0\x03\x01xy", b"\0\x12\x0etidemill:filesabc");
        let code = [&header[..], other].concat();
        assert_eq!(split_off(&[&code[..], files].concat()).unwrap(), (&code[..], &b"abc"[..]));

        let not_last = [&header[..], files, other].concat();
        assert_eq!(split_off(&not_last).unwrap(), (&not_last[..], &[][..]));
        assert!(split_off(&code[..code.len() - 1]).is_err());
    }
}
