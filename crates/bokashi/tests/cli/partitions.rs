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
fn replace_removes_the_table_in_any_other_layout() {
    let layouts = ["t.csv", "t/part-0.csv", "t/note=1/part-0.csv", "t/note=1/id=1/part-0.csv", "note=1/id=2/t.csv"];
    for (old, new) in layouts.into_iter().flat_map(|old| layouts.map(|new| (old, new))).filter(|(a, b)| a != b) {
        // These two are partitions by the same columns.
        let stays = old.contains("id=") && new.contains("id=");
        let project = Project::new();
        project.write(&format!("a/{old}"), "id\n1\n").write(&format!("b/{new}"), "id\n1\n").succeeds("copy a out");
        project.succeeds("copy b out --replace");
        assert_eq!([old, new].map(|it| project.path("out").join(it).exists()), [stays, true], "{old} {new}");
    }
    let project = partitioned();
    project.succeeds("copy in out");
    project.succeeds("copy in out --replace --tier raw");
    assert_eq!(project.list("out/users"), project.list("in/users"));
}

#[test]
fn no_partition_stays_that_shows_what_the_new_ones_mask() {
    let project = Project::new();
    let policy = "version: 1\ntags: { a: redact }\ncolumns: { t: { '*': clear, 'x*': a } }";
    project.write("bokashi.yml", "version: 1\nclear: { t: ['*'] }");
    project.write("a/t/day=1/part-0.csv", "id\n1\n").succeeds("copy a out");
    project.write("b/t/day=2/part-0.csv", "id,x\n2,secret\n").write("c/t/day=3/part-0.csv", "id,x\n3,secret\n");
    project.refuses("copy b out --replace --format tsv", "and format: `t/day=*/part-0.csv`");
    project.succeeds("copy b out --replace");
    project.write("bokashi.yml", policy).refuses("copy c out --replace", "these partitions would stay");
    project.succeeds("copy b out --replace");
    project.succeeds("copy c out --replace");
    assert_eq!(project.list("out/t"), ["day=1", "day=2", "day=3"]);
}

#[test]
fn what_is_said_of_one_file_does_not_hold_for_the_next() {
    let project = Project::new();
    project.write("in/part_1.csv", "id\n1\n").write("in/part_2.csv", "id,note\n2,secret\n");
    project.write("bokashi.yml", "version: 1\nclear: { part_1: ['*'] }").refuses("copy in out", "in `part_2`");
    project.write(
        "bokashi.yml",
        "version: 1\ntags: { a: redact }\ncolumns: { in: { id: a }, '*': { '*': clear } }\ncopy: { empty: [part_1] }",
    );
    project.succeeds("copy in out");
    assert_eq!(
        [project.read("out/part_1.csv"), project.read("out/part_2.csv")],
        ["id\n", "id,note\n***MASKED***,secret\n"]
    );
}

#[test]
fn parts_are_read_as_their_writers_leave_them() {
    let project = Project::new();
    project.write("bokashi.yml", "version: 1\ntags: { a: { default: { truncate: month } } }\ncolumns: { t: { day: a } }\nclear: { t: [id, note] }");
    project
        .write("t/_SUCCESS", "")
        .write("t/day=03-02-2024/note=5%ab/part-0.csv", "id\n1\n")
        .write("t/day=03-02-2024/note=5%ab/part-1.csv", "");
    project
        .write("t/part-0.csv", "ID\n2\n")
        .write("t/part-0.csv.md5", "0")
        .write("t/run-17-part-r-00000.csv", "id\n3\n");
    project.succeeds("copy t one.csv --date-order dmy");
    assert_eq!(project.read("one.csv"), "id,day,note\n1,2024-02-01,5%ab\n2,,\n3,,\n");
}

#[test]
fn a_table_with_a_log_is_refused_however_its_files_are_named() {
    for (file, log, source, cause) in [
        ("t/0-4a1b-0.parquet", "t/_delta_log/0.json", "in", "Delta Lake"),
        ("t/xY/note=1/part-0.parquet", "t/_delta_log/0.json", "in", "Delta Lake"),
        ("t/note=1/part-0.parquet", "t/_delta_log/0.json", "in/t/note=1", "Delta Lake"),
        ("t/data/00000-0-ab.parquet", "t/metadata/v1.metadata.json", "in", "Iceberg"),
        ("t/data/00000-0-ab.parquet", "t/metadata/v1.metadata.json", "in/t/data", "Iceberg"),
        ("t/2024/01/ab_0-1_2024.parquet", "t/.hoodie/hoodie.properties", "in/t", "Hudi"),
    ] {
        let project = Project::new();
        project.write(&format!("in/{file}"), "").write(&format!("in/{log}"), "");
        project.refuses(&format!("copy {source} out"), cause);
    }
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
