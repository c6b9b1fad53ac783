//! Dialling a collector. Agents and the CLI both come through here.

use std::{io, sync::Arc, time::Duration};

use hyper_util::rt::TokioIo;
use rustls::{CertificateError, pki_types::ServerName};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
};
use tonic::{
    Request, Status,
    metadata::AsciiMetadataValue,
    service::{Interceptor, interceptor::InterceptedService},
    transport::{Channel, Endpoint},
};

use crate::{
    tls,
    token::{Address, Secret, Sha256, Target},
};

/// For one address: name lookup, TCP and TLS together.
const DIAL_TIMEOUT: Duration = Duration::from_secs(5);

/// What the generated clients take: `AgentServiceClient::new(connection)`. It is one TCP connection and does not
/// redial; after a failure, connect again.
pub type Connection = InterceptedService<Channel, Bearer>;

/// Why each address failed, with the next step.
#[derive(Debug, thiserror::Error)]
#[error("cannot reach the collector at {}", .0.join("; or at "))]
pub struct Unreachable(Vec<String>);

/// Connects to the first of the target's addresses that answers.
pub async fn connect(target: &Target, secret: &Secret) -> Result<Connection, Unreachable> {
    let mut failures = Vec::new();
    for address in &target.addresses {
        let dialled = tokio::time::timeout(DIAL_TIMEOUT, dial(address, &target.trusted_cas, secret)).await;
        match dialled.unwrap_or_else(|elapsed| Err(elapsed.into())) {
            Ok(connection) => return Ok(connection),
            Err(error) => failures.push(format!("{address}: {}", explain(&error))),
        }
    }
    Err(Unreachable(failures))
}

async fn dial(address: &Address, trusted_cas: &[Sha256], secret: &Secret) -> io::Result<Connection> {
    let socket = TcpStream::connect(address.as_str()).await?;
    socket.set_nodelay(true)?;
    if trusted_cas.is_empty() {
        return over(socket, &format!("http://{address}"), secret).await;
    }
    let config = tls::client_config(trusted_cas, socket.peer_addr()?.ip().is_loopback()).map_err(io::Error::other)?;
    let name = ServerName::try_from(address.host().to_owned()).map_err(io::Error::other)?;
    let stream = tokio_rustls::TlsConnector::from(Arc::new(config)).connect(name, socket).await?;
    over(stream, &format!("https://{address}"), secret).await
}

/// Speaks gRPC over an open stream. `origin` is only what requests name as their URL.
pub async fn over<S>(stream: S, origin: &str, secret: &Secret) -> io::Result<Connection>
where
    S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
{
    let mut stream = Some(TokioIo::new(stream));
    let once = tower::service_fn(move |_| {
        std::future::ready(stream.take().ok_or_else(|| io::Error::other("the connection was closed")))
    });
    // The endpoint's own URL stays `http`, because TLS is already done.
    let endpoint = Endpoint::from_static("http://collector").origin(origin.parse().map_err(io::Error::other)?);
    let channel = endpoint.connect_with_connector(once).await.map_err(io::Error::other)?;
    let mut header: AsciiMetadataValue = format!("Bearer {}", secret.expose()).parse().map_err(io::Error::other)?;
    header.set_sensitive(true);
    Ok(InterceptedService::new(channel, Bearer(header)))
}

fn explain(error: &io::Error) -> String {
    use rustls::Error::{InvalidCertificate, InvalidMessage};
    let next_step = match error.get_ref().and_then(|inner| inner.downcast_ref::<rustls::Error>()) {
        Some(InvalidCertificate(CertificateError::UnknownIssuer)) => {
            return "its certificate is not from the CA that the token pins; get a token from this collector".into();
        }
        Some(InvalidCertificate(
            CertificateError::ExpiredContext { .. } | CertificateError::NotValidYetContext { .. },
        )) => "check this machine's clock and the certificate's dates",
        Some(InvalidCertificate(_)) => "use an address that the collector's certificate names",
        Some(InvalidMessage(_)) => "it does not speak TLS, as the token expects; get a token from this collector",
        _ => "check that `gpucensus serve` is running there",
    };
    format!("{error}; {next_step}")
}

/// Adds the secret to every call that does not bring its own.
#[derive(Clone)]
pub struct Bearer(AsciiMetadataValue);

impl Interceptor for Bearer {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        if !request.metadata().contains_key("authorization") {
            request.metadata_mut().insert("authorization", self.0.clone());
        }
        Ok(request)
    }
}
