//! The certificate that the collector shows, and the CAs that its tokens pin. Both can change while it runs.

mod authority;

use std::{
    fs,
    path::{Path, PathBuf},
    sync::{Arc, PoisonError, RwLock},
    time::Duration,
};

use anyhow::{Context, ensure};
pub(crate) use authority::generate as generate_ca;
use gpucensus_proto::{crypto_provider, token::Sha256};
use jiff::Timestamp;
use rustls::{
    RootCertStore, ServerConfig,
    client::verify_server_cert_signed_by_trust_anchor,
    pki_types::{CertificateDer, PrivateKeyDer, UnixTime, pem::PemObject},
    server::{ClientHello, ParsedCertificate, ResolvesServerCert},
    sign::CertifiedKey,
};

use crate::clock::has_passed;

/// Far inside the year for which a certificate is issued.
const RENEW_AFTER: Duration = Duration::from_secs(30 * 24 * 3600);
const MAX_PEM_BYTES: u64 = 1 << 20;

#[derive(Debug, Clone)]
pub struct KeyFiles {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

/// With none of these, a listener speaks TLS under the collector's own CA, and one on loopback plain text too.
#[derive(Debug, Clone, Default)]
pub struct TlsConfig {
    /// No plain text on loopback either.
    pub always: bool,
    /// No TLS on any listener, for use behind a proxy.
    pub plain_text: bool,
    /// The operator's certificate, with its chain.
    pub certificate: Option<KeyFiles>,
    /// The CA that tokens pin: that of the operator's certificate or of the proxy's. Else the chain's last is pinned.
    pub pinned_ca: Option<PathBuf>,
    /// A CA made beforehand, to issue the certificate with.
    pub own_ca: Option<KeyFiles>,
    /// A CA that agents and new tokens should trust as well, before it takes over.
    pub next_ca: Option<PathBuf>,
}

impl TlsConfig {
    pub(crate) fn takes_plain_text(&self, loopback: bool) -> bool {
        self.plain_text || (loopback && !self.always && self.certificate.is_none() && self.own_ca.is_none())
    }
}

/// All that goes into a [`Loaded`], as PEM. It has no `Debug`, since it holds keys.
#[derive(Clone, Default, PartialEq)]
struct Inputs {
    certificate: Option<(String, String)>,
    own_ca: Option<(String, String)>,
    pinned_ca: Option<String>,
    next_ca: Option<String>,
}

#[derive(Default)]
struct Loaded {
    inputs: Inputs,
    at: Timestamp,
    key: Option<Arc<CertifiedKey>>,
    trusted: Vec<CertificateDer<'static>>,
    pins: Vec<Sha256>,
}

/// The default is plain text.
#[derive(Default)]
pub(crate) struct Identity {
    config: TlsConfig,
    /// The CA in the database: certificate and key in one text. `None` if it is not to be used.
    stored_ca: Option<String>,
    names: Vec<String>,
    loaded: RwLock<Arc<Loaded>>,
}

impl Identity {
    pub fn new(
        config: TlsConfig,
        stored_ca: Option<String>,
        names: Vec<String>,
        now: Timestamp,
    ) -> anyhow::Result<Self> {
        let identity = Self { config, stored_ca, names, loaded: RwLock::default() };
        identity.refresh(now)?;
        Ok(identity)
    }

    /// Takes up changed files, and renews an issued certificate. On an error the last good one stays.
    pub fn refresh(&self, now: Timestamp) -> anyhow::Result<bool> {
        let pair = |files: &KeyFiles| anyhow::Ok((read(&files.certificate)?, read(&files.key)?));
        let stored = self.stored_ca.clone().map(|pem| (pem.clone(), pem));
        let inputs = Inputs {
            certificate: self.config.certificate.as_ref().map(pair).transpose()?,
            own_ca: self.config.own_ca.as_ref().map(pair).transpose()?.or(stored),
            pinned_ca: self.config.pinned_ca.as_deref().map(read).transpose()?,
            next_ca: self.config.next_ca.as_deref().map(read).transpose()?,
        };
        let last = self.loaded();
        if inputs == last.inputs && !(inputs.own_ca.is_some() && has_passed(RENEW_AFTER, last.at, now)) {
            return Ok(false);
        }
        *self.loaded.write().unwrap_or_else(PoisonError::into_inner) = Arc::new(self.load(inputs, now)?);
        Ok(true)
    }

    fn load(&self, inputs: Inputs, now: Timestamp) -> anyhow::Result<Loaded> {
        let optional = |pem: &Option<String>, what| pem.as_ref().map_or(Ok(Vec::new()), |pem| certificates(pem, what));
        let mut trusted = optional(&inputs.pinned_ca, "--tls-ca")?;
        let served = match (&inputs.certificate, &inputs.own_ca) {
            (Some((chain, key)), _) => Some((certificates(chain, "--tls-cert")?, private_key(key, "--tls-key")?)),
            (None, Some((ca, key))) => {
                let (certificate, key) = authority::issue(ca, key, &self.names, now)?;
                Some((vec![certificate, certificates(ca, "--ca-cert")?.swap_remove(0)], key))
            }
            (None, None) => None,
        };
        let mut certified = None;
        if let Some((mut chain, key)) = served {
            if trusted.is_empty() {
                trusted.extend(chain.last().cloned());
            }
            // Clients know a CA only by its hash, so they must be sent the certificate.
            let unsent: Vec<_> = trusted.iter().filter(|ca| !chain.contains(ca)).cloned().collect();
            chain.extend(unsent);
            check_chain(&chain, &trusted, now)?;
            let key = CertifiedKey::from_der(chain, key, &crypto_provider());
            certified = Some(Arc::new(key.context("the key does not fit the certificate: check --tls-key")?));
        }
        if !trusted.is_empty() {
            let next = optional(&inputs.next_ca, "--next-ca")?;
            trusted = trusted.into_iter().filter(|ca| !next.contains(ca)).chain(next.clone()).collect();
        }
        let pins = trusted.iter().map(|ca| Sha256::of(ca)).collect();
        Ok(Loaded { inputs, at: now, key: certified, trusted, pins })
    }

    fn loaded(&self) -> Arc<Loaded> {
        Arc::clone(&self.loaded.read().unwrap_or_else(PoisonError::into_inner))
    }

    pub fn trusted_cas(&self) -> Vec<Sha256> {
        self.loaded().pins.clone()
    }

    pub fn ca_pem(&self) -> String {
        self.loaded()
            .trusted
            .iter()
            .map(|ca| pem::encode(&pem::Pem::new("CERTIFICATE", ca.to_vec())).replace('\r', ""))
            .collect()
    }

    /// `None` in plain text.
    pub fn server_config(self: &Arc<Self>) -> anyhow::Result<Option<ServerConfig>> {
        if self.loaded().key.is_none() {
            return Ok(None);
        }
        let mut config = ServerConfig::builder_with_provider(crypto_provider())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_cert_resolver(Arc::clone(self) as _);
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        Ok(Some(config))
    }
}

impl ResolvesServerCert for Identity {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.loaded().key.clone()
    }
}

impl std::fmt::Debug for Identity {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Identity").finish_non_exhaustive()
    }
}

fn read(path: &Path) -> anyhow::Result<String> {
    let read = || {
        ensure!(fs::metadata(path)?.len() <= MAX_PEM_BYTES, "it is above the limit of 1 MiB");
        Ok(fs::read_to_string(path)?)
    };
    read().with_context(|| format!("cannot read {} as a PEM file", path.display()))
}

fn certificates(pem: &str, option: &str) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let all = CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<Vec<_>, _>>();
    all.ok().filter(|all| !all.is_empty()).with_context(|| format!("{option} holds no certificate in PEM form"))
}

fn private_key(pem: &str, option: &str) -> anyhow::Result<PrivateKeyDer<'static>> {
    let key = PrivateKeyDer::from_pem_slice(pem.as_bytes()).ok();
    key.with_context(|| format!("{option} holds no unencrypted private key in PEM form"))
}

/// Refuses now what every client would refuse later.
fn check_chain(
    chain: &[CertificateDer<'_>],
    trusted: &[CertificateDer<'static>],
    now: Timestamp,
) -> anyhow::Result<()> {
    if trusted.contains(&chain[0]) {
        return Ok(());
    }
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(trusted.iter().cloned());
    let now = UnixTime::since_unix_epoch(now.as_duration().unsigned_abs());
    let algorithms = crypto_provider().signature_verification_algorithms.all;
    verify_server_cert_signed_by_trust_anchor(
        &ParsedCertificate::try_from(&chain[0])?,
        &roots,
        &chain[1..],
        now,
        algorithms,
    )
    .context("clients would refuse the certificate: check its dates, and that the CA given is the one that signed it")
}
