//! One connection: TLS, HTTP/1.1 or HTTP/2, its time limits, and the access check in front of every handler.

use std::{
    convert::Infallible,
    net::IpAddr,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use axum::{Router, body::Body, response::Response};
use http::{HeaderMap, Request, Uri, header};
use http_body_util::BodyExt;
use hyper::body::{Body as _, Incoming};
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    server::conn::auto,
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
    sync::Notify,
    time::sleep,
};
use tokio_rustls::TlsAcceptor;
use tower::ServiceExt;

use super::Config;
use crate::{Error, Service, access, figures::Outcome, grpc, http::Problem, web};

/// The first byte of every TLS connection, and of no HTTP request.
const TLS_HANDSHAKE: u8 = 0x16;
const MAX_STREAMS: u32 = 128;
/// Of a request's line and headers. A URL can hold a long filter.
const MAX_HEADER_BYTES: u32 = 64 * 1024;
/// A connection with no request and no part of an answer for this many heartbeat intervals is closed, at the latest
/// after twice as many.
const IDLE_HEARTBEATS: u32 = 4;

/// What all connections share.
pub struct Endpoint {
    pub service: Arc<Service>,
    router: Router,
    tls: Option<TlsAcceptor>,
    takes_plain_text: bool,
    http: auto::Builder<TokioExecutor>,
    login_timeout: Duration,
    idle_timeout: Duration,
}

/// The other end of one connection.
pub struct Peer {
    address: IpAddr,
    /// It has shown a valid token.
    trusted: AtomicBool,
    /// Since the last check for idleness.
    active: AtomicBool,
    close: Notify,
    uses_tls: AtomicBool,
}

impl Peer {
    pub fn new(address: IpAddr) -> Arc<Self> {
        Arc::new(Self {
            address,
            trusted: false.into(),
            active: false.into(),
            close: Notify::new(),
            uses_tls: false.into(),
        })
    }

    pub fn trust(&self) {
        self.trusted.store(true, Relaxed);
    }

    pub fn close_if_stranger(&self) {
        if !self.trusted.load(Relaxed) {
            self.close.notify_one();
        }
    }
}

impl Endpoint {
    pub fn new(
        service: &Arc<Service>,
        config: &Config,
        tls: Option<rustls::ServerConfig>,
    ) -> anyhow::Result<Arc<Self>> {
        let mut http = auto::Builder::new(TokioExecutor::new());
        http.http1().max_buf_size(MAX_HEADER_BYTES as usize);
        http.http2().max_concurrent_streams(MAX_STREAMS).max_header_list_size(MAX_HEADER_BYTES);
        Ok(Arc::new(Self {
            service: Arc::clone(service),
            router: grpc::router(service)?.merge(crate::http::router(service)).fallback(not_found).with_state(()),
            tls: tls.map(|config| Arc::new(config).into()),
            takes_plain_text: config.tls.takes_plain_text(config.listen.ip().is_loopback()),
            http,
            login_timeout: config.login_timeout,
            idle_timeout: (config.heartbeat * IDLE_HEARTBEATS).max(config.login_timeout),
        }))
    }

    pub async fn serve_in_process(self: Arc<Self>, stream: tokio::io::DuplexStream, peer: Arc<Peer>) {
        self.speak_http(stream, &peer).await;
    }

    /// On loopback one port takes both: our own clients make the collector prove itself, and browsers need no CA.
    async fn tls_for(&self, socket: &TcpStream) -> Option<&TlsAcceptor> {
        let (tls, mut first) = (self.tls.as_ref()?, [0]);
        if self.takes_plain_text && (socket.peek(&mut first).await.is_err() || first != [TLS_HANDSHAKE]) {
            return None;
        }
        Some(tls)
    }

    pub async fn serve(self: Arc<Self>, socket: TcpStream, peer: Arc<Peer>) {
        // Each stage is boxed, so that a connection takes the memory of the one that it is in, not of all.
        let speak = async {
            let Some(tls) = self.tls_for(&socket).await else { return Box::pin(self.speak_http(socket, &peer)).await };
            peer.uses_tls.store(true, Relaxed);
            match Box::pin(tls.accept(socket)).await.map(Box::new) {
                Ok(stream) => Box::pin(self.speak_http(stream, &peer)).await,
                Err(error) => tracing::debug!(from = %peer.address, %error, "a TLS handshake failed"),
            }
        };
        let overstay = async {
            sleep(self.login_timeout).await;
            while peer.trusted.load(Relaxed) {
                peer.active.store(false, Relaxed);
                sleep(self.idle_timeout).await;
                if !peer.active.load(Relaxed) {
                    break;
                }
            }
        };
        tokio::select! {
            biased;
            () = speak => {}
            () = overstay => {}
            () = peer.close.notified() => {}
        }
    }

    async fn speak_http<S: AsyncRead + AsyncWrite + Unpin + Send + 'static>(
        self: &Arc<Self>,
        stream: S,
        peer: &Arc<Peer>,
    ) {
        let handler =
            hyper::service::service_fn(|request| Box::pin(Arc::clone(self).answer(Arc::clone(peer), request)));
        let mut connection = pin!(self.http.serve_connection(TokioIo::new(stream), handler));
        // Its own token, since all connections polling one would share its lock.
        if self.service.stopping().child_token().run_until_cancelled(connection.as_mut()).await.is_none() {
            connection.as_mut().graceful_shutdown();
            let _ = connection.await;
        }
    }

    async fn answer(self: Arc<Self>, peer: Arc<Peer>, mut request: Request<Incoming>) -> Result<Response, Infallible> {
        let (start, route) = (Instant::now(), access::rule_for(request.uri().path()).map_or("other", |rule| rule.0));
        let count = |outcome| self.service.figures().count_request(route, outcome, start.elapsed());
        match access::admit(&self.service, request.uri(), request.headers(), peer.address).await {
            Ok(None) => {
                request
                    .extensions_mut()
                    .insert(web::Client { address: peer.address, tls: peer.uses_tls.load(Relaxed) });
            }
            Ok(Some(caller)) => {
                peer.trust();
                request.extensions_mut().insert(caller);
            }
            Err(refusal) => {
                count(Outcome::Refused);
                return Ok(refuse(&request, refusal));
            }
        }
        peer.active.store(true, Relaxed);
        let response = self.router.clone().oneshot(request).await?;
        let failed = response.status().as_u16() >= 400 || response.extensions().get::<tonic::Status>().is_some();
        count(if failed { Outcome::Error } else { Outcome::Ok });
        if response.body().size_hint().exact().is_some() {
            return Ok(response);
        }
        Ok(response.map(|body| Body::new(body.inspect_frame(move |_| peer.active.store(true, Relaxed)))))
    }
}

fn refuse(request: &Request<Incoming>, refusal: Error) -> Response {
    if is_grpc(request.headers()) {
        return tonic::Status::from(refusal).into_http();
    }
    let problem = access::need_of(request.uri().path()).map_or_else(Problem::no_such_path, |_| refusal.into());
    web::turn_away(problem, request.uri(), request.headers())
}

async fn not_found(uri: Uri, headers: HeaderMap) -> Response {
    match is_grpc(&headers) {
        true => tonic::Status::unimplemented("this collector has no such method: upgrade it").into_http(),
        false => web::turn_away(Problem::no_such_path(), &uri, &headers),
    }
}

fn is_grpc(headers: &HeaderMap) -> bool {
    headers.get(header::CONTENT_TYPE).is_some_and(|it| it.as_bytes().starts_with(b"application/grpc"))
}
