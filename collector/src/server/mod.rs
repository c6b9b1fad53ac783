//! Starting and stopping a collector: its database, its certificate and its one port.

mod connection;
mod listener;

use std::{
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, ensure};
use gpucensus_proto::{
    connection::Connection,
    token::{Address, Secret, Target, Token},
};
use tokio::{net::TcpListener, task::JoinHandle};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{
    Clock, Database, NewToken, NotifyConfig, Role, Service, TlsConfig,
    ledger::Rules,
    notify::Sender,
    service::{Sessions, Site},
    store::{Access, Store},
    tls::{self, Identity},
};
use connection::{Endpoint, Peer};

const CERTIFICATE_CHECK_INTERVAL: Duration = Duration::from_secs(2);
/// How long answers that are on their way may take to finish at shutdown.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Debug, Clone)]
pub struct Config {
    pub database: Database,
    pub listen: SocketAddr,
    /// What tokens name. Empty: the listener's address, or this machine's name if it listens on all.
    pub advertise: Vec<Address>,
    pub tls: TlsConfig,
    pub heartbeat: Duration,
    /// How long history is kept; `None` for ever.
    pub retention: Option<Duration>,
    /// How long a new connection may take to show a valid token.
    pub login_timeout: Duration,
    pub notify: Option<NotifyConfig>,
    pub clock: Clock,
    /// Takes simulated reports. A database is one kind or the other for good.
    pub simulated: bool,
}

impl Config {
    /// On a free loopback port.
    pub fn new(database: Database) -> Self {
        Self {
            database,
            listen: (Ipv4Addr::LOCALHOST, 0).into(),
            advertise: Vec::new(),
            tls: TlsConfig::default(),
            heartbeat: Duration::from_secs(30),
            retention: None,
            login_timeout: Duration::from_secs(10),
            notify: None,
            clock: Clock::default(),
            simulated: false,
        }
    }

    fn rules(&self) -> Rules {
        Rules { clock: self.clock.clone(), heartbeat: self.heartbeat, retention: self.retention }
    }
}

pub struct Collector {
    service: Arc<Service>,
    address: SocketAddr,
    speaks_tls: bool,
    takes_plain_text: bool,
    /// Until it accepts connections.
    port: Option<(TcpListener, Arc<Endpoint>)>,
    store: Store,
    tasks: TaskTracker,
    writer: JoinHandle<()>,
}

impl Collector {
    /// Returns once it has loaded the inventory and accepts connections.
    pub async fn start(config: Config) -> anyhow::Result<Self> {
        let mut collector = Self::load(config).await?;
        collector.accept();
        Ok(collector)
    }

    /// Takes its port and loads the inventory. Clients wait until [`Self::accept`].
    pub async fn load(config: Config) -> anyhow::Result<Self> {
        let socket = listener::bind(config.listen)?;
        let address = socket.local_addr()?;
        let store = Store::open(&config.database, Access::Collector).await?;
        check_kind(&store, &config).await?;

        let advertised =
            if config.advertise.is_empty() { vec![own_address(address)?] } else { config.advertise.clone() };
        let identity = Arc::new(identity(&store, &config, address, &advertised).await?);
        let tls = identity.server_config()?;
        let sessions = Sessions::new(&store.setting("session_key", Secret::generate().expose()).await?.parse()?);
        let site = Site { advertised, identity: Arc::clone(&identity), sessions, simulated: config.simulated };
        let stop = CancellationToken::new();
        let started = Service::start(store.clone(), config.rules(), site, stop.clone()).await;
        let (service, writer) = started.with_context(|| {
            format!("cannot load the database {} (if it is damaged, restore a backup)", config.database)
        })?;

        let (tasks, speaks_tls) = (TaskTracker::new(), tls.is_some());
        let port = Some((socket, Endpoint::new(&service, &config, tls)?));
        let takes_plain_text = config.tls.takes_plain_text(address.ip().is_loopback());
        tasks.spawn(stop.run_until_cancelled_owned(keep_current(identity, config.clock)));
        let collector = Self { service, address, speaks_tls, takes_plain_text, port, store, tasks, writer };
        collector.start_watching(config.notify);
        Ok(collector)
    }

    fn start_watching(&self, notify: Option<NotifyConfig>) {
        let (service, stop) = (|| Arc::clone(&self.service), || self.service.stopping().clone());
        let sender = Sender { url: self.url(), is_simulated: self.service.is_simulated() };
        let announce = notify.as_ref().map(|notify| (sender, notify.severity));
        self.tasks.spawn(stop().run_until_cancelled_owned(service().watch(announce)));
        if let Some(NotifyConfig { webhook, .. }) = notify {
            self.tasks.spawn(stop().run_until_cancelled_owned(service().deliver(webhook)));
        }
    }

    pub fn accept(&mut self) {
        if let Some((socket, endpoint)) = self.port.take() {
            self.tasks.spawn(listener::accept(socket, endpoint, self.tasks.clone()));
        }
    }

    pub fn service(&self) -> &Arc<Service> {
        &self.service
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn demands_tls(&self) -> bool {
        !self.takes_plain_text
    }

    /// For a client on this machine: the listener itself, and then what is advertised.
    pub fn local_token(&self, secret: Secret) -> Token {
        let own: Address = reachable(self.address).to_string().parse().expect("a socket's address has a port");
        let Target { mut addresses, trusted_cas } = self.service.target();
        addresses.retain(|address| self.demands_tls() && *address != own);
        addresses.insert(0, own);
        Token {
            secret,
            target: Target { addresses, trusted_cas: if self.speaks_tls { trusted_cas } else { Vec::new() } },
        }
    }

    /// Where a browser finds the pages.
    pub fn url(&self) -> String {
        match self.service.target().addresses.first().filter(|_| self.demands_tls()) {
            Some(advertised) => format!("https://{}", advertised.as_str()),
            None => format!("http://{}", reachable(self.address)),
        }
    }

    /// Logs one browser in as `token`, within an hour. It is a secret until then.
    pub fn login_link(&self, token: Secret) -> String {
        format!("{}/login?code={}", self.url(), self.service.issue_login_code(token).expose())
    }

    /// Serves until `shutdown`, then ends the streams and closes the database. It fails if the writer does.
    pub async fn run_until(mut self, shutdown: impl Future<Output = ()>) -> anyhow::Result<()> {
        tokio::select! {
            () = shutdown => {}
            ended = &mut self.writer => return Err(anyhow::anyhow!("the collector's writer has stopped: {ended:?}")),
        }
        self.service.stopping().cancel();
        self.tasks.close();
        let _ = tokio::time::timeout(DRAIN_TIMEOUT, self.tasks.wait()).await;
        let close = async {
            let _ = self.writer.await;
            self.store.close().await;
        };
        // All that was acknowledged is durable, so a database that hangs need not be waited for.
        let _ = tokio::time::timeout(2 * DRAIN_TIMEOUT, close).await;
        Ok(())
    }
}

/// A collector with no port and no file, which ends with the process, and an admin's connection to it.
pub async fn embedded(simulated: bool) -> anyhow::Result<Connection> {
    let config = Config { simulated, ..Config::new(Database::Memory) };
    let store = Store::open(&config.database, Access::Collector).await?;
    let site = Site { simulated, ..Site::default() };
    let (service, _writer) = Service::start(store, config.rules(), site, CancellationToken::new()).await?;
    let (_, token) = service.create_token("local".into(), NewToken::new(Role::Admin), Secret::generate()).await?;

    let (client, server) = tokio::io::duplex(1 << 20);
    let peer = Peer::new(Ipv4Addr::LOCALHOST.into());
    peer.trust();
    tokio::spawn(Endpoint::new(&service, &config, None)?.serve_in_process(server, peer));
    Ok(gpucensus_proto::connection::over(client, "http://embedded", &token.secret).await?)
}

/// Makes an admin token with nothing but access to the database, whether or not a collector is running. Its target is
/// that of the collector which started last.
pub async fn recover_admin_token(database: Database) -> anyhow::Result<Token> {
    let store = Store::open(&database, Access::Visitor).await?;
    let secret = Secret::generate();
    let target = store.read_setting(TARGET_SETTING).await?;
    let target = target.context("no collector has used this database: check --db")?.parse()?;
    let (rules, stop) = (Config::new(database).rules(), CancellationToken::new());
    let (service, writer) = Service::start(store, rules, Site::default(), stop.clone()).await?;
    service.create_token("(database access)".into(), NewToken::new(Role::Admin), secret.clone()).await?;
    stop.cancel();
    writer.await?;
    Ok(Token { secret, target })
}

const TARGET_SETTING: &str = "target";

async fn check_kind(store: &Store, config: &Config) -> anyhow::Result<()> {
    let kind = if config.simulated { "simulated" } else { "real" };
    let stored = store.setting("kind", kind).await?;
    ensure!(stored == kind, "{} holds a {stored} inventory, not a {kind} one: name another with --db", config.database);
    Ok(())
}

async fn identity(
    store: &Store,
    config: &Config,
    address: SocketAddr,
    advertised: &[Address],
) -> anyhow::Result<Identity> {
    let (tls, now) = (config.tls.clone(), config.clock.now());
    let needs_ca = !tls.plain_text && tls.certificate.is_none() && tls.own_ca.is_none();
    let stored_ca = if needs_ca { Some(store.setting("ca", &tls::generate_ca(now)?).await?) } else { None };
    let mut names: Vec<_> = advertised.iter().map(|address| address.host().to_owned()).collect();
    names.extend(["localhost".into(), reachable(address).ip().to_string()]);
    let identity = Identity::new(tls, stored_ca, names, now)?;
    let target = Target { addresses: advertised.to_vec(), trusted_cas: identity.trusted_cas() };
    store.replace_setting(TARGET_SETTING, &target.to_string()).await?;
    Ok(identity)
}

async fn keep_current(identity: Arc<Identity>, clock: Clock) {
    let mut last_error = String::new();
    loop {
        tokio::time::sleep(CERTIFICATE_CHECK_INTERVAL).await;
        match identity.refresh(clock.now()).map_err(|error| format!("{error:#}")) {
            Ok(false) => {}
            Ok(true) => {
                last_error.clear();
                tracing::info!("loaded new certificates");
            }
            Err(error) if error == last_error => {}
            Err(error) => {
                tracing::error!(error, "cannot load the new certificates: keeping the old ones");
                last_error = error;
            }
        }
    }
}

fn own_address(listener: SocketAddr) -> anyhow::Result<Address> {
    let text = match listener.ip().is_unspecified() {
        true => format!("{}:{}", rustix::system::uname().nodename().to_string_lossy(), listener.port()),
        false => listener.to_string(),
    };
    text.parse().context("this machine's name will not do in a token: give one with --advertise")
}

/// Where this machine reaches the listener.
fn reachable(listener: SocketAddr) -> SocketAddr {
    match listener.ip() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => (Ipv4Addr::LOCALHOST, listener.port()).into(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => (Ipv6Addr::LOCALHOST, listener.port()).into(),
        _ => listener,
    }
}
