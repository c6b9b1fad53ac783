//! deviceQuery's property lines in every wording since CUDA 1, and the CUDA attributes that they print.
//! `probe -o devicequery` writes from the same lines.

use std::sync::LazyLock;

use gpucensus_model::attributes;

pub const CLOCK: u16 = 13;
pub const TEXTURE_ALIGNMENT: u16 = 14;
pub const SMS: u16 = 16;
pub const INTEGRATED: u16 = 18;
pub const COMPUTE_MODE: u16 = 20;
pub const SURFACE_ALIGNMENT: u16 = 30;
pub const ECC: u16 = 32;
pub const PCI_BUS: u16 = 33;
pub const PCI_DEVICE: u16 = 34;
pub const MEMORY_CLOCK: u16 = 36;
pub const BUS_WIDTH: u16 = 37;
pub const L2_CACHE: u16 = 38;
pub const COPY_ENGINES: u16 = 40;
pub const PCI_DOMAIN: u16 = 50;
pub const MAJOR: u16 = 75;
pub const MINOR: u16 = 76;

/// Our word for each mode and deviceQuery's, in the order of CUDA's numbers.
pub const COMPUTE_MODES: [(&str, &str); 4] = [
    ("default", "Default (multiple host threads can use ::cudaSetDevice() with device simultaneously)"),
    (
        "exclusive_thread",
        "Exclusive (only one host thread in one process is able to use ::cudaSetDevice() with this device)",
    ),
    ("prohibited", "Prohibited (no host thread can use ::cudaSetDevice() with this device)"),
    (
        "exclusive_process",
        "Exclusive Process (many threads in one process is able to use ::cudaSetDevice() with this device)",
    ),
];

/// The lines that only show attributes. `{name}` is a value, and `{name?A/B}` is A unless the value is 0.
pub const ATTRIBUTE_LINES: &str = "\
L2 Cache Size:                                 {l2_cache_size} bytes
Maximum Texture Dimension Size (x,y,z)         1D=({maximum_texture1d_width}), \
2D=({maximum_texture2d_width}, {maximum_texture2d_height}), \
3D=({maximum_texture3d_width}, {maximum_texture3d_height}, {maximum_texture3d_depth})
Maximum Layered 1D Texture Size, (num) layers  1D=({maximum_texture1d_layered_width}), \
{maximum_texture1d_layered_layers} layers
Maximum Layered 2D Texture Size, (num) layers  2D=({maximum_texture2d_layered_width}, \
{maximum_texture2d_layered_height}), {maximum_texture2d_layered_layers} layers
Total amount of constant memory:               {total_constant_memory} bytes
Total amount of shared memory per block:       {max_shared_memory_per_block} bytes
Total shared memory per multiprocessor:        {max_shared_memory_per_multiprocessor} bytes
Total number of registers available per block: {max_registers_per_block}
Warp size:                                     {warp_size}
Maximum number of threads per multiprocessor:  {max_threads_per_multiprocessor}
Maximum number of threads per block:           {max_threads_per_block}
Max dimension size of a thread block (x,y,z): ({max_block_dim_x}, {max_block_dim_y}, {max_block_dim_z})
Max dimension size of a grid size    (x,y,z): ({max_grid_dim_x}, {max_grid_dim_y}, {max_grid_dim_z})
Maximum memory pitch:                          {max_pitch} bytes
Texture alignment:                             {texture_alignment} bytes
Concurrent copy and kernel execution:          {gpu_overlap?Yes/No} with {async_engine_count} copy engine(s)
Run time limit on kernels:                     {kernel_exec_timeout?Yes/No}
Integrated GPU sharing Host Memory:            {integrated?Yes/No}
Support host page-locked memory mapping:       {can_map_host_memory?Yes/No}
Alignment requirement for Surfaces:            {surface_alignment?Yes/No}
Device has ECC support:                        {ecc_enabled?Enabled/Disabled}
Device supports Unified Addressing (UVA):      {unified_addressing?Yes/No}
Device supports Managed Memory:                {managed_memory?Yes/No}
Device supports Compute Preemption:            {compute_preemption_supported?Yes/No}
Supports Cooperative Kernel Launch:            {cooperative_launch?Yes/No}
Device PCI Domain ID / Bus ID / location ID:   {pci_domain_id} / {pci_bus_id} / {pci_device_id}";

/// Those of other releases and of deviceQueryDrv, as far as the reader needs them: how they start, and their values.
const OTHER_ATTRIBUTE_LINES: &str = "\
CUDA Capability Major/Minor version number: {compute_capability_major}.{compute_capability_minor}
CUDA Capability Major revision number: {compute_capability_major}
CUDA Capability Minor revision number: {compute_capability_minor}
Major revision number: {compute_capability_major}
Minor revision number: {compute_capability_minor}
Multiprocessors x Cores/MP = Cores: {multiprocessor_count}
Number of multiprocessors: {multiprocessor_count}
Memory Bus Width: {global_memory_bus_width}
Max Texture Dimension Size: {maximum_texture1d_width} {maximum_texture2d_width} {maximum_texture2d_height} \
{maximum_texture3d_width} {maximum_texture3d_height} {maximum_texture3d_depth}
Max Layered Texture Size: {maximum_texture1d_layered_width} {maximum_texture1d_layered_layers} \
{maximum_texture2d_layered_width} {maximum_texture2d_layered_height} {maximum_texture2d_layered_layers}
Maximum sizes of each dimension of a block: {max_block_dim_x} {max_block_dim_y} {max_block_dim_z}
Maximum sizes of each dimension of a grid: {max_grid_dim_x} {max_grid_dim_y} {max_grid_dim_z}
Concurrent copy and execution: {gpu_overlap?Yes/No} {async_engine_count}
# of Asynchronous Copy Engines: {async_engine_count}
Integrated: {integrated?Yes/No}
Concurrent kernel execution: {concurrent_kernels?Yes/No}
Device is using TCC driver mode: {tcc_driver?Yes/No}
CUDA Device Driver Mode: {tcc_driver?TCC/WDDM}
Supports MultiDevice Co-op Kernel Launch: {cooperative_multi_device_launch?Yes/No}
Device PCI Bus ID / PCI location ID: {pci_bus_id} {pci_device_id}";

#[derive(Debug)]
pub enum Shape {
    /// One number for each of these attributes.
    Numbers(Vec<u16>),
    /// Yes or no, then perhaps numbers.
    Flag(Vec<u16>),
    /// A frequency with its unit. The attribute is in kHz.
    Clock(u16),
    ComputeMode,
    Memory,
    /// The driver's CUDA level, then perhaps the runtime's version.
    Versions,
    RuntimeVersion,
}

/// How each line starts, and what follows.
pub static LINES: LazyLock<Vec<(&str, Shape)>> = LazyLock::new(|| {
    use Shape::*;
    let others = [
        ("CUDA Driver Version", Versions),
        ("CUDA Runtime Version", RuntimeVersion),
        ("Total amount of global memory", Memory),
        // "(132) Multiprocessors, (128) CUDA Cores/MP". The cores are a guess of the sample's, and often wrong.
        ("(", Numbers(vec![SMS])),
        ("GPU Max Clock rate", Clock(CLOCK)),
        ("GPU Clock", Clock(CLOCK)),
        ("Clock rate", Clock(CLOCK)),
        ("Memory Clock rate", Clock(MEMORY_CLOCK)),
        ("Compute Mode", ComputeMode),
        // Since CUDA 4, the compute mode has a line of its own.
        ("<", ComputeMode),
    ];
    ATTRIBUTE_LINES.lines().chain(OTHER_ATTRIBUTE_LINES.lines()).map(shape_of).chain(others).collect()
});

fn shape_of(template: &str) -> (&str, Shape) {
    let start = template.split([':', ',', '(']).next().unwrap_or_default().trim_end();
    let names = template.split('{').skip(1).filter_map(|hole| hole.split(['?', '}']).next());
    let numbers = names.map(|name| attributes::number(name).expect("the lines name known attributes")).collect();
    (start, if template.contains('?') { Shape::Flag(numbers) } else { Shape::Numbers(numbers) })
}
