//! `gpucensus-agent doctor`: checks what an agent with these settings needs, and changes nothing.

use std::{
    io::{self, Write},
    process::ExitCode,
};

use gpucensus_model::{GpuState, ProblemCode, Report, Severity, faults, printable};
use gpucensus_proto::{
    token::{Secret, Token},
    v1::{self, agent_service_client::AgentServiceClient},
};
use rustix::fs::Access;
use tonic::{Code, Status};

use crate::{
    Settings,
    probe::{Depth, Prober},
    state::StateFolder,
    stream::{Credentials, GREETING_TIMEOUT, Route, within},
};

#[derive(Default)]
struct Checks {
    failed: bool,
}

impl Checks {
    fn record(&mut self, subject: &str, outcome: Result<String, String>) {
        self.failed |= outcome.is_err();
        let (mark, words) = outcome.map_or_else(|words| ("FAIL", words), |words| ("ok", words));
        print(mark, subject, &words);
    }
}

fn print(mark: &str, subject: &str, words: &str) {
    let _ = writeln!(io::stdout(), "{mark:<4}  {subject:<11}  {}", printable(words));
}

/// Exits with 1 if a check fails.
pub async fn run(settings: Settings) -> anyhow::Result<ExitCode> {
    let (mut checks, folder) = (Checks::default(), settings.state);
    let mut prober = Prober::new(settings.probe)?;
    // Beside a running agent it keeps the same rules: no probe while paused, and none on top of a stuck one.
    prober.eyes.lock = Some(folder.probe_lock()).filter(|lock| rustix::fs::access(&lock.0, Access::WRITE_OK).is_ok());
    prober.eyes.pause_file = Some(folder.pause_file());
    let report = prober.probe(Depth::Full).await;
    check_node(&mut checks, &report);
    checks.record("state", check_folder(&folder));
    match Credentials::load(folder, report.node, settings.join, settings.collectors) {
        Ok(credentials) => check_collector(&mut checks, &credentials).await,
        Err(error) => checks.record("enrolment", Err(format!("{error:#}"))),
    }
    Ok(ExitCode::from(u8::from(checks.failed)))
}

fn check_node(checks: &mut Checks, report: &Report) {
    use ProblemCode::*;
    let subject_of = |code: &str| match code.parse() {
        Ok(NoDriver | DriverTooOld | FabricManager | ProbeHung | ProbeCrashed | ProbePaused) => "driver",
        Ok(DriverMismatch | StubLibrary | NvmlFailed | CudaFailed) => "libraries",
        Ok(PermissionDenied | DevicesLost) => "permissions",
        Ok(ToolkitsHung) => "toolkits",
        _ => "gpus",
    };
    let usable = report.gpus.iter().filter(|gpu| gpu.state == GpuState::Ok);
    // Only what a working GPU proves is called fine.
    let proven = report.gpus.iter().any(|gpu| gpu.state.works() && gpu.spec.is_nvidia());
    let fine = [
        ("driver", report.system.driver.map(|version| format!("version {version}"))),
        ("libraries", proven.then(|| "they load and answer".to_owned())),
        ("permissions", proven.then(|| "this account can open the GPUs".to_owned())),
        ("toolkits", None),
        (
            "gpus",
            (usable.clone().count() == report.gpus.len() && !report.partial)
                .then(|| format!("{} usable", usable.count())),
        ),
    ];
    let diagnoses = faults::diagnose(&report.gpus, &report.problems);
    for (subject, words) in fine {
        let own: Vec<_> = diagnoses.iter().filter(|diagnosis| subject_of(diagnosis.fault.code) == subject).collect();
        if let Some(words) = words.filter(|_| own.is_empty()) {
            checks.record(subject, Ok(words));
        }
        for diagnosis in own {
            let words = diagnosis.to_string();
            match (diagnosis.problem, diagnosis.severity) {
                (Some(problem), _) if problem.is(NoGpu) => checks.record(subject, Ok(words)),
                (None, Severity::Info) => checks.record(subject, Ok(words)),
                (None, Severity::Warning) => print("warn", subject, &words),
                _ => checks.record(subject, Err(words)),
            }
        }
    }
}

fn check_folder(folder: &StateFolder) -> Result<String, String> {
    let nearest = folder.path.ancestors().find(|path| path.exists()).unwrap_or(".".as_ref());
    match rustix::fs::access(nearest, Access::WRITE_OK | Access::EXEC_OK) {
        Ok(()) => Ok(format!("{} can be written", folder.path.display())),
        Err(error) => Err(format!("{}: {error}", folder.unusable())),
    }
}

async fn check_collector(checks: &mut Checks, credentials: &Credentials) {
    let (mut reached, mut failures) = (Vec::new(), Vec::new());
    for route in credentials.routes() {
        match route.connect(&Secret::generate()).await {
            Ok(_) => reached.push(route),
            Err(error) => failures.push(error.to_string()),
        }
    }
    let Some(route) = reached.first() else {
        return failures.into_iter().for_each(|failure| checks.record("collector", Err(failure)));
    };
    let others = if failures.is_empty() { String::new() } else { format!(" (but {})", failures.join("; ")) };
    checks.record("collector", Ok(format!("{} answers{others}", route.address)));
    let tls = if route.target.trusted_cas.is_empty() {
        "off, as the token says"
    } else {
        "the certificate is from the pinned CA"
    };
    checks.record("tls", Ok(tls.into()));
    checks.record("enrolment", check_enrolment(credentials, &reached).await);
}

async fn check_enrolment(credentials: &Credentials, reached: &[Route]) -> Result<String, String> {
    // `None` if any collector in reach accepts the token.
    let refused = async |token: &Token, call| {
        let mut why = Err("no collector in reach speaks TLS, as this node's secret or join token demands".to_owned());
        for route in credentials.routes_for(token).iter().filter(|route| reached.contains(route)) {
            why = refusal(route, &token.secret, call).await;
            if why == Ok(None) {
                break;
            }
        }
        why
    };
    let saved = credentials.saved();
    for token in &saved {
        if refused(token, Call::Stream).await?.is_none() {
            return Ok("the collector knows this node's secret".into());
        }
    }
    let state = if saved.is_empty() { "not enrolled yet" } else { "the collector does not know this node's secret" };
    let join = credentials.join_token().map_err(|error| format!("{state}, and {error:#}"))?;
    match refused(&join, Call::Enrol).await? {
        None => Ok(format!("{state}; the join token is valid, so the agent will ask to enrol as {}", credentials.node)),
        Some(why) => Err(format!(
            "{state}, and the join token is refused ({why}): make one with `gpucensus token create --role join`"
        )),
    }
}

#[derive(Clone, Copy)]
enum Call {
    Stream,
    Enrol,
}

/// Sends an empty request, which the collector turns down only after it has accepted the secret. A real one would
/// spend the token, or displace the running agent.
async fn refusal(route: &Route, secret: &Secret, call: Call) -> Result<Option<String>, String> {
    let mut client = AgentServiceClient::new(route.connect(secret).await.map_err(|error| error.to_string())?);
    let answer: Result<(), Status> = within(GREETING_TIMEOUT, async {
        match call {
            Call::Enrol => client.enrol(v1::EnrolRequest::default()).await.map(drop),
            Call::Stream => client.stream(tokio_stream::empty()).await?.into_inner().message().await.map(drop),
        }
    })
    .await;
    let Err(status) = answer else { return Ok(None) };
    match status.code() {
        Code::InvalidArgument => Ok(None),
        Code::Unauthenticated | Code::PermissionDenied => Ok(Some(status.message().into())),
        _ => Err(format!("the collector cannot say ({}): see its log", status.message())),
    }
}
