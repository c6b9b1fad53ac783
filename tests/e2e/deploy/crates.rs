use std::{fs, process::Command};

use gpucensus_tests::{
    process::run,
    programs::{command, workspace},
};

#[test]
fn each_crate_packs_the_files_that_it_embeds() {
    let mut embedded = 0;
    for folder in ["model", "proto", "agent", "collector", "formats", "cli"].map(|name| workspace().join(name)) {
        let mut list = Command::new(env!("CARGO"));
        list.current_dir(&folder).args(["package", "--list", "--allow-dirty", "--offline"]);
        let packed = run(&mut list).expect(0).stdout;
        for source in packed.lines().filter(|file| file.ends_with(".rs")).map(|file| folder.join(file)) {
            let code = fs::read_to_string(&source).unwrap();
            let beside = source.parent().unwrap();
            for (call, base) in [("include_str!(\"", beside), ("include_bytes!(\"", beside), ("migrate!(\"", &folder)] {
                // Tests may use the repository's recordings.
                let code = code.split("#[cfg(test)]\nmod tests {").next().filter(|_| !source.ends_with("tests.rs"));
                for path in code.unwrap_or_default().split(call).skip(1).filter_map(|rest| rest.split('"').next()) {
                    let mut normal = base.to_owned();
                    path.split('/').for_each(|part| if part == ".." { _ = normal.pop() } else { normal.push(part) });
                    let is_packed = packed.lines().any(|file| folder.join(file).starts_with(&normal));
                    assert!(is_packed && normal.starts_with(&folder), "{} embeds {path}", source.display());
                    embedded += 1;
                }
            }
        }
    }
    assert!(embedded >= 4, "the migrations and the model's tables were not seen");
}

#[test]
fn each_command_has_a_manual_page() {
    let home = tempfile::tempdir().unwrap();
    run(command("gpucensus", home.path()).args(["man", "pages"])).expect(0);
    let page = |name: &str| fs::read_to_string(home.path().join("pages").join(name)).unwrap();
    assert!(page("gpucensus.1").contains("serve"));
    assert!(page("gpucensus-serve.1").contains("GPUCENSUS_LISTEN"));
    assert!(page("gpucensus-token-create.1").contains("role"));
}
