//! Where the join token comes from.

use std::path::PathBuf;

use anyhow::Context;
use gpucensus_proto::token::{self, Token};

#[derive(Debug, Clone)]
pub enum Join {
    Token(Token),
    /// Read at each use, so that a replaced token needs no restart.
    File(PathBuf),
}

impl Join {
    pub fn token(&self) -> anyhow::Result<Token> {
        match self {
            Self::Token(token) => Ok(token.clone()),
            Self::File(path) => token::read_file(path).context("--join-file"),
        }
    }
}
