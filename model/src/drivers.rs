//! NVIDIA's Linux driver branches: the one table of dated facts.
//!
//! Sources: NVIDIA's "Supported Drivers" pages, and endoflife.date where NVIDIA gives no date.

use crate::{CudaVersion, DriverVersion};

/// The day on which this table was last checked against its sources.
pub const FACTS_DATE: jiff::civil::Date = jiff::civil::date(2027, 1, 2);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Support {
    /// Through the end of this year and month.
    Until(i16, i8),
    /// Superseded, with no date published.
    Ended,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Branch {
    pub number: u16,
    /// The CUDA level that it supports.
    pub cuda: CudaVersion,
    pub support: Support,
}

const fn branch(number: u16, cuda: (u8, u8), support: Support) -> Branch {
    Branch { number, cuda: CudaVersion::new(cuda.0, cuda.1), support }
}

/// By rising number.
pub static BRANCHES: &[Branch] = {
    use Support::*;
    &[
        branch(340, (6, 5), Until(2019, 12)),
        branch(346, (7, 0), Ended),
        branch(352, (7, 5), Ended),
        branch(367, (8, 0), Ended),
        branch(375, (8, 0), Ended),
        branch(384, (9, 0), Ended),
        branch(387, (9, 1), Ended),
        branch(390, (9, 1), Until(2022, 11)),
        branch(396, (9, 2), Ended),
        branch(410, (10, 0), Ended),
        branch(418, (10, 1), Until(2022, 3)),
        branch(430, (10, 1), Ended),
        branch(435, (10, 1), Ended),
        branch(440, (10, 2), Until(2020, 11)),
        branch(450, (11, 0), Until(2023, 7)),
        branch(455, (11, 1), Ended),
        branch(460, (11, 2), Until(2022, 1)),
        branch(465, (11, 3), Until(2022, 4)),
        branch(470, (11, 4), Until(2024, 7)),
        branch(495, (11, 5), Until(2022, 10)),
        branch(510, (11, 6), Until(2023, 1)),
        branch(515, (11, 7), Until(2023, 5)),
        branch(520, (11, 8), Until(2023, 10)),
        branch(525, (12, 0), Until(2023, 12)),
        branch(530, (12, 1), Until(2023, 6)),
        branch(535, (12, 2), Until(2026, 6)),
        branch(545, (12, 3), Until(2024, 10)),
        branch(550, (12, 4), Until(2025, 4)),
        branch(555, (12, 5), Until(2025, 6)),
        branch(560, (12, 6), Until(2025, 8)),
        branch(565, (12, 7), Until(2025, 10)),
        branch(570, (12, 8), Until(2026, 2)),
        branch(575, (12, 9), Ended),
        branch(580, (13, 0), Until(2028, 6)),
        branch(590, (13, 1), Until(2026, 12)),
        branch(595, (13, 2), Until(2027, 3)),
        branch(610, (13, 3), Until(2026, 8)),
        branch(615, (13, 4), Ended),
        branch(620, (13, 5), Until(2029, 9)),
    ]
};

impl Branch {
    pub fn find(number: u16) -> Option<&'static Self> {
        BRANCHES.iter().find(|branch| branch.number == number)
    }

    pub fn newest() -> &'static Self {
        &BRANCHES[BRANCHES.len() - 1]
    }

    /// The first branch that supports the CUDA `level`.
    pub fn first_with(level: CudaVersion) -> Option<&'static Self> {
        BRANCHES.iter().find(|branch| branch.cuda >= level)
    }

    pub fn is_supported_on(&self, day: jiff::civil::Date) -> bool {
        matches!(self.support, Support::Until(year, month) if (day.year(), day.month()) <= (year, month))
    }
}

/// Every toolkit release since 6.5, rising. Each came with a branch; 12.7 was a driver's level only.
pub fn toolkits() -> impl DoubleEndedIterator<Item = CudaVersion> {
    let levels = BRANCHES.chunk_by(|a, b| a.cuda == b.cuda).map(|branches| branches[0].cuda);
    levels.filter(|&level| level != CudaVersion::new(12, 7))
}

/// The oldest branch that is supported on `day` and passes `test`.
pub fn first_supported(day: jiff::civil::Date, test: impl Fn(&Branch) -> bool) -> Option<&'static Branch> {
    BRANCHES.iter().find(|branch| branch.is_supported_on(day) && test(branch))
}

/// How a driver stands to programs that were built with some toolkit.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Compatibility {
    Full,
    /// Machine code runs; the toolkit's PTX and its newest calls do not.
    MinorVersion,
    /// They do not start below this CUDA level.
    NeedsLevel(CudaVersion),
}

impl Compatibility {
    /// Since CUDA 11, a driver runs the later toolkits of its own major.
    pub fn of(toolkit: CudaVersion, level: CudaVersion) -> Self {
        if level >= toolkit {
            Self::Full
        } else if toolkit.major < 11 {
            Self::NeedsLevel(toolkit)
        } else if level.major < toolkit.major {
            Self::NeedsLevel(CudaVersion::new(toolkit.major, 0))
        } else {
            Self::MinorVersion
        }
    }
}

/// Windows, and so WSL, numbers the releases of branch 580 from 580.00 up to 584.99.
const WINDOWS_NUMBERS_IN_A_BRANCH: u16 = 5;

impl DriverVersion {
    /// 570 for `570.124.06`, and 580 for Windows' `581.57`.
    pub fn branch(self) -> u16 {
        let first = self.numbers()[0];
        let is_a_release = self.numbers().len() > 1;
        let below = BRANCHES.iter().rfind(|branch| branch.number <= first).map(|branch| branch.number);
        below.filter(|&below| is_a_release && first - below < WINDOWS_NUMBERS_IN_A_BRANCH).unwrap_or(first)
    }

    /// `None` for a branch that the table lacks, such as Jetson's or one newer than [`FACTS_DATE`].
    pub fn facts(self) -> Option<&'static Branch> {
        Branch::find(self.branch())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_windows_number_belongs_to_the_branch_below() {
        let cases =
            [("581.57", 580), ("591.44", 590), ("537.13", 535), ("580.65.06", 580), ("540.4.0", 540), ("581", 581)];
        for (version, branch) in cases {
            assert_eq!(version.parse::<DriverVersion>().unwrap().branch(), branch, "{version}");
        }
    }
}
