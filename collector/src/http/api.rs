//! `/api/v1`: one table of endpoints, from which both the routes and the OpenAPI document come.

use std::sync::Arc;

use axum::{
    body::Body,
    extract::State,
    response::Response,
    routing::{MethodRouter, get},
};
use futures_util::{StreamExt, stream};
use gpucensus_model::{
    Change, Finding, Severity, hostlist,
    run::targets::Coverage,
    sheet::{Column, Encoding, Writer},
    time,
};
use http::Uri;

use super::{
    Problem,
    body::{self, TOTAL, media_type, respond},
    params::{
        ARCH, AT, COLUMNS, CUDA, FILTER, FORMAT, KIND, LIMIT, MEMORY, MIN_GPUS, OFFSET, PEERS_BY, Param, Params,
        SEVERITY, SINCE, SORT, UNTIL,
    },
};
use crate::{
    Audited, Changes, ChangesQuery, Error, Service, Trend,
    query::{Answer, Listing, Notes, Query, run::Groups},
};

const BY: Param = Param::text("by", "Fields to group by; model, cc and memory_nominal unless given");
const NODES_FORMAT: Param = Param::one_of("format", &["json", "csv", "hostlist"], FORMAT.help);
const TREND_SINCE: Param = Param::text("since", "Gives a trend from then on, with a first column `time`");
const EVERY: Param = Param::text("every", "The step of the trend; `1w` unless given");
const NEWEST: Param = Param::count("limit", "Only the newest changes, this many");
const CHANGES_AT: Param = Param::text("at", "The same as `until`");
const FROM: Param = Param::text("from", "The earlier time, such as `7d`").required();
const TO: Param = Param::text("to", "The later time; now unless given");
const NATIVE: Param = Param::one_of("native", &["true", "false"], "One target for each capability, not the fewest");
const DRIVER: Param = Param::text("driver", "A branch such as 620, or a whole version").required();
const CARD: Param = Param::text("card", "A UUID or a serial number").required();

pub struct Endpoint {
    pub path: &'static str,
    pub summary: &'static str,
    pub params: &'static [Param],
    pub gives: Gives,
    pub handler: MethodRouter<Arc<Service>>,
}

/// An array of these, but for `Count`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::IntoStaticStr)]
pub enum Gives {
    Gpu,
    Count,
    Node,
    Group,
    Change,
    Finding,
    Verdict,
    Build,
    Step,
}

#[rustfmt::skip]
pub fn endpoints() -> [Endpoint; 11] {
    use Gives::*;
    [
        endpoint("/api/v1/gpus", "List GPUs", &[FILTER, COLUMNS, SORT, OFFSET, LIMIT, AT, FORMAT], Gpu, gpus),
        endpoint("/api/v1/gpus/count", "Count GPUs, whatever their state", &[FILTER, AT], Count, count),
        endpoint("/api/v1/nodes", "List nodes", &[FILTER, MIN_GPUS, COLUMNS, SORT, OFFSET, LIMIT, AT, NODES_FORMAT], Node, nodes),
        endpoint("/api/v1/summary", "Total the capacity, in groups", &[FILTER, BY, COLUMNS, SORT, OFFSET, LIMIT, AT, TREND_SINCE, EVERY, FORMAT], Group, summary),
        endpoint("/api/v1/changes", "List changes, oldest first", &[FILTER, KIND, SINCE, UNTIL, CHANGES_AT, NEWEST, FORMAT], Change, changes),
        endpoint("/api/v1/diff", "List the net changes between two times", &[FILTER, FROM, TO, FORMAT], Change, diff),
        endpoint("/api/v1/history", "List one card's changes, oldest first", &[CARD, FORMAT], Change, history),
        endpoint("/api/v1/audit", "List findings, worst first", &[FILTER, PEERS_BY, SEVERITY, AT, LIMIT, NODES_FORMAT], Finding, findings),
        endpoint("/api/v1/can-run", "Say on which GPUs a job will run", &[ARCH, CUDA, MEMORY, FILTER, AT, NODES_FORMAT], Verdict, can_run),
        endpoint("/api/v1/targets", "Give the compiler targets that cover the fleet", &[NATIVE, FILTER, AT, FORMAT], Build, targets),
        endpoint("/api/v1/plan-driver", "Say what a driver would do to each node", &[DRIVER, FILTER, AT, NODES_FORMAT], Step, plan_driver),
    ]
}

fn endpoint<F: Future<Output = Result<Response, Error>> + Send + 'static>(
    path: &'static str,
    summary: &'static str,
    params: &'static [Param],
    gives: Gives,
    answer: fn(Arc<Service>, Params) -> F,
) -> Endpoint {
    let handler = get(move |State(service), uri: Uri| async move {
        answer(service, Params::parse(uri.query(), params)?).await.map_err(Problem::from)
    });
    Endpoint { path, summary, params, gives, handler }
}

async fn gpus(service: Arc<Service>, params: Params) -> Result<Response, Error> {
    list(&service, &params, Listing::Gpus).await
}

async fn count(service: Arc<Service>, params: Params) -> Result<Response, Error> {
    let now = service.now();
    let count = service.count(params.filter(now)?, params.time(&AT, now)?).await?;
    Ok(noted(respond(body::JSON, format!("{{\"gpus\":{}}}\n", count.gpus)), &count.notes, None))
}

async fn nodes(service: Arc<Service>, params: Params) -> Result<Response, Error> {
    let (listing, now) = (Listing::Nodes { min_gpus: params.count(&MIN_GPUS)? }, service.now());
    if params.get(&NODES_FORMAT) != Some("hostlist") {
        return list(&service, &params, listing).await;
    }
    let query = Query { columns: vec!["node".into()], ..params.query(listing, now)? };
    let answer = service.answer(query, params.time(&AT, now)?).await?;
    Ok(noted(host_list(answer.rows().map(|row| row[0].to_string())), &answer.notes, Some(answer.total)))
}

fn host_list(names: impl IntoIterator<Item: AsRef<str>>) -> Response {
    let mut list = hostlist::fold(names);
    list.extend((!list.is_empty()).then_some('\n'));
    respond(body::TEXT, list)
}

async fn can_run(service: Arc<Service>, params: Params) -> Result<Response, Error> {
    let now = service.now();
    Ok(groups(&params, &service.can_run(params.job()?, params.filter(now)?, params.time(&AT, now)?).await?.into()))
}

async fn targets(service: Arc<Service>, params: Params) -> Result<Response, Error> {
    let (now, coverage) =
        (service.now(), if params.get(&NATIVE) == Some("true") { Coverage::Exact } else { Coverage::Fewest });
    Ok(groups(&params, &service.targets(coverage, params.filter(now)?, params.time(&AT, now)?).await?))
}

async fn plan_driver(service: Arc<Service>, params: Params) -> Result<Response, Error> {
    let (now, wanted) = (service.now(), params.read(&DRIVER, str::parse)?.expect("it is required"));
    Ok(groups(&params, &service.plan_driver(wanted, params.filter(now)?, params.time(&AT, now)?).await?))
}

fn groups(params: &Params, answer: &Groups) -> Response {
    let mut response = match params.get(&NODES_FORMAT) {
        Some("hostlist") => host_list(&answer.hosts),
        _ => respond(media_type(params.encoding()), answer.encode(params.encoding())),
    };
    response.headers_mut().insert(body::HOLDS, body::ascii(&answer.holds.to_string()));
    response.headers_mut().insert(body::CONCLUSION, body::ascii(&answer.conclusion));
    noted(response, &answer.notes, Some(answer.rows.len()))
}

async fn summary(service: Arc<Service>, params: Params) -> Result<Response, Error> {
    let (listing, now) = (Listing::Summary { by: params.list(&BY), total: false }, service.now());
    let trend = match (params.time(&TREND_SINCE, now)?, params.read(&EVERY, time::parse_span)?) {
        (Some(since), every) => Trend { since, every: every.unwrap_or(Trend::USUAL_STEP) },
        (None, None) => return list(&service, &params, listing).await,
        (None, Some(_)) => return Err(Error::Invalid("every is the step of a trend: give since too".into())),
    };
    Ok(rows(service.trend(params.query(listing, now)?, trend, params.time(&AT, now)?).await?, params.encoding()))
}

async fn list(service: &Service, params: &Params, listing: Listing) -> Result<Response, Error> {
    let now = service.now();
    Ok(rows(service.answer(params.query(listing, now)?, params.time(&AT, now)?).await?, params.encoding()))
}

fn rows(mut answer: Answer, encoding: Encoding) -> Response {
    let (notes, total) = (std::mem::take(&mut answer.notes), answer.total);
    noted(respond(media_type(encoding), body::pieces(answer.into_chunks(encoding))), &notes, Some(total))
}

async fn changes(service: Arc<Service>, params: Params) -> Result<Response, Error> {
    let (now, encoding) = (service.now(), params.encoding());
    let until = [params.time(&UNTIL, now)?, params.time(&CHANGES_AT, now)?].into_iter().flatten().min();
    let (since, newest) = (params.time(&SINCE, now)?, params.count(&NEWEST)?);
    let mut cursor = service
        .changes(ChangesQuery { filter: params.filter(now)?, node: None, kinds: params.kinds()?, since, until, newest })
        .await?;
    // The first page is read here, so that a failure can still have its own status. A later one breaks off the body.
    let (notes, mut first) = (cursor.notes.clone(), Vec::new());
    let mut writer = Writer::begin(encoding, &Change::COLUMNS, &mut first);
    write_changes(&mut writer, &service.next_changes(&mut cursor).await?.unwrap_or_default(), &mut first);
    let rest = stream::try_unfold(Some((service, cursor, writer)), async |state| {
        let Some((service, mut cursor, mut writer)) = state else { return Ok::<_, Error>(None) };
        let mut piece = Vec::new();
        let Some(changes) = service.next_changes(&mut cursor).await? else {
            writer.end(&mut piece);
            return Ok(Some((piece, None)));
        };
        write_changes(&mut writer, &changes, &mut piece);
        Ok(Some((piece, Some((service, cursor, writer)))))
    });
    Ok(noted(respond(media_type(encoding), Body::from_stream(stream::iter([Ok(first)]).chain(rest))), &notes, None))
}

async fn diff(service: Arc<Service>, params: Params) -> Result<Response, Error> {
    let now = service.now();
    let from = params.time(&FROM, now)?.unwrap_or(now);
    let changes = service.diff(from, params.time(&TO, now)?, params.filter(now)?).await?;
    Ok(all_changes(params.encoding(), &changes))
}

async fn history(service: Arc<Service>, params: Params) -> Result<Response, Error> {
    let card = params.get(&CARD).unwrap_or_default();
    Ok(all_changes(params.encoding(), &service.card_history(card).await?))
}

fn all_changes(encoding: Encoding, Changes { changes, notes }: &Changes) -> Response {
    let mut out = Vec::new();
    let mut writer = Writer::begin(encoding, &Change::COLUMNS, &mut out);
    write_changes(&mut writer, changes, &mut out);
    writer.end(&mut out);
    noted(respond(media_type(encoding), out), notes, None)
}

fn write_changes(writer: &mut Writer, changes: &[Change], out: &mut Vec<u8>) {
    changes.iter().for_each(|change| writer.row(&change.values(), out));
}

async fn findings(service: Arc<Service>, params: Params) -> Result<Response, Error> {
    let (mut query, limit) = (params.audit(service.now())?, params.count(&LIMIT)?.unwrap_or(usize::MAX));
    if params.get(&NODES_FORMAT) == Some("hostlist") {
        query.severity.get_or_insert(Severity::Warning);
        let Audited { audit, notes } = service.audit(query).await?;
        return Ok(noted(host_list(audit.nodes_with_findings()), &notes, Some(audit.findings.len())));
    }
    let Audited { audit, notes } = service.audit(query).await?;
    let (encoding, findings) = (params.encoding(), &audit.findings[..audit.findings.len().min(limit)]);
    let mut out = Vec::new();
    if encoding == Encoding::Json {
        serde_json::to_writer(&mut out, findings).expect("writing to memory succeeds");
        out.push(b'\n');
    } else {
        let mut writer = Writer::begin(encoding, &Finding::CSV_COLUMNS.map(Column::from), &mut out);
        findings.iter().for_each(|finding| writer.row(&finding.csv_row(), &mut out));
    }
    Ok(noted(respond(media_type(encoding), out), &notes, Some(audit.findings.len())))
}

fn noted(mut response: Response, notes: &Notes, total: Option<usize>) -> Response {
    response.headers_mut().extend(total.map(|total| (TOTAL, total.into())));
    response.headers_mut().extend(body::headers_of(notes));
    response
}
