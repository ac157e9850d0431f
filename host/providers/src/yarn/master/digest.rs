//! The client's side of SASL's DIGEST-MD5 (RFC 2831), for authentication alone.

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use md5::{Digest, Md5};

use super::Token;
use crate::yarn::staging::md5_hex;

pub struct Login {
    name: String,
    password: String,
}

impl Login {
    pub fn of(token: &Token) -> Self {
        Self { name: BASE64_STANDARD.encode(&token.identifier), password: BASE64_STANDARD.encode(&token.password) }
    }
}

pub struct Answer {
    pub text: String,
    /// What a server that knows the password replies.
    pub proof: String,
}

pub fn answer(challenge: &str, Login { name, password }: &Login, uri: &str, own_nonce: &str) -> Result<Answer> {
    let quoted = |key: &str| challenge.split_once(&format!("{key}=\""))?.1.split('"').next();
    let (realm, nonce) = (quoted("realm").unwrap_or_default(), quoted("nonce").context("its challenge has no nonce")?);
    ensure!(
        quoted("qop").is_none_or(|offered| offered.split(',').any(|it| it.trim() == "auth")),
        "its hadoop.rpc.protection lacks `authentication`, the only level that Tidemill supports"
    );
    let mut secret = Md5::digest(format!("{name}:{realm}:{password}")).to_vec();
    secret.extend(format!(":{nonce}:{own_nonce}").bytes());
    let signed = |method: &str| {
        let (secret, target) = (md5_hex(&secret), md5_hex(format!("{method}:{uri}").as_bytes()));
        md5_hex(format!("{secret}:{nonce}:00000001:{own_nonce}:auth:{target}").as_bytes())
    };
    let text = format!(
        "charset=utf-8,username=\"{name}\",realm=\"{realm}\",nonce=\"{nonce}\",nc=00000001,cnonce=\"{own_nonce}\",\
         digest-uri=\"{uri}\",response={},qop=auth",
        signed("AUTHENTICATE")
    );
    Ok(Answer { text, proof: format!("rspauth={}", signed("")) })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn answered(protection: &str) -> Result<Answer> {
        let challenge =
            format!(r#"realm="elwood.innosoft.com",nonce="OA6MG9tEQGm2hh",qop="{protection}",charset=utf-8"#);
        let login = Login { name: "chris".into(), password: "secret".into() };
        answer(&challenge, &login, "imap/elwood.innosoft.com", "OA6MHXh6VqTrRk")
    }

    #[test]
    fn the_example_of_the_rfc_is_answered_as_there() {
        let Answer { text, proof } = answered("auth-conf,auth").unwrap();
        assert!(text.contains("response=d388dad90d4bbd760a152321f2143af7,"), "{text}");
        assert_eq!(proof, "rspauth=ea40f60335c427b5527b84dbabcdfffd");
    }

    #[test]
    fn a_server_that_insists_on_encryption_is_told_apart() {
        assert!(answered("auth-conf").err().unwrap().to_string().contains("hadoop.rpc.protection"));
    }
}
