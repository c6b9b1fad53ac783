//! The client's TLS: it trusts the CAs that its token pins, and nothing else.

use std::sync::Arc;

use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms},
    pki_types::{CertificateDer, ServerName, UnixTime},
    server::ParsedCertificate,
};

use crate::token::Sha256;

/// A name in every certificate that a collector's own CA issues, so that clients may reach it by any address. No
/// public CA signs `.invalid`, so an operator's certificate must name the address dialled.
pub const COLLECTOR_NAME: &str = "collector.gpucensus.invalid";

pub fn crypto_provider() -> Arc<CryptoProvider> {
    Arc::new(crypto::aws_lc_rs::default_provider())
}

pub fn client_config(trusted_cas: &[Sha256], is_loopback: bool) -> Result<ClientConfig, Error> {
    let usual = crypto_provider();
    let provider = if is_loopback { Arc::new(crate::loopback::provider(Arc::unwrap_or_clone(usual))) } else { usual };
    let verifier = PinnedCas { pins: trusted_cas.to_vec(), algorithms: provider.signature_verification_algorithms };
    let mut config = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier))
        .with_no_client_auth();
    config.alpn_protocols = vec![b"h2".to_vec()];
    Ok(config)
}

/// A pin is only a hash, so the server sends the CA's certificate in its chain. The chain is then verified as usual,
/// with that certificate as the only root.
#[derive(Debug)]
struct PinnedCas {
    pins: Vec<Sha256>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for PinnedCas {
    fn verify_server_cert(
        &self,
        end_entity: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        server_name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        // A self-signed certificate is its own CA.
        if self.pins.contains(&Sha256::of(end_entity)) {
            return Ok(ServerCertVerified::assertion());
        }
        let mut roots = RootCertStore::empty();
        for certificate in intermediates.iter().filter(|certificate| self.pins.contains(&Sha256::of(certificate))) {
            roots.add(certificate.clone())?;
        }
        if roots.is_empty() {
            return Err(CertificateError::UnknownIssuer.into());
        }
        let parsed = ParsedCertificate::try_from(end_entity)?;
        verify_server_cert_signed_by_trust_anchor(&parsed, &roots, intermediates, now, self.algorithms.all)?;
        let own_name = ServerName::try_from(COLLECTOR_NAME).expect("a valid DNS name");
        verify_server_name(&parsed, &own_name).or_else(|_| verify_server_name(&parsed, server_name))?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
