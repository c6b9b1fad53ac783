//! Drivers and container toolkits that a security bulletin says to replace.

use gpucensus_model::{
    DriverVersion, Node, Severity,
    bulletins::{BULLETINS_DATE, Bulletin, Exposure, KNOWN, Product, Score},
    counted,
    drivers::Branch,
};
use jiff::civil::Date;

use super::software;
use crate::audit::{
    case::{Cases, Cause, Gap, Opening, group},
    hit::Hit,
};

pub const DRIVER: &str = "driver_vulnerable";
pub const TOOLKIT: &str = "container_toolkit_vulnerable";

/// `added` are the policy's. One of them replaces a known bulletin of the same number.
pub fn check(nodes: &[Hit<'_>], added: &[Bulletin], day: Date, cases: &mut Cases) {
    let known = KNOWN.iter().filter(|known| !added.iter().any(|it| (&it.id, it.product) == (&known.id, known.product)));
    let bulletins: Vec<_> = known.chain(added).filter(|bulletin| bulletin.date <= day).collect();

    let (mut found, mut other_numbering) = (Vec::new(), Vec::new());
    for &hit in nodes {
        let system = &hit.node.system;
        found.extend(system.container_toolkit.map(|version| ((Product::ContainerToolkit, version, None), hit)));
        match system.driver.filter(|_| software::cards(hit.node).next().is_some()) {
            Some(version) if has_linux_numbering(hit.node, version) => {
                found.push(((Product::Driver, version, software::last_branch(hit.node)), hit));
            }
            Some(_) => other_numbering.push(hit),
            None => {}
        }
    }
    for ((product, version, last_branch), hits) in group(found) {
        let own = || bulletins.iter().copied().filter(move |bulletin| bulletin.product == product);
        let exposures: Vec<_> = own().filter_map(|bulletin| bulletin.exposure(version)).collect();
        if let Some(cause) = cause(product, version, &exposures) {
            cases.add(cause.advice(advice(version, &own().collect::<Vec<_>>(), last_branch, day)).on(hits));
        }
    }
    let reason = "the bulletins are for Linux's own driver, and vGPU, Jetson and Windows number theirs differently";
    cases.cannot_check(Gap { reason, rule: DRIVER.into(), subject: "for security bulletins".into() }, other_numbering);
}

fn has_linux_numbering(node: &Node, version: DriverVersion) -> bool {
    let mentions =
        |text: &Option<gpucensus_model::Text>, word| text.as_ref().is_some_and(|it| it.to_lowercase().contains(word));
    // Since branch 580, Linux's releases with two numbers have three digits in the second, and Windows' two.
    let looks_like_windows = match *version.numbers() {
        [first, second] => first != version.branch() || (first >= 580 && second < 100),
        [first, ..] => first != version.branch(),
        [] => false,
    };
    let is_windows =
        looks_like_windows || mentions(&node.system.os, "windows") || mentions(&node.system.kernel, "microsoft");
    let is_vgpu =
        node.gpus.iter().any(|gpu| gpu.spec.is_vgpu_host() || gpu.spec.virtualization.as_deref() == Some("vgpu"));
    let is_a_known_line = version.facts().is_some() || version.branch() > Branch::newest().number;
    is_a_known_line && version.numbers().len() > 1 && !is_windows && !is_vgpu
}

fn cause(product: Product, version: DriverVersion, exposures: &[Exposure<'_>]) -> Option<Cause> {
    let worst = exposures.iter().map(|exposure| exposure.score).max()?;
    let severity = if worst >= Score::HIGH { Severity::Warning } else { Severity::Info };
    let (rule, name) = match product {
        Product::Driver => (DRIVER, "driver"),
        Product::ContainerToolkit => (TOOLKIT, "container toolkit"),
    };
    let listed = |has_fix: bool| {
        let those = exposures.iter().filter(|exposure| exposure.fixed.is_some() == has_fix);
        let named: Vec<_> = those.map(|exposure| format!("{} ({})", exposure.bulletin.id, exposure.score)).collect();
        (!named.is_empty()).then(|| named.join(", "))
    };
    let facts = [
        listed(true).map(|list| format!("NVIDIA's bulletins, with their scores: {list}")),
        listed(false).map(|list| format!("bulletins for which branch {} got no fix: {list}", version.branch())),
        Some(format!("this release knows the bulletins up to {BULLETINS_DATE}")),
    ];
    let message = format!(
        "{name} {version}, which is exposed to {}; the worst score is {worst}",
        counted(exposures.len(), "security bulletin")
    );
    Some(Cause::new(rule, severity, Opening::RUNS, message).facts(facts.into_iter().flatten()))
}

/// Names the oldest version that no bulletin concerns, on a supported branch if one drives the node's cards.
fn advice(version: DriverVersion, bulletins: &[&Bulletin], last_branch: Option<u16>, day: Date) -> String {
    let fixes = bulletins.iter().flat_map(|bulletin| &bulletin.fixes).map(|fix| fix.version);
    let fits = |fixed: &DriverVersion| *fixed > version && last_branch.is_none_or(|last| fixed.branch() <= last);
    let is_clean = |fixed: &DriverVersion| bulletins.iter().all(|bulletin| bulletin.exposure(*fixed).is_none());
    let has_ended = |fixed: &DriverVersion| fixed.facts().is_some_and(|branch| !branch.is_supported_on(day));
    let is_on_another_branch = |fixed: &DriverVersion| fixed.branch() != version.branch();
    let best = fixes.filter(fits).filter(is_clean).min_by_key(|it| (is_on_another_branch(it), has_ended(it), *it));
    match (best, last_branch) {
        (Some(fixed), _) => format!("Install {fixed} or later."),
        (None, Some(last)) => format!(
            "No driver with all the fixes drives these cards, whose last branch is {last}. Limit who may use the node."
        ),
        (None, None) => "No version is known to have all the fixes: see NVIDIA's bulletins.".into(),
    }
}
