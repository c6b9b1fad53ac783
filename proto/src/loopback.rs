//! The client's cryptography for a connection that never leaves the machine.
//!
//! AWS-LC spends 60 ms on its first random number, unless it was built with our `.cargo/config.toml`, which
//! `cargo install --git` does not read. That would be nearly all of a query's time. So here the kernel gives the random
//! numbers, for plain X25519: the post-quantum exchange guards recorded traffic, and cannot take them from outside.

use aws_lc_rs::agreement::{self, PrivateKey, PublicKey, UnparsedPublicKey};
use rustls::{
    Error, NamedGroup, PeerMisbehaved,
    crypto::{
        ActiveKeyExchange, CryptoProvider, GetRandomFailed, SecureRandom, SharedSecret, SupportedKxGroup,
        aws_lc_rs::kx_group,
    },
};

/// The other groups are for a proxy that does not take X25519.
pub fn provider(usual: CryptoProvider) -> CryptoProvider {
    let kx_groups = vec![&X25519, kx_group::SECP256R1, kx_group::SECP384R1];
    CryptoProvider { kx_groups, secure_random: &Kernel, ..usual }
}

#[derive(Debug)]
struct Kernel;

impl SecureRandom for Kernel {
    fn fill(&self, bytes: &mut [u8]) -> Result<(), GetRandomFailed> {
        getrandom::fill(bytes).map_err(|_| GetRandomFailed)
    }
}

#[derive(Debug)]
struct X25519;

impl SupportedKxGroup for X25519 {
    fn start(&self) -> Result<Box<dyn ActiveKeyExchange>, Error> {
        let mut seed = [0; 32];
        Kernel.fill(&mut seed)?;
        let private = PrivateKey::from_private_key(&agreement::X25519, &seed).map_err(|_| GetRandomFailed)?;
        Ok(Box::new(Exchange { public: private.compute_public_key().map_err(|_| GetRandomFailed)?, private }))
    }

    fn name(&self) -> NamedGroup {
        NamedGroup::X25519
    }
}

struct Exchange {
    private: PrivateKey,
    public: PublicKey,
}

impl ActiveKeyExchange for Exchange {
    fn complete(self: Box<Self>, theirs: &[u8]) -> Result<SharedSecret, Error> {
        let theirs = UnparsedPublicKey::new(&agreement::X25519, theirs);
        agreement::agree(&self.private, theirs, PeerMisbehaved::InvalidKeyShare.into(), |secret| Ok(secret.into()))
    }

    fn pub_key(&self) -> &[u8] {
        self.public.as_ref()
    }

    fn group(&self) -> NamedGroup {
        NamedGroup::X25519
    }
}
