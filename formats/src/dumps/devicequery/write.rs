//! A report in the layout of NVIDIA's deviceQuery sample, for the scripts and people that read that.
//! A line whose value is unknown is left out.

use gpucensus_model::{Gpu, Report, attributes, memory::MIB};

use super::table::{ATTRIBUTE_LINES, COMPUTE_MODES};

/// Lists the GPUs that CUDA can use, as deviceQuery does.
pub fn render(report: &Report) -> String {
    let nvidia = || report.gpus.iter().filter(|gpu| gpu.spec.is_nvidia());
    let gpus: Vec<_> = nvidia().filter(|gpu| gpu.state.works()).collect();
    let toolkit = report.system.toolkits.as_ref().and_then(|toolkits| toolkits.last().copied());
    let [driver, runtime] =
        [report.system.cuda, toolkit].map(|version| version.map_or("N/A".into(), |it| it.to_string()));

    let mut lines = vec![
        "gpucensus probe Starting...\n\n CUDA Device Query (Driver API)\n".to_owned(),
        format!("Detected {} CUDA Capable device(s)", gpus.len()),
    ];
    for (number, gpu) in gpus.iter().enumerate() {
        lines.push(format!("\nDevice {number}: \"{}\"", name(gpu)));
        lines.push(format!("  CUDA Driver Version / Runtime Version          {driver} / {runtime}"));
        lines.extend(properties(gpu).map(|line| format!("  {line}")));
    }
    for (from, one) in gpus.iter().enumerate() {
        for (to, other) in gpus.iter().enumerate().filter(|&(to, _)| to != from) {
            let Some((peers, index)) = one.peers.zip(other.peers.and(other.index)) else { continue };
            let answer = if peers.contains(index) { "Yes" } else { "No" };
            lines.push(format!("> Peer access from {} (GPU{from}) -> {} (GPU{to}) : {answer}", name(one), name(other)));
        }
    }
    let passed = !gpus.is_empty() && gpus.len() == nvidia().count();
    lines.push(format!(
        "\ndeviceQuery, CUDA Driver = CUDART, CUDA Driver Version = {driver}, CUDA Runtime Version = {runtime}, \
         NumDevs = {}\nResult = {}",
        gpus.len(),
        if passed { "PASS" } else { "FAIL" }
    ));
    lines.join("\n")
}

fn name(gpu: &Gpu) -> &str {
    gpu.spec.model.as_deref().unwrap_or("Unknown")
}

fn attribute(gpu: &Gpu, name: &str) -> Option<i32> {
    gpu.attribute(attributes::number(name)?)
}

fn properties(gpu: &Gpu) -> impl Iterator<Item = String> {
    let spec = &gpu.spec;
    let megahertz = |name| attribute(gpu, name).map(|kilohertz| f64::from(kilohertz) / 1e3);
    let processors = |sms: u32| match spec.cc.and_then(|cc| cc.cores_per_sm()) {
        Some(each) => format!(
            "({sms:03}) Multiprocessors, ({each:03}) CUDA Cores/MP:    {} CUDA Cores",
            u64::from(sms) * u64::from(each)
        ),
        None => format!("({sms:03}) Multiprocessors"),
    };
    let memory = |bytes| {
        format!("Total amount of global memory:                 {} MBytes ({bytes} bytes)", (bytes + MIB / 2) / MIB)
    };
    let head = [
        spec.cc.map(|cc| format!("CUDA Capability Major/Minor version number:    {cc}")),
        spec.memory_usable.or(spec.memory_total).map(memory),
        spec.sms.map(processors),
        megahertz("clock_rate").map(|clock| {
            format!("GPU Max Clock rate:                            {clock:.0} MHz ({:.2} GHz)", clock / 1e3)
        }),
        megahertz("memory_clock_rate")
            .map(|clock| format!("Memory Clock rate:                             {clock:.0} Mhz")),
        fill("Memory Bus Width:                              {global_memory_bus_width}-bit", gpu),
    ];
    let mode = COMPUTE_MODES.iter().find(|(name, _)| spec.compute_mode.as_deref() == Some(name));
    let mode = mode.map(|(_, words)| format!("Compute Mode:\n     < {words} >"));
    head.into_iter().chain(ATTRIBUTE_LINES.lines().map(|line| fill(line, gpu))).chain([mode]).flatten()
}

fn fill(template: &str, gpu: &Gpu) -> Option<String> {
    let part = |part: &str| {
        let Some((hole, rest)) = part.split_once('}') else { return Some(part.to_owned()) };
        let Some((name, words)) = hole.split_once('?') else { return Some(format!("{}{rest}", attribute(gpu, hole)?)) };
        let (yes, no) = words.split_once('/')?;
        Some(format!("{}{rest}", if attribute(gpu, name)? != 0 { yes } else { no }))
    };
    template.split('{').map(part).collect()
}
