//! Whether a scheduler's name for a type of GPU can mean a device.
//!
//! Sites choose these names, so only three things in one are judged: a model's number (`a100`, `rtx2080ti`), a size
//! (`80gb`) and a MIG profile (`1g.10gb`). A name with none of them, such as `tesla`, fits anything. Slurm's own rule,
//! any part of the detected name, would take an A100 for an `a10`.

use crate::schedulers::devices::Device;

const BRANDS: [&str; 8] = ["nvidia", "tesla", "geforce", "quadro", "grid", "rtx", "gtx", "gt"];
const FAMILIES: [&str; 16] = ["a", "b", "c", "h", "k", "l", "m", "p", "t", "v", "gh", "gb", "gp", "gv", "mi", "vr"];

/// A word around its first number.
#[derive(Clone, Copy)]
struct Word<'a> {
    before: &'a str,
    number: &'a str,
    after: &'a str,
}

fn words(text: &str) -> impl Iterator<Item = Word<'_>> {
    text.split(|c: char| !c.is_ascii_alphanumeric()).filter_map(|word| {
        let (before, rest) = word.split_at(word.find(|c: char| c.is_ascii_digit())?);
        let (number, after) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit()).unwrap_or(rest.len()));
        let before = BRANDS.iter().fold(before, |before, brand| before.strip_prefix(brand).unwrap_or(before));
        Some(Word { before, number, after })
    })
}

impl Word<'_> {
    fn is_size(&self) -> bool {
        self.before.is_empty() && matches!(self.after, "g" | "gb")
    }

    fn is_model(&self) -> bool {
        FAMILIES.contains(&self.before) || (self.before.is_empty() && self.number.len() >= 3 && !self.is_size())
    }
}

/// The compute slices and the gigabytes of `3g.20gb`.
fn profile(text: &str) -> Option<(&str, &str)> {
    let mut pairs = words(text).zip(words(text).skip(1));
    let is_profile =
        |(slices, size): &(Word<'_>, Word<'_>)| slices.after == "g" && slices.number.len() == 1 && size.is_size();
    pairs.find(is_profile).map(|(slices, size)| (slices.number, size.number))
}

pub fn fits(name: &str, device: &Device<'_>) -> bool {
    let name = name.to_ascii_lowercase();
    let named_profile = profile(&name);
    let own_profile = device.instance.map(|instance| instance.profile.as_deref().and_then(profile));
    match (named_profile, own_profile) {
        (Some(_), None) => return false,
        (Some(named), Some(Some(own))) if named != own => return false,
        _ => {}
    }
    let model = device.spec.model.as_deref().filter(|model| !model.ends_with("Graphics Device"));
    let model = model.map(str::to_ascii_lowercase);
    words(&name).all(|word| match &model {
        Some(model) if word.is_model() => model_fits(word, model),
        _ if word.is_size() && named_profile.is_none() => size_fits(word, model.as_deref().unwrap_or_default(), device),
        _ => true,
    })
}

fn model_fits(word: Word<'_>, model: &str) -> bool {
    let same = |own: Word<'_>| own.number == word.number && (word.before.is_empty() || own.before == word.before);
    // Sites add letters of their own, as in `v100l`, so only those that make another product count.
    let has_suffix = || model.replace(' ', "").contains(&format!("{}{}", word.number, word.after));
    words(model).any(same) && (!matches!(word.after, "s" | "ti") || has_suffix())
}

fn size_fits(word: Word<'_>, model: &str, device: &Device<'_>) -> bool {
    let Ok(size) = word.number.parse::<f64>() else { return true };
    // People write 140gb for 141, and 46gb for a 48 GB card with ECC on.
    let is_near = |gigabytes: f64| (size / gigabytes - 1.0).abs() < 0.1;
    let card = device.spec.memory().map(gpucensus_model::memory::nominal_gb);
    words(model).any(|own| own.is_size() && own.number == word.number)
        || device.gigabytes().is_none_or(is_near)
        || card.is_some_and(is_near)
}

#[cfg(test)]
mod tests {
    use gpucensus_model::{Gpu, GpuSpec, MigInstance};

    use super::*;

    #[test]
    fn a_name_fits_only_what_it_can_mean() {
        #[rustfmt::skip]
        let cases = [
            ("NVIDIA A100-SXM4-80GB", 81920, None, "a100 A100_80gb a100l tesla nvidia_a100-sxm4-80gb gpu1", "a10 h100 a100_40gb 1g.10gb"),
            ("NVIDIA A100-SXM4-80GB", 81920, Some("1g.10gb+me"), "a100 a100_10gb 1g.10gb a100_1g_10gb", "2g.20gb a100_20gb h100_1g.10gb"),
            ("NVIDIA L40S", 46068, None, "l40s l40 l40s_48g NVIDIA-L40S-SHARED", "l4 a40"),
            ("NVIDIA L40", 46068, None, "l40", "l40s"),
            ("NVIDIA GeForce RTX 2080 Ti", 11264, None, "2080ti rtx2080ti rtx_2080 geforce", "gtx1080ti 3090"),
            ("NVIDIA RTX A6000", 49140, None, "a6000 rtxa6000", "a5000"),
            ("NVIDIA GH200 480GB", 97871, None, "gh200 gh200_480gb gh200_96gb", "h200"),
        ];
        for (model, mebibytes, profile, fitting, others) in cases {
            let spec = GpuSpec { model: Some(model.into()), memory_total: Some(mebibytes << 20), ..GpuSpec::default() };
            let instance =
                profile.map(|profile: &str| MigInstance { profile: Some(profile.into()), ..Default::default() });
            let device = Device { gpu: &Gpu::default(), spec: &spec, instance: instance.as_ref() };
            fitting.split(' ').for_each(|name| assert!(fits(name, &device), "{name} is {model}"));
            others.split(' ').for_each(|name| assert!(!fits(name, &device), "{name} is not {model}"));
        }
    }
}
