//! Logging in and out, and what a browser sees when it is turned away.

use std::{net::IpAddr, sync::Arc};

use axum::{
    Extension,
    body::Body,
    extract::State,
    response::{IntoResponse, Redirect, Response},
    routing::{MethodRouter, get},
};
use gpucensus_proto::token::Secret;
use http::{HeaderMap, StatusCode, Uri, header, uri::PathAndQuery};
use maud::{Markup, html};

use super::{Link, PAGES, layout, parts};
use crate::{
    Error, Service, access,
    http::{
        Problem,
        params::{Param, Params},
    },
    service::SESSION_LIFETIME,
};

pub const PATH: &str = "/login";
const TOKEN: Param = Param::text("token", "A read or admin token");
const CODE: Param = Param::text("code", "From a one-time link");
const NEXT: Param = Param::text("next", "The page to show afterwards");
/// Encoding can triple it, and it must still fit in a URL and in the form.
const MAX_NEXT_BYTES: usize = 8 << 10;
const MAX_FORM_BYTES: usize = 64 << 10;

/// The other end of a request that has shown no token.
#[derive(Clone, Copy)]
pub struct Client {
    pub address: IpAddr,
    pub tls: bool,
}

struct Attempt {
    service: Arc<Service>,
    client: Client,
    uri: Uri,
    headers: HeaderMap,
}

pub fn handlers() -> MethodRouter<Arc<Service>> {
    let arrive = async |State(service), Extension(client), uri, headers| {
        Attempt { service, client, uri, headers }.arrive().await
    };
    let submit = async |State(service), Extension(client), uri, headers, body| {
        Attempt { service, client, uri, headers }.submit(body).await
    };
    get(arrive).post(submit)
}

impl Attempt {
    async fn arrive(self) -> Response {
        let params = Params::parse(self.uri.query(), &[CODE, NEXT]).unwrap_or_default();
        let Some(code) = params.get(&CODE) else { return self.form(&params, None) };
        match self.service.redeem_login_code(code, self.client.address) {
            Ok(token) => self.enter(token.expose(), &params).await,
            Err(refusal) => self.form(&params, Some(refusal)),
        }
    }

    async fn submit(self, body: Body) -> Response {
        let bytes = axum::body::to_bytes(body, MAX_FORM_BYTES).await.unwrap_or_default();
        let params = Params::parse(str::from_utf8(&bytes).ok(), &[TOKEN, NEXT]).unwrap_or_default();
        self.enter(params.get(&TOKEN).unwrap_or_default(), &params).await
    }

    async fn enter(&self, token: &str, params: &Params) -> Response {
        let admitted = async {
            access::admit_viewer(&self.service, token, self.client.address).await?;
            token.parse::<Secret>().map_err(|error| Error::Unauthenticated(error.to_string()))
        };
        let session = match admitted.await {
            Ok(secret) => self.service.start_session(&secret),
            Err(refusal) => return self.form(params, Some(refusal)),
        };
        // Behind a proxy that adds TLS, the browser's own word shows it.
        let says = |name, start: &[u8]| self.headers.get(name).is_some_and(|it| it.as_bytes().starts_with(start));
        let secure = self.client.tls || says("origin", b"https:") || says("x-forwarded-proto", b"https");
        let value = format!("{session}{}", if secure { "; Secure" } else { "" });
        let cookie = cookie(&self.uri, &self.headers, &value, SESSION_LIFETIME.as_secs());
        (cookie, Redirect::to(own_page(params.get(&NEXT)).as_str())).into_response()
    }

    fn form(&self, params: &Params, refusal: Option<Error>) -> Response {
        let problem = refusal.map(Problem::from);
        let content = html! {
            form method="post" action=(PATH) {
                input type="hidden" name=(NEXT.name) value=[params.get(&NEXT)];
                label { "Token" input type="password" name=(TOKEN.name) required autofocus autocomplete="off"; }
                @if let Some(problem) = &problem { (parts::error(&problem.detail)) }
                button.primary { "Log in" }
            }
            p.muted { "An administrator makes a token with" }
            pre { "gpucensus token create --role read" }
        };
        notice(problem.map_or(StatusCode::OK, |it| it.status), "Log in", self.service.is_simulated(), &content)
    }
}

/// If the session cannot be ended, the cookie stays, so that the user can try again.
pub async fn log_out(State(service): State<Arc<Service>>, uri: Uri, headers: HeaderMap) -> Response {
    if let Some(session) = access::session(&uri, &headers)
        && let Err(error) = service.end_session(session).await
    {
        return turn_away(error.into(), &uri, &headers);
    }
    (cookie(&uri, &headers, "", 0), Redirect::to(PATH)).into_response()
}

/// Lax, so that a link in a ticket or a dashboard opens its page: no request with a cookie changes anything.
fn cookie(uri: &Uri, headers: &HeaderMap, value: &str, seconds: u64) -> [(header::HeaderName, String); 1] {
    let name = access::cookie_name(uri, headers);
    [(header::SET_COOKIE, format!("{name}={value}; Max-Age={seconds}; Path=/; HttpOnly; SameSite=Lax"))]
}

/// Never another site.
fn own_page(next: Option<&str>) -> PathAndQuery {
    let next = next.and_then(|next| next.parse::<PathAndQuery>().ok());
    let is_page = |next: &PathAndQuery| next.as_str().starts_with('/') && PAGES.iter().any(|it| it.path == next.path());
    next.filter(is_page).unwrap_or(PathAndQuery::from_static("/"))
}

/// A browser gets the login page or a page that says why not; any other client gets the problem document.
pub fn turn_away(problem: Problem, uri: &Uri, headers: &HeaderMap) -> Response {
    if !headers.get(header::ACCEPT).and_then(|it| it.to_str().ok()).is_some_and(|it| it.contains("text/html")) {
        return problem.into_response();
    }
    if problem.status == StatusCode::UNAUTHORIZED {
        let next = uri.path_and_query().map(PathAndQuery::as_str).filter(|it| (2..MAX_NEXT_BYTES).contains(&it.len()));
        return Redirect::to(&Link::to(PATH).set(NEXT.name, next.unwrap_or_default()).to_string()).into_response();
    }
    let content = html! { (parts::error(&problem.detail)) p { a href="/" { "Go to the overview" } } };
    notice(problem.status, problem.title(), false, &content)
}

fn notice(status: StatusCode, title: &str, simulated: bool, content: &Markup) -> Response {
    let body = html! { main.notice #content { (layout::brand()) section.panel { h1 { (title) } (content) } } };
    layout::document(status, title, simulated, &body)
}
