//! The one string that people copy: `gc1_SECRET@HOST:PORT[,HOST:PORT]/TRUST`.
//!
//! `TRUST` is `plain`, or the SHA-256 of each CA certificate to trust, in hexadecimal and joined by commas. The form is
//! simple enough for a Helm or Ansible template to build.

use std::{
    fmt,
    io::{self, Read},
    str::FromStr,
};

use aws_lc_rs::digest;

const PREFIX: &str = "gc1_";
const PLAIN: &str = "plain";
const SECRET_BYTES: usize = 24;
const MAX_TOKEN_BYTES: usize = 4096;
/// More than any token, so that a wrong file is not read whole.
pub const MAX_TOKEN_FILE_BYTES: u64 = 8192;

/// Never holds the text, which may be most of a secret.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum InvalidToken {
    #[error("this is not a gpucensus token: copy the whole line that `gpucensus token create` prints")]
    Form,
    #[error("a secret must be 32 to 128 letters and digits")]
    Secret,
    #[error("a collector's address must be HOST:PORT, such as census.example.org:7141")]
    Address,
    #[error("the token's CA fingerprint is cut off or damaged: copy the whole token again")]
    Fingerprint,
}

/// The part of a token that proves something. It has no `Display`, and its `Debug` hides it.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret(String);

impl Secret {
    /// 192 random bits.
    pub fn generate() -> Self {
        let mut bytes = [0; SECRET_BYTES];
        getrandom::fill(&mut bytes).expect("the system has a source of randomness");
        Self(hex::encode(bytes))
    }

    pub fn expose(&self) -> &str {
        &self.0
    }

    /// What a collector stores. Secrets are random, so a fast hash is enough.
    pub fn hash(&self) -> Sha256 {
        Sha256::of(self.0.as_bytes())
    }
}

impl FromStr for Secret {
    type Err = InvalidToken;

    /// Reads a bare secret, or the secret of a whole token.
    fn from_str(text: &str) -> Result<Self, InvalidToken> {
        let text = text.trim();
        let secret = text.strip_prefix(PREFIX).map_or(text, |rest| rest.split('@').next().unwrap_or(rest));
        let valid = (32..=128).contains(&secret.len()) && secret.bytes().all(|byte| byte.is_ascii_alphanumeric());
        valid.then(|| Self(secret.to_owned())).ok_or(InvalidToken::Secret)
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(hidden)")
    }
}

/// A secret's hash or a certificate's fingerprint.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Sha256(pub [u8; 32]);

impl Sha256 {
    pub fn of(bytes: &[u8]) -> Self {
        Self(digest::digest(&digest::SHA256, bytes).as_ref().try_into().expect("SHA-256 has 32 bytes"))
    }
}

impl FromStr for Sha256 {
    type Err = InvalidToken;

    fn from_str(text: &str) -> Result<Self, InvalidToken> {
        hex::FromHex::from_hex(text).map(Self).map_err(|_| InvalidToken::Fingerprint)
    }
}

impl fmt::Display for Sha256 {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

/// `HOST:PORT`, with an IPv6 host in brackets.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Address(http::uri::Authority);

impl Address {
    /// Without brackets.
    pub fn host(&self) -> &str {
        self.0.host().trim_matches(['[', ']'])
    }

    pub fn as_str(&self) -> &str {
        self.0.as_str()
    }
}

impl FromStr for Address {
    type Err = InvalidToken;

    /// A URL's scheme is dropped: the token alone says whether to use TLS.
    fn from_str(text: &str) -> Result<Self, InvalidToken> {
        let text = text.trim().trim_end_matches('/');
        let authority = text.split_once("://").map_or(text, |(_, rest)| rest).parse::<http::uri::Authority>().ok();
        authority
            .filter(|it| it.port_u16().is_some() && !it.host().is_empty() && !it.as_str().contains(['@', ',']))
            .map(Self)
            .ok_or(InvalidToken::Address)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Where the collectors of one inventory are, and how to know them.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Target {
    pub addresses: Vec<Address>,
    /// Fingerprints of the CAs to trust. Empty: plain text.
    pub trusted_cas: Vec<Sha256>,
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let addresses: Vec<_> = self.addresses.iter().map(Address::as_str).collect();
        let cas: Vec<_> = self.trusted_cas.iter().map(Sha256::to_string).collect();
        write!(f, "{}/{}", addresses.join(","), if cas.is_empty() { PLAIN.to_owned() } else { cas.join(",") })
    }
}

impl FromStr for Target {
    type Err = InvalidToken;

    fn from_str(text: &str) -> Result<Self, InvalidToken> {
        let (addresses, trust) = text.split_once('/').ok_or(InvalidToken::Form)?;
        let addresses = addresses.split(',').map(str::parse).collect::<Result<_, _>>()?;
        let trusted_cas =
            if trust == PLAIN { Vec::new() } else { trust.split(',').map(str::parse).collect::<Result<_, _>>()? };
        Ok(Self { addresses, trusted_cas })
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Token {
    pub secret: Secret,
    pub target: Target,
}

impl Token {
    /// The whole string, secret included.
    pub fn expose(&self) -> String {
        format!("{PREFIX}{}@{}", self.secret.expose(), self.target)
    }
}

impl FromStr for Token {
    type Err = InvalidToken;

    /// Ignores what a file or a paste puts around it: white space, quotes and a byte order mark.
    fn from_str(text: &str) -> Result<Self, InvalidToken> {
        let text = text.trim_matches(|c: char| c.is_whitespace() || ['"', '\'', '\u{feff}'].contains(&c));
        let body = text.strip_prefix(PREFIX).filter(|_| text.len() <= MAX_TOKEN_BYTES).ok_or(InvalidToken::Form)?;
        let (secret, rest) = body.split_once('@').ok_or(InvalidToken::Form)?;
        Ok(Self { secret: secret.parse()?, target: rest.parse()? })
    }
}

/// Reads a token or a secret from a file.
fn read<T: FromStr<Err = InvalidToken>>(file: impl Read) -> io::Result<T> {
    io::read_to_string(file.take(MAX_TOKEN_FILE_BYTES))?.parse().map_err(io::Error::other)
}

/// Reads a token or a secret from the file at `path`, which may by mistake be the token itself.
pub fn read_file<T: FromStr<Err = InvalidToken>>(path: &std::path::Path) -> io::Result<T> {
    std::fs::File::open(path).and_then(read).map_err(|error| {
        let name = path.to_string_lossy();
        if holds_secret(&name) || name.parse::<Secret>().is_ok() {
            return io::Error::other("a token was given in place of a file's name: save it in a file, and name that");
        }
        io::Error::other(format!("cannot read a token from {name}: {error}"))
    })
}

/// Whether `text` holds a token, or is a secret as we make them. Such a text must not be repeated in a message.
pub fn holds_secret(text: &str) -> bool {
    let has_token = text.match_indices(PREFIX).any(|(start, _)| text[start..].parse::<Secret>().is_ok());
    has_token || hex::decode(text.trim()).is_ok_and(|bytes| bytes.len() == SECRET_BYTES)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn token() -> Token {
        let addresses = ["a.example:7141", "[::1]:80"].map(|address| address.parse().unwrap()).to_vec();
        Token { secret: Secret::generate(), target: Target { addresses, trusted_cas: vec![Sha256::of(b"ca")] } }
    }

    #[test]
    fn a_token_reads_back_and_hides_its_secret() {
        let token = token();
        assert_eq!(format!("\u{feff}{}\r\n", token.expose()).parse(), Ok(token.clone()));
        assert_eq!(token.expose().parse(), Ok(token.secret.clone()));
        assert!(!format!("{token:?}").contains(token.secret.expose()));
    }

    #[test]
    fn a_token_cut_off_anywhere_is_refused_and_never_falls_back_to_plain_text() {
        let text = token().expose();
        for length in 0..text.len() {
            assert!(text[..length].parse::<Token>().is_err(), "{length}");
        }
    }
}
