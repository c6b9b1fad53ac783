//! The catalogue, as the command, the manual and shell completion give it.

use std::{env, fmt::Write, fs};

use gpucensus_model::{
    Field,
    faults::{Effect, FAULTS},
};
use gpucensus_tests::{
    process::{run, run_with_input},
    programs::{command, workspace},
};

const TABLE_HEAD: &str = "| field | type | meaning | marks |\n|---|---|---|---|\n";

fn manual_table() -> String {
    let mut table = TABLE_HEAD.to_owned();
    for field in Field::all().chain(Field::families()) {
        let list = if field.is_list() { "list of " } else { "" };
        let unit = if field.unit().is_empty() { String::new() } else { format!(", {}", field.unit()) };
        // Problem codes are many, and have a page of their own.
        let is_short = !field.choices().is_empty() && !field.is_list();
        let choices = if is_short { format!(": `{}`", field.choices().join("`, `")) } else { String::new() };
        let marks = [(field.is_core(), "core"), (field.is_tracked(), "history"), (field.peers_should_agree(), "peers")];
        let marks: Vec<_> = marks.into_iter().filter_map(|(has, mark)| has.then_some(mark)).collect();
        let (kind, help) = (field.kind(), field.help());
        writeln!(table, "| `{field}` | {list}{kind}{unit} | {help}{choices} | {} |", marks.join(", ")).unwrap();
    }
    table
}

fn table_of_faults() -> String {
    let mut table = "| fault | severity | state | cause | remedy |\n|---|---|---|---|---|\n".to_owned();
    for fault in FAULTS {
        let state = match fault.effect {
            Effect::None => String::new(),
            Effect::Card(state) | Effect::Node(state) => format!("`{state}`"),
            Effect::AsProbed | Effect::Unobserved => "as probed".into(),
        };
        writeln!(table, "| `{}` | {} | {state} | {} | {} |", fault.code, fault.severity, fault.cause, fault.remedy)
            .unwrap();
    }
    table
}

#[test]
fn the_manual_lists_the_fields_and_the_faults() {
    for (name, table) in [("docs/fields.md", manual_table()), ("docs/faults.md", table_of_faults())] {
        let path = workspace().join(name);
        let page = fs::read_to_string(&path).unwrap();
        let current = format!("{}{table}", page.split(table.lines().next().unwrap()).next().unwrap());
        if env::var_os("UPDATE_DOCS").is_some() {
            fs::write(path, current).unwrap();
        } else {
            assert!(page == current, "{name} is out of date: run this test with UPDATE_DOCS=1");
        }
    }
}

#[test]
fn fields_are_listed_without_a_collector() {
    let home = tempfile::tempdir().unwrap();
    let fields = |args: &[&str]| run(command("gpucensus", home.path()).arg("fields").args(args)).expect(0);
    let json = fields(&["-o", "json"]).json();
    let state = json.as_array().unwrap().iter().find(|field| field["name"] == "state").unwrap();
    assert_eq!(state["choices"], serde_json::json!(["ok", "faulty", "unusable", "lost", "missing", "unknown"]));
    assert!(fields(&[]).stdout.contains("\nlabel.KEY "));
    assert!(fields(&["--attributes", "-o", "csv"]).stdout.contains("\nattr.max_threads_per_block,integer,"));
}

#[test]
fn bash_completes_a_field_name() {
    let home = tempfile::tempdir().unwrap();
    let script = run(command("gpucensus", home.path()).args(["completions", "bash"])).expect(0).stdout;
    let typing = "COMP_WORDS=(gpucensus summary --by nvl); COMP_CWORD=3; _gpucensus gpucensus nvl --by";
    let shell = run_with_input(&mut std::process::Command::new("bash"), format!("{script}\n{typing}; echo $COMPREPLY"));
    assert_eq!(shell.expect(0).stdout, "nvlinks_up\n");
}
