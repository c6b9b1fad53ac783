//! From what each source said to each card's state and the node's problems. Pure, so the same look gives the same report.

use gpucensus_model::{CudaVersion, DriverVersion, Gpu, GpuState, Problem, Report, System, Text, faults};

use super::{
    Look,
    finding::{Card, Failure, Reading, Source},
    join::{Views, join},
    problems::{self, Versions},
};

type Verdict = (GpuState, Option<Problem>);

/// The report of `look`, without name and labels. `earlier` is the last report, for cards that have left since.
pub fn diagnose(look: &Look, earlier: &Earlier) -> Report {
    let cards = join(look);
    let case = Case::new(look, &cards);
    let mut report = Report { system: case.system(), problems: case.node_problems(), ..Report::default() };
    for views in &cards {
        let (state, problem) = case.verdict(views);
        report.problems.extend(problem.map(|problem| problem.on_gpu(views.gpu.pci)));
        let mut gpu = Gpu { state, ..views.gpu.clone() };
        earlier
            .0
            .iter()
            .filter(|(known, _)| known.uuid.is_some() && known.uuid == views.gpu.uuid)
            .for_each(|(known, _)| gpu.keep_lasting(known));
        report.gpus.push(gpu);
    }
    let departed = case.departed(earlier);
    report.partial = case.may_have_missed(departed.len());
    if report.partial {
        report.problems.extend(case.nameless.iter().map(|failure| case.card_problem(Source::Nvml, failure)));
    }
    for gpu in departed {
        report.problems.push(problems::lost().on_gpu(gpu.pci));
        report.gpus.push(Gpu { state: GpuState::Lost, ..gpu.clone() });
    }
    report.gpus.sort_by_key(|gpu| (gpu.pci, gpu.index));
    if look.paused {
        report.problems.push(problems::paused());
    }
    if look.bus.hung || look.host.hung {
        report.problems.push(problems::files_hung());
    }
    // A card that cannot be asked whether it is still there is not known to work.
    if look.bus.hung {
        report.partial = true;
        report.gpus.iter_mut().filter(|gpu| gpu.state.works()).for_each(|gpu| gpu.state = GpuState::Unknown);
    }
    report.problems.dedup();
    if report.gpus.is_empty() && report.problems.is_empty() {
        report.problems.push(problems::no_gpu());
    }
    report.problems.extend(look.host.toolkits_hung.then(problems::toolkits_hung));
    report.settle();
    report
}

/// The cards that this process has seen, each with whether the PCI bus ever showed it.
#[derive(Debug, Default)]
pub struct Earlier(Vec<(Gpu, bool)>);

impl Earlier {
    pub fn update(&mut self, look: &Look, report: &Report) {
        for gpu in report.gpus.iter().filter(|gpu| gpu.uuid.is_some() || gpu.pci.is_some()) {
            let on_bus = gpu.pci.is_some_and(|pci| look.bus.card(pci).is_some());
            if gpu.state == GpuState::Lost && self.0.iter().any(|(known, _)| same_card_or_slot(known, gpu)) {
                continue;
            }
            self.0.retain(|(known, _)| !same_card_or_slot(known, gpu));
            self.0.push((gpu.clone(), on_bus));
        }
    }
}

fn same_card_or_slot(one: &Gpu, other: &Gpu) -> bool {
    one.pci.is_some() && one.pci == other.pci || one.uuid.is_some() && one.uuid == other.uuid
}

struct Case<'a> {
    look: &'a Look,
    cards: &'a [Views<'a>],
    nvml_failure: Option<&'a Failure>,
    cuda_failure: Option<&'a Failure>,
    /// Of the cards that NVML counts but cannot name.
    nameless: Vec<Failure>,
    nameless_in_cuda: Vec<Failure>,
    /// The cards on the driver that NVML does not list, which are the ones it could not name, if any.
    unnamed: usize,
    versions: Versions,
}

impl<'a> Case<'a> {
    fn new(look: &'a Look, cards: &'a [Views<'a>]) -> Self {
        let failure = |reading: &'a Option<Reading>| reading.as_ref()?.failure.as_ref();
        let unjoined = |reading: &Option<Reading>, joined: &dyn Fn(&Card) -> bool| {
            let cards = reading.iter().flat_map(|reading| reading.cards.values()).filter(|card| !joined(card));
            cards
                .map(|card| card.failure.clone().unwrap_or_else(|| Failure::Error("it gives no address".into())))
                .collect()
        };
        let on_driver = |views: &&Views| views.bus.is_none_or(|card| card.is_on_nvidia_driver());
        let driver = look.nvml.as_ref().and_then(|it| it.driver).or(look.bus.module.as_ref().and_then(|it| it.version));
        let of_branch = || driver.and_then(DriverVersion::facts).map(|branch| branch.cuda);
        let level = |reading: &Option<Reading>| -> Option<CudaVersion> { reading.as_ref()?.cuda };
        Self {
            look,
            cards,
            nvml_failure: failure(&look.nvml),
            cuda_failure: failure(&look.cuda),
            nameless: unjoined(&look.nvml, &|card| cards.iter().any(|views| views.nvml == Some(card))),
            nameless_in_cuda: unjoined(&look.cuda, &|card| card.is_identified()),
            unnamed: cards.iter().filter(|views| views.nvml.is_none()).filter(on_driver).count(),
            versions: Versions { driver, cuda: level(&look.nvml).or(level(&look.cuda)).or_else(of_branch) },
        }
    }

    fn system(&self) -> System {
        let open = self.look.bus.module.as_ref().and_then(|module| module.open);
        System {
            driver: self.versions.driver,
            cuda: self.versions.cuda,
            kernel_module: open.map(|open| Text::const_new(if open { "open" } else { "proprietary" })),
            ..self.look.host.system.clone()
        }
    }

    /// Nothing suggests an NVIDIA GPU, so libraries that find none are no fault.
    fn expects_no_nvidia(&self) -> bool {
        let Look { bus, host, .. } = self.look;
        let finds_none = |failure: &Failure| {
            matches!(failure, Failure::NoLibrary(_) | Failure::NotLoaded | Failure::NoDevice | Failure::Stub)
        };
        let nothing_there = !bus.has_nvidia() && !host.gpu_off_bus && bus.visible && bus.module.is_none();
        nothing_there
            && self.cards.iter().all(|views| views.bus.is_some())
            && [self.nvml_failure, self.cuda_failure].into_iter().flatten().all(finds_none)
    }

    /// A Jetson, which needs no NVML.
    fn cuda_is_enough(&self) -> bool {
        let integrated = |views: &Views| views.cuda.is_some() && views.gpu.spec.integrated == Some(true);
        !self.cards.is_empty()
            && self.cards.iter().all(integrated)
            && !self.nvml_failure.is_some_and(Failure::cut_short)
    }

    /// Each card that NVML lists says itself why CUDA cannot use it, as on a vGPU host.
    fn flags_rule_out_cuda(&self) -> bool {
        let mut listed = self.cards.iter().filter(|views| views.nvml.is_some()).peekable();
        listed.peek().is_some() && listed.all(|views| faults::state_by_flags(&views.gpu) == GpuState::Unusable)
    }

    /// One cause gives one problem: where both libraries fail, NVML's error says more.
    fn node_problems(&self) -> Vec<Problem> {
        let bus = &self.look.bus;
        if bus.would_load_module() {
            let unbound = bus.cards.iter().any(|card| card.is_nvidia() && card.driver.is_none());
            return unbound.then(problems::no_module).into_iter().collect();
        }
        if self.expects_no_nvidia() {
            return Vec::new();
        }
        // A reset is asked for card by card.
        let is_the_nodes = |failure: &&Failure| **failure != Failure::ResetRequired || self.cards.is_empty();
        let nvml = self.nvml_failure.filter(|_| !self.cuda_is_enough());
        // Where NVML works, cards that CUDA does not see are judged one by one.
        let cuda = self.cuda_failure.filter(|failure| match failure {
            Failure::NoDevice => false,
            Failure::FabricNotReady => true,
            _ if self.flags_rule_out_cuda() => false,
            Failure::Stub => true,
            _ => nvml.is_none(),
        });
        let failures = [(Source::Nvml, nvml.filter(is_the_nodes)), (Source::Cuda, cuda)];
        failures.into_iter().filter_map(|(source, failure)| Some(self.source_problem(source, failure?))).collect()
    }

    fn source_problem(&self, source: Source, failure: &Failure) -> Problem {
        let both_fail = self.nvml_failure.is_some() && self.cuda_failure.is_some();
        let had_devices = self.look.host.contained && self.look.bus.module.is_some();
        match failure {
            Failure::NotLoaded | Failure::NotInitialized | Failure::Error(_) if both_fail && had_devices => {
                problems::devices_lost()
            }
            Failure::NoLibrary(reason) if both_fail => problems::no_libraries(reason),
            _ => problems::of_source(source, failure, self.versions),
        }
    }

    fn card_problem(&self, source: Source, failure: &Failure) -> Problem {
        match failure {
            Failure::Lost => problems::lost(),
            Failure::ResetRequired => problems::reset_required(),
            Failure::Denied | Failure::Blocked => problems::hidden(),
            Failure::Hung | Failure::Crashed(_) => problems::of_source(source, failure, self.versions),
            _ => problems::unreadable(source, failure),
        }
    }

    fn card_failed(&self, source: Source, failure: &Failure) -> Verdict {
        let state = match failure {
            Failure::Lost => GpuState::Lost,
            Failure::ResetRequired => GpuState::Unusable,
            _ => GpuState::Unknown,
        };
        (state, Some(self.card_problem(source, failure)))
    }

    fn verdict(&self, views: &Views) -> Verdict {
        if let Some(card) = views.bus {
            if card.fallen_off {
                return (GpuState::Lost, Some(problems::lost()));
            }
            if !card.is_nvidia() {
                return (GpuState::Ok, None);
            }
            if views.nvml.is_none() && views.cuda.is_none() && !card.is_on_nvidia_driver() {
                let not_taken = || self.look.bus.module.as_ref().map(|_| self.not_in_driver(views));
                return (GpuState::Unusable, card.driver.as_deref().map(problems::other_driver).or_else(not_taken));
            }
        }
        if self.look.nvml.is_none() {
            return (GpuState::Unknown, None);
        }
        match (views.nvml, self.nvml_failure) {
            (Some(card), _) => match &card.failure {
                Some(failure) => self.card_failed(Source::Nvml, failure),
                None if faults::state_by_flags(&views.gpu) == GpuState::Unusable => (GpuState::Unusable, None),
                None => {
                    let (state, problem) = self.by_cuda(views);
                    (state, problem.or_else(|| card.withheld.as_deref().map(problems::withheld)))
                }
            },
            (None, Some(failure)) if failure.cut_short() => (GpuState::Unknown, None),
            (None, Some(Failure::ResetRequired)) => (GpuState::Unusable, Some(problems::reset_required())),
            (None, Some(_)) => self.by_cuda(views),
            (None, None) => self.not_listed(views),
        }
    }

    /// NVML works, but does not list this card.
    fn not_listed(&self, views: &Views) -> Verdict {
        if let [first, rest @ ..] = &self.nameless[..] {
            let certain = self.nameless.len() >= self.unnamed && rest.iter().all(|other| other == first);
            let one_of_them = Failure::Error("one of several errors".into());
            return self.card_failed(Source::Nvml, if certain { first } else { &one_of_them });
        }
        // The container toolkit masks the procfs entries of the cards that it withholds.
        if views.procfs.map_or(self.look.host.contained && views.cuda.is_none(), |card| card.hidden) {
            return (GpuState::Unknown, Some(problems::hidden()));
        }
        match views.cuda {
            Some(_) => self.by_cuda(views),
            None => (GpuState::Unusable, Some(self.not_in_driver(views))),
        }
    }

    fn not_in_driver(&self, views: &Views) -> Problem {
        problems::not_in_driver(views.gpu.spec.cc.and_then(|cc| cc.facts()), self.versions)
    }

    fn by_cuda(&self, views: &Views) -> Verdict {
        if let Some((_, card)) = views.cuda {
            return card
                .failure
                .as_ref()
                .map_or((GpuState::Ok, None), |failure| self.card_failed(Source::Cuda, failure));
        }
        let state = match (self.cuda_failure, self.nvml_failure) {
            (Some(Failure::Mismatch(_)), _) | (_, Some(Failure::Mismatch(_))) => GpuState::Unusable,
            (Some(Failure::FabricNotReady), _) => GpuState::Unusable,
            // The libraries that a container lacks, the node's jobs may have.
            (Some(Failure::NoLibrary(_) | Failure::Stub), _) if self.look.host.contained => GpuState::Unknown,
            (Some(Failure::NoLibrary(_) | Failure::Stub), _) => GpuState::Unusable,
            (Some(Failure::Error(_) | Failure::NotInitialized), None) => GpuState::Unusable,
            // CUDA shows at most some MIG instances, and never their card.
            (None | Some(Failure::NoDevice), None) if views.sliced() => GpuState::Ok,
            (None | Some(Failure::NoDevice), None) => {
                return match self.nameless_in_cuda.first() {
                    Some(failure) => self.card_failed(Source::Cuda, failure),
                    None => (GpuState::Unusable, Some(problems::not_in_cuda())),
                };
            }
            _ => GpuState::Unknown,
        };
        (state, None)
    }

    /// Cards that have left the bus, or that must be the ones which NVML calls lost without naming them.
    fn departed<'e>(&self, earlier: &'e Earlier) -> Vec<&'e Gpu> {
        let absent = |gpu: &Gpu| !self.cards.iter().any(|views| same_card_or_slot(&views.gpu, gpu));
        let absent: Vec<_> = earlier.0.iter().filter(|(gpu, _)| absent(gpu)).collect();
        let lost = self.nameless.iter().filter(|&failure| *failure == Failure::Lost).count();
        let all_lost = absent.len() + self.unnamed <= lost;
        absent
            .into_iter()
            .filter(|(_, on_bus)| all_lost || *on_bus && self.look.bus.listed)
            .map(|(gpu, _)| gpu)
            .collect()
    }

    fn may_have_missed(&self, departed: usize) -> bool {
        let bus = &self.look.bus;
        if self.look.nvml.is_some() && self.nvml_failure.is_none() {
            return self.nameless.len() > self.unnamed + departed;
        }
        let bus_shows_all = bus.has_nvidia() || bus.listed && self.expects_no_nvidia() && !self.look.paused;
        !bus_shows_all && !self.cuda_is_enough()
    }
}
