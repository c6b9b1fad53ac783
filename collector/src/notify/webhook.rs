//! Posting to the receiver. Its URL is a secret, so no message here holds any part of it.

use std::{fmt, str::FromStr, sync::Arc, time::Duration};

use http::Uri;
use ureq::tls::{Certificate, RootCerts, TlsConfig};

use crate::registers::Message;

const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Webhook {
    url: Uri,
    client: ureq::Agent,
}

impl fmt::Debug for Webhook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Webhook")
    }
}

impl FromStr for Webhook {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_web = |url: &Uri| {
            matches!(url.scheme_str(), Some("http" | "https")) && url.host().is_some_and(|it| !it.is_empty())
        };
        let url =
            text.trim().parse().ok().filter(is_web).ok_or("it is not one URL that begins with https:// or http://")?;
        // The machine's own CAs, since a receiver inside a site usually has a certificate of that site.
        let roots = rustls_native_certs::load_native_certs().certs;
        let roots = roots.iter().map(|root| Certificate::from_der(root).to_owned()).collect();
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::Specific(Arc::new(roots)))
            .unversioned_rustls_crypto_provider(gpucensus_proto::crypto_provider());
        let config = ureq::Agent::config_builder()
            .tls_config(tls.build())
            .max_redirects(0)
            .http_status_as_error(false)
            .timeout_global(Some(TIMEOUT))
            .max_idle_connections(0)
            .user_agent(concat!("gpucensus/", env!("CARGO_PKG_VERSION")));
        Ok(Self { url, client: config.build().into() })
    }
}

impl Webhook {
    /// It blocks. An error names the cause.
    pub(crate) fn post(&self, message: &Message) -> Result<(), String> {
        let request =
            self.client.post(&self.url).content_type("application/json").header("idempotency-key", message.id.as_str());
        match request.send(message.body.as_bytes()).map(|response| response.status()) {
            Ok(status) if status.is_success() => Ok(()),
            Ok(status) if status.is_redirection() => {
                Err(format!("the receiver answered {status}, and redirects are not followed: give the final URL"))
            }
            Ok(status) => Err(format!("the receiver answered {status}: check the URL, and the receiver's log")),
            Err(ureq::Error::Timeout(_)) => Err(format!("the receiver gave no answer in {TIMEOUT:?}")),
            Err(ureq::Error::Io(error)) if error.kind() != std::io::ErrorKind::InvalidData => {
                Err(format!("the receiver cannot be reached: {}", error.kind()))
            }
            Err(ureq::Error::Io(_) | ureq::Error::Rustls(_) | ureq::Error::Tls(_)) => {
                Err("TLS failed: check the receiver's certificate, and name its CA in SSL_CERT_FILE".into())
            }
            Err(_) => Err("the receiver cannot be reached, or does not speak HTTP: check the URL and any proxy".into()),
        }
    }
}
