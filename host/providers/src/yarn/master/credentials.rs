//! The file of tokens and secrets that YARN gives a container, in Hadoop's "writable" format.

use anyhow::{Context, Result};

use super::Token;

pub struct Credentials {
    tokens: Vec<Token>,
    secrets: Vec<(Vec<u8>, Vec<u8>)>,
}

impl Credentials {
    pub fn parse(file: &[u8]) -> Result<Self> {
        let read = file.strip_prefix(b"HDTS\0").and_then(|mut rest| Self::read(&mut rest));
        read.context("the container's credentials are in a format that Tidemill does not know")
    }

    pub fn master_token(&self) -> Option<Token> {
        self.tokens.iter().find(|it| it.kind == "YARN_AM_RM_TOKEN").cloned()
    }

    pub fn secret(&self, name: &str) -> Option<&[u8]> {
        self.secrets.iter().find(|(key, _)| key == name.as_bytes()).map(|(_, value)| &value[..])
    }

    fn read(rest: &mut &[u8]) -> Option<Self> {
        let (mut tokens, mut secrets) = (Vec::new(), Vec::new());
        for _ in 0..number(rest)? {
            let (_alias, identifier, password) = (bytes(rest)?, bytes(rest)?, bytes(rest)?);
            let (kind, _service) = (String::from_utf8(bytes(rest)?).ok()?, bytes(rest)?);
            tokens.push(Token { identifier, password, kind });
        }
        for _ in 0..number(rest)? {
            secrets.push((bytes(rest)?, bytes(rest)?));
        }
        Some(Self { tokens, secrets })
    }
}

/// One below 128 is its byte. Otherwise the first byte counts down from 0x8f for one byte to follow.
fn number(rest: &mut &[u8]) -> Option<usize> {
    match *rest.split_off_first()? {
        small @ 0..=0x7f => Some(small.into()),
        first @ 0x8c..=0x8f => {
            let digits = rest.split_off(..usize::from(0x90 - first))?;
            Some(digits.iter().fold(0, |number, &digit| (number << 8) | usize::from(digit)))
        }
        _ => None,
    }
}

fn bytes(rest: &mut &[u8]) -> Option<Vec<u8>> {
    let length = number(rest)?;
    Some(rest.split_off(..length)?.to_vec())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_read_whole_or_not_at_all() {
        let start: &[u8] = b"HDTS\0\x01\0\x02id\x02pw\x10YARN_AM_RM_TOKEN\0\x01\x01k\x8e\x01\x2c";
        let file = [start, &[7; 300]].concat();
        let credentials = Credentials::parse(&file).unwrap();
        assert_eq!(credentials.master_token().unwrap().password, b"pw");
        assert_eq!(credentials.secret("k").unwrap(), [7; 300]);
        assert!((0..file.len()).all(|length| Credentials::parse(&file[..length]).is_err()));
    }
}
