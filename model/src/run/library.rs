//! One executable, shared library or fat binary, judged container by container.
//!
//! The compiler makes one container for each source file, and a kernel fails if its own container has nothing for the
//! GPU, whatever the others hold.

use std::collections::{BTreeMap, BTreeSet};

use super::{Device, Image, Judgement, Suffix, Target, Verdict, image::Fit};
use crate::{ComputeCapability, CudaVersion, Text, capability::CAPABILITIES, drivers::Branch};

/// The first drivers that unpack zstd.
const FIRST_WITH_ZSTD: CudaVersion = CudaVersion::new(12, 4);
/// An executable with this many kinds of narrow containers has a library such as cuBLAS linked into it.
const KINDS_OF_A_LINKED_LIBRARY: usize = 4;

/// The same kernels, compiled for several targets. The driver loads the image that suits the GPU best.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Container(pub BTreeSet<Image>);

impl Container {
    fn fit(&self, gpu: ComputeCapability, toolkit: Option<CudaVersion>, level: Option<CudaVersion>) -> Fit {
        self.0.iter().map(|image| image.fit(gpu, toolkit, level)).min().unwrap_or(Fit::None)
    }

    fn targets(&self) -> impl Iterator<Item = Target> {
        self.0.iter().filter_map(|image| image.target())
    }

    /// How many majors it is compiled for; 0 if it has only `a` and `f` code, which is for chosen GPUs by nature.
    fn breadth(&self) -> usize {
        let specialised = self.0.iter().all(|image| image.target().is_some_and(|target| target.suffix != Suffix::None));
        if specialised { 0 } else { self.targets().map(|target| target.cc.major).collect::<BTreeSet<_>>().len().max(1) }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Toolkit {
    Known(CudaVersion),
    /// A file that does not tell.
    #[default]
    Unread,
    /// A description that leaves it out: the question is about the targets alone.
    Unstated,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Library {
    /// Its path within the wheel or folder.
    pub name: String,
    /// A shared library, whose callers may use any part of it.
    pub shared: bool,
    /// As `uname -m` prints it; `None` where there is no host code.
    pub cpu_arch: Option<Text>,
    pub toolkit: Toolkit,
    pub zstd: bool,
    /// How many there are of each kind. Those with no kernels or variables are left out.
    pub containers: BTreeMap<Container, usize>,
    /// Separately compiled objects (`-rdc`). One of `containers` was linked from them, and the driver can link them anew.
    pub relocatable: BTreeMap<Container, usize>,
}

impl Library {
    pub fn images(&self) -> BTreeSet<Image> {
        self.containers.keys().chain(self.relocatable.keys()).flat_map(|container| &container.0).copied().collect()
    }

    pub fn count(&self) -> usize {
        self.containers.values().sum()
    }

    /// It holds only `a` and `f` code.
    pub(super) fn is_specialised(&self) -> bool {
        self.containers.keys().all(|container| container.breadth() == 0)
    }

    pub fn cuda(&self) -> Option<CudaVersion> {
        if let Toolkit::Known(version) = self.toolkit { Some(version) } else { None }
    }

    /// Containers narrower than this are optional. That holds only in a library that must be choosing its kernels at
    /// run time: one with `a` or `f` containers, or in whose containers no one GPU finds machine code throughout.
    fn required_breadth(&self) -> usize {
        let breadths = || self.containers.keys().map(Container::breadth);
        let widest = breadths().max().unwrap_or(0);
        let newest = Some(Branch::newest().cuda);
        let compiled =
            || self.containers.keys().filter(|container| matches!(container.0.first(), Some(Image::Cubin(_))));
        let runs_all = |gpu| compiled().all(|container| container.fit(gpu, newest, newest) == Fit::Native);
        let chooses = breadths().any(|breadth| breadth == 0) || !CAPABILITIES.iter().any(|facts| runs_all(facts.cc));
        let is_library =
            self.shared || breadths().filter(|&breadth| breadth < widest).count() >= KINDS_OF_A_LINKED_LIBRARY;
        // cuDNN keeps a few kernels for its oldest GPU alone, beside wide containers with `a` and `f` code.
        let is_tuned = self.containers.keys().flat_map(Container::targets).any(|target| target.suffix != Suffix::None);
        match is_library {
            true if chooses => widest,
            true if is_tuned && widest > 2 => 2,
            _ => 0,
        }
    }

    pub(super) fn judge(&self, device: &Device<'_>) -> Judgement {
        match self.cpu_arch.as_deref().zip(device.cpu_arch) {
            Some((built, host)) if built != host => {
                Verdict::No.because(format!("is for {built} CPUs: use a build for {host}"))
            }
            _ => self.judge_code(device).and(self.judge_driver(device)),
        }
    }

    fn judge_driver(&self, device: &Device<'_>) -> Judgement {
        let toolkit = match self.toolkit {
            Toolkit::Known(version) => device.runs_toolkit(version),
            Toolkit::Unread | Toolkit::Unstated => {
                let oldest = self.images().iter().filter_map(|image| image.target()?.first_cuda()).max();
                let runs_any = device.level.is_some_and(|level| level.major >= Branch::newest().cuda.major);
                match oldest.map(|oldest| device.runs_toolkit(oldest)) {
                    Some(judgement) if judgement.verdict == Verdict::No => judgement,
                    _ if runs_any || self.toolkit == Toolkit::Unstated => Judgement::fine(),
                    _ => Verdict::Unknown.because("does not say which CUDA built it: give the version with --cuda"),
                }
            }
        };
        if self.zstd && toolkit.verdict != Verdict::No && device.level.is_some_and(|level| level < FIRST_WITH_ZSTD) {
            return Verdict::No.because(format!("its compressed code {}", device.needs_level(FIRST_WITH_ZSTD)));
        }
        toolkit
    }

    fn judge_code(&self, device: &Device<'_>) -> Judgement {
        let Some(gpu) = device.cc else { return Verdict::Unknown.because("the compute capability is not known") };
        let fit = |container: &Container| container.fit(gpu, self.cuda(), device.level);
        let required_breadth = self.required_breadth();
        let (mut required, mut optional) = (BTreeMap::new(), BTreeMap::new());
        for (container, count) in &self.containers {
            let tally = if container.breadth() < required_breadth { &mut optional } else { &mut required };
            *tally.entry(fit(container)).or_insert(0) += count;
        }
        // A library of nothing but `a` and `f` code needs just some of it to fit.
        if self.shared && self.is_specialised() && required.len() > 1 {
            optional.extend(required.remove_entry(&Fit::None));
        }
        if let Some(relinked) = self.relocatable.keys().map(fit).max().filter(|&relinked| relinked != Fit::Native) {
            move_one(&mut required, Fit::None, relinked);
        }

        let failing = |tally: &BTreeMap<Fit, usize>| -> usize {
            tally.iter().filter(|(fit, _)| matches!(fit, Fit::PtxTooNew(_) | Fit::None)).map(|(_, count)| count).sum()
        };
        let (missing, unused, total) = (failing(&required), failing(&optional), self.count());
        let worst = required.keys().max().copied().unwrap_or(Fit::None);
        let obstacle = match worst {
            Fit::Native | Fit::Jit => {
                let note = match (unused, self.tuned_for_others(gpu)) {
                    (0, 0) => String::new(),
                    (0, _) if total == 1 => String::new(),
                    (0, tuned) => format!("{tuned} of {total} containers also have optional code for other GPUs"),
                    _ => format!("{unused} of {total} containers are optional code for other GPUs"),
                };
                let judgement = match required.get(&Fit::Jit) {
                    None => Verdict::Native.because(self.native_images(gpu, device.level)),
                    Some(&count) if count == total => Verdict::Jit.because(self.jit_reason(gpu, "its PTX")),
                    Some(count) => {
                        Verdict::Jit.because(self.jit_reason(gpu, &format!("{count} of {total} containers")))
                    }
                };
                return judgement.noting(&note);
            }
            Fit::Unknown(cause) => return Verdict::Unknown.because(cause),
            Fit::PtxTooNew(version) => format!("PTX {version} {}", device.needs_level(version.first_cuda())),
            Fit::None => self.rebuild_advice(gpu),
        };
        // The driver links those objects that it has code for, and their kernels run.
        let objects = self.relocatable.values().sum::<usize>();
        let linked: usize =
            self.relocatable.iter().filter(|(object, _)| fit(object) == Fit::Jit).map(|(_, count)| count).sum();
        if missing + unused == total && linked == 0 {
            Verdict::No.because(format!("has no machine code for {gpu}: {obstacle}"))
        } else if missing + unused == total {
            Verdict::Partial.because(format!(
                "only {linked} of {objects} separately compiled objects have PTX for {gpu}: {obstacle}"
            ))
        } else {
            Verdict::Partial
                .because(format!("{missing} of {total} containers have no machine code for {gpu}: {obstacle}"))
        }
    }

    /// How many containers have `a` or `f` code, and none of it for `gpu`.
    fn tuned_for_others(&self, gpu: ComputeCapability) -> usize {
        let is_for_others = |container: &Container| {
            let mut tuned = container.targets().filter(|target| target.suffix != Suffix::None).peekable();
            tuned.peek().is_some() && tuned.all(|target| !target.reaches(gpu, false))
        };
        self.containers.iter().filter(|(container, _)| is_for_others(container)).map(|(_, count)| count).sum()
    }

    /// Names the cubins that the driver would pick.
    fn native_images(&self, gpu: ComputeCapability, level: Option<CudaVersion>) -> String {
        let best = |container: &Container| {
            container.0.iter().copied().rfind(|image| image.fit(gpu, self.cuda(), level) == Fit::Native)
        };
        let picked: BTreeSet<_> = self.containers.keys().filter_map(best).collect();
        format!("has {}", picked.iter().map(Image::to_string).collect::<Vec<_>>().join(" "))
    }

    fn jit_reason(&self, gpu: ComputeCapability, what: &str) -> String {
        let caveat = if self.toolkit == Toolkit::Unstated { ", if it is as new as the toolkit" } else { "" };
        format!("the driver compiles {what} at first use{caveat}: add sm_{} to avoid the wait", gpu.sm())
    }

    fn rebuild_advice(&self, gpu: ComputeCapability) -> String {
        let other_toolkit = self.cuda().filter(|&toolkit| !Target::plain(gpu).is_built_by(toolkit));
        let with = match other_toolkit.zip(gpu.facts()) {
            Some((toolkit, facts)) => match facts.last_cuda.filter(|&last| last < toolkit) {
                Some(last) => format!(" with CUDA {last} or older"),
                None => format!(" with CUDA {} or newer", facts.first_cuda),
            },
            None => String::new(),
        };
        format!("build for sm_{}{with}", gpu.sm())
    }
}

fn move_one(tally: &mut BTreeMap<Fit, usize>, from: Fit, to: Fit) {
    if let Some(count) = tally.remove(&from) {
        tally.extend((count > 1).then_some((from, count - 1)));
        *tally.entry(to).or_insert(0) += 1;
    }
}
