//! "Will it run?", for a job that is described. Reading a program's file is the command line's work.

use gpucensus_model::{
    Filter, Value, fields,
    filter::condition,
    hostlist,
    run::{FleetVerdict, Group},
};
use maud::{Markup, html};

use super::{Link, Page, Visit, controls, link::all_of, parts};
use crate::{
    Error,
    http::params::{ARCH, AT, CUDA, FILTER, MEMORY, OFFSET},
    query::run::CanRun,
};

const GROUPS_ON_A_PAGE: usize = 100;
const LONGEST_HOSTLIST: usize = 100_000;
/// Bytes. Every row's link repeats the filter.
const LONGEST_LINKED_FILTER: usize = 500;
const EXAMPLES: [(&str, [&str; 3]); 3] = [
    ("Ampere and Hopper code, with PTX for newer cards", ["8.0 9.0+PTX", "12.8", ""]),
    ("Hopper-only kernels that need 80 GB", ["sm_90a", "12.4", "80GB"]),
    ("Anything built with CUDA 13", ["", "13.0", ""]),
];

pub static PAGE: Page = Page {
    path: "/can-run",
    title: "Will it run?",
    subject: None,
    params: &[ARCH, CUDA, MEMORY, FILTER, OFFSET, AT],
    controls: |visit| {
        let boxes = html! {
            (controls::text(visit, &ARCH, "Built for", "8.0 8.6 9.0+PTX"))
            (controls::text(visit, &CUDA, "With CUDA", "12.8"))
            (controls::text(visit, &MEMORY, "Memory per GPU", "40GB"))
            (controls::filter(visit))
        };
        controls::form(visit, &[AT], "Check", &boxes)
    },
    content: |visit| Box::pin(content(visit)),
};

async fn content(visit: &Visit) -> Result<Markup, Error> {
    let (params, at) = (&visit.params, visit.at()?);
    if [ARCH, CUDA, MEMORY].iter().all(|param| params.get(param).is_none()) {
        return Ok(introduction(visit));
    }
    let (filter, offset) = (params.filter(visit.now)?, params.count(&OFFSET)?.unwrap_or(0));
    let scope = scope(&filter);
    let CanRun { verdict: answer, notes } = visit.service.can_run(params.job()?, filter, at).await?;
    let rows = html! {
        @for group in answer.groups.iter().skip(offset).take(GROUPS_ON_A_PAGE) {
            (row(visit, &answer, group, scope.as_deref()))
        }
    };
    let hosts = hostlist::fold(&answer.hosts);
    Ok(html! {
        div.toolbar { h2 #total {
            @if answer.gpus() == 0 { "There is no GPU to run it on" } @else {
                "It runs on " (parts::number(answer.runnable_gpus())) " of " (parts::counted(answer.gpus(), "GPU"))
            }
        } }
        (parts::notes(&notes))
        @if !answer.groups.is_empty() {
            section.panel.flush {
                (parts::table(["verdict", "model", "cc", "driver", "gpus", "where", "reason"], &rows))
            }
        }
        (parts::pager(visit, offset, GROUPS_ON_A_PAGE, answer.groups.len()))
        @if !hosts.is_empty() {
            section.panel {
                header {
                    h2 { "It runs on every GPU of " (parts::counted(answer.hosts.len(), "node")) }
                    @if hosts.len() <= LONGEST_HOSTLIST { button hidden data-copy="hosts" { "Copy as host list" } }
                }
                @if hosts.len() <= LONGEST_HOSTLIST { pre.hosts #hosts tabindex="0" { (hosts) } } @else {
                    p { code { "gpucensus can-run -o hostlist" } " lists them." }
                }
            }
        }
    })
}

/// A filter for the GPUs that are judged, if it is short enough for a link.
fn scope(filter: &Filter) -> Option<String> {
    let own = if filter.is_empty() { String::new() } else { format!("({filter})") };
    (own.len() <= LONGEST_LINKED_FILTER).then(|| all_of([&own, if filter.names_state() { "" } else { "state = ok" }]))
}

fn row(visit: &Visit, answer: &FleetVerdict, group: &Group, scope: Option<&str>) -> Markup {
    let shown = [
        (fields::MODEL, Value::from(&group.model)),
        (fields::CC, group.cc.into()),
        (fields::DRIVER, group.driver.into()),
    ];
    let [model, cc, driver] = shown.each_ref().map(|(field, value)| condition(field, value));
    // Where those three fields do not tell this group from another, only its nodes' names do.
    let alike = |other: &&Group| (&other.model, other.cc, other.driver) == (&group.model, group.cc, group.driver);
    let scope = scope.filter(|_| answer.groups.iter().filter(alike).count() == 1);
    html! {
        tr {
            td { (parts::badge(group.verdict.into())) }
            @for (field, value) in &shown { td { (parts::value("", field.kind(), value)) } }
            td { (parts::number(group.gpus)) }
            td { @match scope {
                Some(scope) => a href=(visit.nodes(&all_of([&model, &cc, &driver, scope])))
                    data-nodes=(group.nodes.len()) {
                    (parts::counted(group.nodes.len(), "node"))
                },
                None => (parts::nodes_link(visit, &group.nodes)),
            } }
            td.wrap { (parts::cut_at(&group.reason, 600)) }
        }
    }
}

fn introduction(visit: &Visit) -> Markup {
    let link = |values: [&str; 3]| -> Link {
        [ARCH, CUDA, MEMORY].iter().zip(values).fold(visit.here(), |link, (param, value)| link.set(param.name, value))
    };
    html! {
        section.panel.welcome {
            h2 { "Describe a job, and see where it runs" }
            p.muted { "Fill in any of the first three boxes. What you leave out is not judged." }
            ul { @for (words, values) in EXAMPLES { li { a href=(link(values)) { (words) } } } }
            p { "The command line reads the targets from the program itself:" }
            pre { "gpucensus can-run ./my-program" }
        }
    }
}
