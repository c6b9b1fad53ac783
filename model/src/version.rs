//! The three kinds of version in a fleet. Each compares by number, never as text.

use std::{fmt, str::FromStr};

use crate::{ParseError, text_form::serde_as_text};

/// A GPU's instruction set generation. The order is numeric, and says nothing of age: 10.7 is newer than 12.1.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ComputeCapability {
    pub major: u8,
    pub minor: u8,
}

impl ComputeCapability {
    pub const fn new(major: u8, minor: u8) -> Self {
        Self { major, minor }
    }

    /// From the number in `sm_86`.
    pub fn from_sm(number: u32) -> Option<Self> {
        let major = u8::try_from(number / 10).ok().filter(|major| (1..100).contains(major))?;
        Some(Self::new(major, (number % 10) as u8))
    }

    /// The number in `sm_86`.
    pub fn sm(self) -> u32 {
        u32::from(self.major) * 10 + u32::from(self.minor)
    }
}

impl FromStr for ComputeCapability {
    type Err = ParseError;

    /// Reads `8.6`, `8`, `sm_86`, `sm86` and `compute_86`. A bare `86` is `sm_86`, since no major reaches 20.
    fn from_str(text: &str) -> Result<Self, ParseError> {
        let lower = text.trim().to_ascii_lowercase();
        let target = ["sm_", "sm", "compute_"].iter().find_map(|prefix| lower.strip_prefix(prefix));
        let parsed = match target.or(lower.parse::<u32>().is_ok_and(|number| number >= 20).then_some(&lower)) {
            Some(number) => number.parse().ok().and_then(Self::from_sm),
            None => major_minor(&lower)
                .filter(|&(major, minor)| major < 100 && minor < 10)
                .map(|(major, minor)| Self::new(major, minor)),
        };
        parsed.ok_or_else(|| ParseError::new(text, "a compute capability such as 8.0 or sm_80"))
    }
}

impl fmt::Display for ComputeCapability {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}

/// A CUDA release: a toolkit's, or the highest that a driver supports.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CudaVersion {
    pub major: u8,
    pub minor: u8,
}

impl CudaVersion {
    pub const fn new(major: u8, minor: u8) -> Self {
        Self { major, minor }
    }

    /// From the driver's encoding, in which 12080 is 12.8.
    pub fn from_encoded(encoded: i32) -> Option<Self> {
        let major = u8::try_from(encoded / 1000).ok().filter(|&major| major > 0)?;
        Some(Self::new(major, (encoded % 1000 / 10) as u8))
    }
}

impl FromStr for CudaVersion {
    type Err = ParseError;

    /// Reads `12.8` and `12`. The update number of `12.8.1` changes no rule, and is dropped.
    fn from_str(text: &str) -> Result<Self, ParseError> {
        let release = match text.trim().rsplit_once('.') {
            Some((release, update)) if release.contains('.') && update.parse::<u32>().is_ok() => release,
            _ => text.trim(),
        };
        major_minor(release)
            .map(|(major, minor)| Self::new(major, minor))
            .ok_or_else(|| ParseError::new(text, "a CUDA version such as 12.8"))
    }
}

impl fmt::Display for CudaVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}

fn major_minor(text: &str) -> Option<(u8, u8)> {
    let (major, minor) = text.split_once('.').unwrap_or((text, "0"));
    Some((major.parse().ok()?, minor.parse().ok()?))
}

/// An NVIDIA driver's version, of one to four numbers. It prints as it was written (`570.124.06`).
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DriverVersion {
    numbers: [u16; 4],
    /// Digits written for each number; 0 where there is none.
    widths: [u8; 4],
}

impl DriverVersion {
    /// The numbers that were written.
    pub fn numbers(&self) -> &[u16] {
        &self.numbers[..self.widths.iter().take_while(|&&width| width > 0).count()]
    }
}

impl FromStr for DriverVersion {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let error = || ParseError::new(text, "a driver version such as 570 or 570.124.06");
        let mut version = Self { numbers: [0; 4], widths: [0; 4] };
        // NVIDIA writes a branch as `R620`.
        for (position, part) in text.trim().strip_prefix(['r', 'R']).unwrap_or(text.trim()).split('.').enumerate() {
            if position == 4 || part.len() > 5 || !part.bytes().all(|byte| byte.is_ascii_digit()) {
                return Err(error());
            }
            version.numbers[position] = part.parse().map_err(|_| error())?;
            version.widths[position] = part.len() as u8;
        }
        Ok(version)
    }
}

impl fmt::Display for DriverVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, (number, width)) in self.numbers().iter().zip(self.widths).enumerate() {
            let (dot, width) = (if position == 0 { "" } else { "." }, usize::from(width));
            write!(f, "{dot}{number:0width$}")?;
        }
        Ok(())
    }
}

serde_as_text!(ComputeCapability, CudaVersion, DriverVersion);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn capabilities_are_read_as_people_write_them() {
        for (text, expected) in [("8.6", "8.6"), ("SM_86", "8.6"), ("86", "8.6"), ("10", "10.0"), ("sm100", "10.0")] {
            assert_eq!(text.parse::<ComputeCapability>().unwrap().to_string(), expected);
        }
        for text in ["", "8.", "8.10", "9999.9999", "sm_", "sm_9", "eight"] {
            assert!(text.parse::<ComputeCapability>().is_err(), "{text}");
        }
        assert!(ComputeCapability::new(10, 0) > ComputeCapability::new(9, 0));
    }

    #[test]
    fn driver_versions_compare_by_number_and_keep_their_zeros() {
        let version = |text: &str| text.parse::<DriverVersion>().unwrap();
        assert!(version("570.124.06") > version("570.26"));
        assert_eq!(version("570.124.06").to_string(), "570.124.06");
        assert_eq!(version("540.4.0").numbers(), [540, 4, 0]);
        for text in ["", "570.", "N/A", "1.2.3.4.5", "+570", "99999"] {
            assert!(text.parse::<DriverVersion>().is_err(), "{text}");
        }
    }

    #[test]
    fn cuda_versions_drop_the_update_number() {
        assert_eq!("12.8.1".parse(), Ok(CudaVersion::new(12, 8)));
        assert_eq!(CudaVersion::from_encoded(13000), Some(CudaVersion::new(13, 0)));
        assert_eq!(CudaVersion::from_encoded(0), None);
    }
}
