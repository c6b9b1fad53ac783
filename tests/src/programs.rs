//! Builds and finds the workspace's programs and fake driver libraries, which Cargo gives a test no path to.

use std::{
    env,
    path::{Path, PathBuf},
    process::Command,
    sync::LazyLock,
};

/// The repository's top folder.
pub fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("tests is a folder of the workspace")
}

/// The material that is kept beside the repository. Tests that use it are `#[ignore = "needs ../shared"]`.
pub fn shared() -> PathBuf {
    let folder = workspace().join("../shared");
    assert!(folder.is_dir(), "{} is missing", folder.display());
    folder
}

static ARTIFACTS: LazyLock<Vec<PathBuf>> = LazyLock::new(|| {
    let mut cargo = Command::new(env!("CARGO"));
    // Build scripts watch some of the variables that Cargo gives a test, and would run again.
    let from_cargo = |name: &str| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
    for (name, _) in env::vars_os().filter(|(name, _)| name.to_str().is_some_and(from_cargo)) {
        cargo.env_remove(name);
    }
    // The whole workspace, so that features resolve as in `cargo test --workspace` and nothing is built twice.
    cargo.current_dir(workspace()).args(["build", "--workspace", "--message-format=json-render-diagnostics"]);
    cargo.args((!cfg!(debug_assertions)).then_some("--release"));
    let output = cargo.output().expect("cargo runs");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::Deserializer::from_slice(&output.stdout)
        .into_iter::<serde_json::Value>()
        .filter_map(|message| serde_json::from_value::<Vec<PathBuf>>(message.ok()?["filenames"].take()).ok())
        .flatten()
        .collect()
});

/// The program or library with this file name.
pub fn artifact(file_name: &str) -> &'static Path {
    ARTIFACTS.iter().find(|path| path.ends_with(file_name)).unwrap_or_else(|| panic!("no package builds {file_name}"))
}

/// One of our programs, with `home` as its home folder and none of the developer's settings.
pub fn command(program: &str, home: &Path) -> Command {
    command_at(artifact(program), home)
}

/// A program of release 0.1.0, which `.ci/run` builds.
pub fn released(program: &str) -> PathBuf {
    Path::new(&env::var_os("GPUCENSUS_TEST_RELEASED").expect("GPUCENSUS_TEST_RELEASED names a folder")).join(program)
}

pub fn command_at(program: &Path, home: &Path) -> Command {
    let mut command = Command::new(program);
    command.env_clear().env("HOME", home).envs(env::var_os("PATH").map(|path| ("PATH", path))).current_dir(home);
    command
}
