//! Who may call what: one table, which every request passes before any handler sees it.

use std::net::IpAddr;

use http::{HeaderMap, Uri, header, uri::Authority};

use crate::{
    Error, Role,
    service::{Caller, Service},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Need {
    Nothing,
    /// A node's own secret.
    Node,
    /// A token of this role, or an admin's.
    Token(Role),
    /// A read token, an admin's, or a browser's session of either. Only for paths that change nothing.
    Viewer,
}

const JOIN: Need = Need::Token(Role::Join);
const READ: Need = Need::Token(Role::Read);
const ADMIN: Need = Need::Token(Role::Admin);

/// A path that ends in `*` stands for all that begin with it. A path that is not listed needs an admin.
pub static RULES: &[(&str, Need)] = &[
    ("/grpc.health.v1.Health/Check", Need::Nothing),
    ("/grpc.health.v1.Health/Watch", Need::Nothing),
    ("/grpc.reflection.v1.ServerReflection/ServerReflectionInfo", READ),
    ("/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo", READ),
    ("/gpucensus.v1.AgentService/Enrol", JOIN),
    ("/gpucensus.v1.AgentService/Stream", Need::Node),
    ("/gpucensus.v1.InventoryService/ListGpus", READ),
    ("/gpucensus.v1.InventoryService/CountGpus", READ),
    ("/gpucensus.v1.InventoryService/ListNodes", READ),
    ("/gpucensus.v1.InventoryService/Summarize", READ),
    ("/gpucensus.v1.InventoryService/FetchNodes", READ),
    ("/gpucensus.v1.ShowService/Show", READ),
    ("/gpucensus.v1.RunService/CanRun", READ),
    ("/gpucensus.v1.RunService/Targets", READ),
    ("/gpucensus.v1.RunService/PlanDriver", READ),
    ("/gpucensus.v1.AuditService/Audit", READ),
    ("/gpucensus.v1.AuditService/GetPolicy", READ),
    ("/gpucensus.v1.AuditService/ListSilences", READ),
    ("/gpucensus.v1.HistoryService/ListChanges", READ),
    ("/gpucensus.v1.HistoryService/Diff", READ),
    ("/gpucensus.v1.HistoryService/CardHistory", READ),
    ("/gpucensus.v1.TrustService/GetCa", READ),
    ("/gpucensus.v1.AdminService/Import", ADMIN),
    ("/gpucensus.v1.AdminService/EditNodes", ADMIN),
    ("/gpucensus.v1.AdminService/RenameNode", ADMIN),
    ("/gpucensus.v1.AdminService/DeleteNodes", ADMIN),
    ("/gpucensus.v1.AdminService/Label", ADMIN),
    ("/gpucensus.v1.AdminService/SetPolicy", ADMIN),
    ("/gpucensus.v1.AdminService/AddSilence", ADMIN),
    ("/gpucensus.v1.AdminService/EndSilence", ADMIN),
    ("/gpucensus.v1.AdminService/CreateToken", ADMIN),
    ("/gpucensus.v1.AdminService/ListTokens", ADMIN),
    ("/gpucensus.v1.AdminService/RevokeToken", ADMIN),
    ("/healthz", Need::Nothing),
    ("/readyz", Need::Nothing),
    ("/metrics", Need::Viewer),
    ("/api/v1/gpus", Need::Viewer),
    ("/api/v1/gpus/count", Need::Viewer),
    ("/api/v1/nodes", Need::Viewer),
    ("/api/v1/summary", Need::Viewer),
    ("/api/v1/changes", Need::Viewer),
    ("/api/v1/diff", Need::Viewer),
    ("/api/v1/history", Need::Viewer),
    ("/api/v1/audit", Need::Viewer),
    ("/api/v1/can-run", Need::Viewer),
    ("/api/v1/targets", Need::Viewer),
    ("/api/v1/plan-driver", Need::Viewer),
    ("/api/v1/openapi.json", Need::Viewer),
    ("/login", Need::Nothing),
    ("/logout", Need::Nothing),
    ("/assets/*", Need::Nothing),
    ("/", Need::Viewer),
    ("/gpus", Need::Viewer),
    ("/nodes", Need::Viewer),
    ("/node", Need::Viewer),
    ("/card", Need::Viewer),
    ("/audit", Need::Viewer),
    ("/changes", Need::Viewer),
    ("/can-run", Need::Viewer),
    ("/suggestions", Need::Viewer),
];

pub fn need_of(path: &str) -> Option<Need> {
    rule_for(path).map(|rule| rule.1)
}

pub(crate) fn rule_for(path: &str) -> Option<(&'static str, Need)> {
    let covers = |pattern: &str| pattern.strip_suffix('*').map_or(pattern == path, |prefix| path.starts_with(prefix));
    RULES.iter().find(|(pattern, _)| covers(pattern)).copied()
}

/// The caller, if the path needs one.
pub(crate) async fn admit(
    service: &Service,
    uri: &Uri,
    headers: &HeaderMap,
    from: IpAddr,
) -> Result<Option<Caller>, Error> {
    let need = need_of(uri.path()).unwrap_or(ADMIN);
    if need == Need::Nothing {
        return Ok(None);
    }
    if need == Need::Viewer
        && bearer(headers).is_none()
        && let Some(session) = session(uri, headers)
    {
        let caller = service.resume_session(session)?;
        return permit(&caller, need).map(|()| Some(caller));
    }
    let secret = bearer(headers).ok_or_else(|| {
        Error::Unauthenticated("this needs a token: send the header \"Authorization: Bearer TOKEN\"".into())
    })?;
    let caller = service.authenticate(secret, from).await.map_err(|refusal| match refusal {
        // After a restore, all the agents behind one proxy must learn that they need to enrol again.
        Error::OverLimit(_) if need == Need::Node => Error::node_was_reset(),
        refusal => refusal,
    })?;
    permit(&caller, need).map(|()| Some(caller))
}

/// For a token that was typed into the login page.
pub(crate) async fn admit_viewer(service: &Service, token: &str, from: IpAddr) -> Result<(), Error> {
    permit(&service.authenticate(token, from).await?, Need::Viewer)
}

/// Browsers keep one set of cookies for all ports of a host, and a demo must not log its user out of a real collector.
pub(crate) fn cookie_name(uri: &Uri, headers: &HeaderMap) -> String {
    let host = || Authority::try_from(headers.get(header::HOST)?.as_bytes()).ok();
    format!("gpucensus_{}", uri.port_u16().or_else(|| host()?.port_u16()).unwrap_or(0))
}

pub(crate) fn session<'a>(uri: &Uri, headers: &'a HeaderMap) -> Option<&'a str> {
    let start = cookie_name(uri, headers) + "=";
    let mut cookies = headers.get_all(header::COOKIE).iter().flat_map(|line| line.as_bytes().split(|&it| it == b';'));
    cookies.find_map(|cookie| str::from_utf8(cookie).ok()?.trim().strip_prefix(&start))
}

fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, secret) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(secret)
}

fn permit(caller: &Caller, need: Need) -> Result<(), Error> {
    let refusal = match (caller, need) {
        (_, Need::Viewer) => return permit(caller, READ),
        (_, Need::Nothing) | (Caller::Node(..), Need::Node) => return Ok(()),
        (Caller::Token(token), Need::Token(role)) if [role, Role::Admin].contains(&token.role) => return Ok(()),
        (Caller::Token(token), Need::Token(role)) => format!(
            "{} is a {} token, and this needs the {role} role: make one with `gpucensus token create --role {role}`",
            token.name, token.role
        ),
        (Caller::Token(_), Need::Node) => "only a node's own secret may report: enrol first".into(),
        (Caller::Node(..), Need::Token(_)) => "a node's secret may only report: use a token".into(),
    };
    Err(Error::Forbidden(refusal))
}
