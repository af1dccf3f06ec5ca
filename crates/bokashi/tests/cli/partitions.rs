//! Folders of parts, and `name=value` folders.

use super::{POLICY, Project};

fn partitioned() -> Project {
    let project = Project::new();
    project.write("in/users/_SUCCESS", "").write("in/users/mail=ann%40example.com/.part-0.csv.crc", "");
    project.write("in/users/mail=ann%40example.com/part-0.csv", "id\n1\n2\n");
    project.write("in/users/mail=bob@example.com/part-0.csv", "note,id\nx,3\n");
    project.write("in/users/mail=__HIVE_DEFAULT_PARTITION__/part-0.csv", "id\n4\n");
    project
}

#[test]
fn a_folders_name_is_masked_as_a_column() {
    let project = partitioned();
    let run = project.succeeds("copy in out --tier weak --json");
    let masked = "mail=%2A%2A%2A%2A%2A@example.com";
    assert_eq!(project.list("out/users"), ["_SUCCESS", masked, "mail=__HIVE_DEFAULT_PARTITION__"]);
    assert_eq!(project.list(&format!("out/users/{masked}")), ["part-00001.csv", "part-00002.csv"]);
    assert_eq!((&run.json()["tables"][0]["table"], &run.json()["tables"][0]["rows"]), (&"users".into(), &4.into()));
    assert!(run.stderr.is_empty() && !run.stdout.contains("ann") && !run.stdout.contains("bob"), "{run:?}");

    let whole = "id,note,mail\n4,,\n1,,*****@example.com\n2,,*****@example.com\n3,x,*****@example.com\n";
    project.succeeds("copy in/users one.csv --tier weak");
    assert_eq!(project.read("one.csv"), whole);
    assert_eq!(project.succeeds("copy out/users again --tier weak").stderr, "");
    assert_eq!(project.list("again"), project.list("out/users"));
}

#[test]
fn a_partition_needs_a_rule_and_no_message_shows_its_value() {
    let project = Project::new();
    project.write("in/owner=ann/t.csv", "id\n1\n").write("in/owner=ann/notes.txt", "");
    assert!(!project.refuses("copy in out", "`owner`").stderr.contains("ann"));
    project.write("bokashi.yml", POLICY.replace("mail: mail", "owner: mail")).write("in/owner=bob/t.csv", "id\n1,2\n");
    assert!(!project.refuses("copy in out", "in/owner=*/t.csv (file 2 of its table): line 2").stderr.contains("bob"));
    project.write("in/owner=bob/t.csv", "id\n2\n").succeeds("copy in out --tier weak");
    assert_eq!(project.list("out/owner=%2A%2A%2A%2A%2A/t"), ["part-00000.csv", "part-00001.csv"]);
}

#[test]
fn replace_removes_the_parts_that_would_double_its_rows() {
    let project = partitioned();
    project.succeeds("copy in out --tier raw");
    project.succeeds("copy in out --replace --tier weak");
    assert_eq!(project.list("out/users").len(), 3);

    project.write("a/t/note=1/part-0.csv", "id\n1\n").write("a/t/note=2/part-0.csv", "id\n2\n").succeeds("copy a days");
    project.write("b/t/note=2/part-1.csv", "id\n3\n").succeeds("copy b days --replace");
    assert_eq!([project.list("days/t/note=1"), project.list("days/t/note=2")], [["part-0.csv"], ["part-1.csv"]]);

    project.write("bokashi.yml", format!("{POLICY}copy: {{ empty: [t] }}")).succeeds("copy a days --replace");
    assert_eq!(
        (project.list("days/t"), project.read("days/t/note=1/part-0.csv")),
        (vec!["note=1".into()], "id\n".into())
    );
}

#[test]
fn a_rule_for_the_parts_holds_for_their_table() {
    let project = Project::new();
    let policy = "version: 1\ntags: { a: redact }\ncolumns: { 'part-*': { x: a } }\nunclassified: keep";
    project.write("bokashi.yml", policy).write("in/t/part-0.csv", "x,y\n1,2\n").succeeds("copy in out");
    assert_eq!(project.read("out/t/part-0.csv"), "x,y\n***MASKED***,2\n");
}

#[test]
fn parts_that_are_not_exactly_the_tables_rows_are_refused() {
    for (other, cause) in [
        ("_delta_log/00000000000000000000.json", "a Delta Lake table"),
        ("part-1.orc", "its part in/t/part-1.orc cannot be read"),
        ("part-0.tsv", "parts in both csv and tsv"),
    ] {
        Project::new()
            .write("in/t/part-0.csv", "id\n1\n")
            .write(&format!("in/t/{other}"), "id\n")
            .refuses("copy in out", cause);
    }
}
