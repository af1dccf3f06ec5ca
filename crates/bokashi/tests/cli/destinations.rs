//! What a copy writes, replaces and leaves alone.

use super::{POLICY, Project, USERS, USERS_WEAK};

#[test]
fn a_folder_is_mirrored_and_what_cannot_be_read_is_named() {
    let project = Project::new();
    project.write("in/a.csv", USERS).write("in/2024/b.TSV", USERS.replace(',', "\t"));
    project.write("in/notes.txt", USERS).write("in/.hidden/c.csv", USERS);
    let run = project.succeeds("copy in out --tier weak --json");
    assert_eq!(run.json()["skipped"], serde_json::json!(["in/.hidden", "in/notes.txt"]));
    assert!(run.stderr.contains("in/notes.txt is left out"));
    assert_eq!(project.list("out"), ["2024", "a.csv"]);
    assert_eq!(project.read("out/2024/b.TSV"), USERS_WEAK.replace(',', "\t"));
}

#[test]
fn one_bad_file_leaves_the_destination_as_it_was() {
    let project = Project::new();
    project.write("in/a.csv", USERS).write("in/b.csv", "id,mail\n1\n").refuses("copy in new/out", "in/b.csv: line 2");
    project.write("out/a.csv", "old").refuses("copy in out --replace", "in/b.csv: line 2");
    assert_eq!((project.list("out"), project.read("out/a.csv")), (vec!["a.csv".into()], "old".into()));
    project.write("in/c.parquet", USERS).refuses("copy in new", "in/c.parquet: cannot read the file");
}

#[test]
fn replace_is_needed_and_spares_other_files() {
    let project = Project::new();
    project.write("in/a.csv", USERS).write("out/a.csv", "old").write("out/mine.csv", "mine");
    project.refuses("copy in out", "--replace");
    project.refuses("copy in/a.csv out/mine.csv", "--replace");
    project.succeeds("copy in out --replace --tier weak");
    assert_eq!(project.list("out"), ["a.csv", "mine.csv"]);
    assert_eq!([project.read("out/a.csv"), project.read("out/mine.csv")], [USERS_WEAK, "mine"]);
}

#[test]
fn the_source_is_never_written() {
    let project = Project::new();
    project.write("in/a.csv", USERS).write("in/in/a.csv", USERS);
    for places in ["in in", "in in/masked", "in .", "in/a.csv in", "in/a.csv new/../in/a.csv"] {
        project.refuses(&format!("copy {places} --replace"), "is the source, or inside it");
    }
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink("in", project.path("link")).unwrap();
        project.refuses("copy in link --replace", "is the source, or inside it");
    }
    assert_eq!(project.read("in/a.csv"), USERS);
}

#[test]
fn clashing_destinations_are_refused() {
    let project = Project::new();
    project.write("in/a.csv", USERS).write("in/a.tsv", USERS).write("file", "");
    project.refuses("copy in out --format parquet", "would be written to out/a.parquet");
    project.refuses("copy in out.csv", "one file cannot hold 2 tables");
    project.refuses("copy in/a.csv out.csv --format parquet", "`--format` says parquet");
    project.refuses("copy in file --replace", "file is in the way");
}

#[test]
fn only_and_empty_narrow_the_copy() {
    let project = Project::new();
    project.write("bokashi.yml", format!("{POLICY}copy: {{ empty: ['audit.*', log], subset: {{ big: 'id = 1' }} }}"));
    for name in ["users", "log", "audit.trail", "big"] {
        project.write(&format!("in/{name}.csv"), USERS);
    }
    project.write("in/broken.csv", "\"");
    project.refuses("copy in out --only usres", "did you mean `users`?");
    project.succeeds("copy in out --tier weak --only users --only l* --only trail");
    let contents: Vec<String> = project.list("out").iter().map(|name| project.read(&format!("out/{name}"))).collect();
    assert_eq!(contents, ["id,mail\n", "id,mail\n", USERS_WEAK]);
}

#[test]
fn a_misspelt_table_under_copy_stops_it() {
    let project = Project::new();
    project.write("in/users.csv", USERS).write("in/audit.trail.csv", USERS);
    let with = |settings: &str| project.write("bokashi.yml", format!("{POLICY}copy: {{ {settings} }}"));
    for settings in ["subset: { usres: 'id = 1' }", "empty: [usres]", "empty: [public.user]"] {
        with(settings).refuses("copy in out", "users`?");
        project.refuses("copy in/users.csv out.csv", "users`?");
    }
    with("empty: ['audti.*']").refuses("copy in out", "did you mean `audit.trail`?");
    with("empty: [sessions]").refuses("copy in out", "if it is for a database, write `schema.table`");
    project.succeeds("copy in/users.csv out.csv");
    with("empty: [public.sessions, 'logs.*']").succeeds("copy in out");
}

#[test]
fn a_wildcard_does_not_clear_personal_values() {
    let project = Project::new();
    project.write("t.csv", "id,email\n1,ann@example.com\n");
    for clear in ["'*': [id, 'e*']", "t: ['*']", "'*': [id, email]"] {
        let run = project
            .write("bokashi.yml", format!("version: 1\nclear: {{ {clear} }}"))
            .refuses("copy t.csv out.csv", "`t.email`");
        assert!(!run.stderr.contains("ann@"));
    }
    let known = "version: 1\ntags: { public: keep }\ncolumns: { t: { email: public } }\nclear: { t: ['*'] }";
    project.write("bokashi.yml", known).succeeds("copy t.csv out.csv");
}

#[test]
fn an_address_in_a_name_stops_the_copy() {
    for path in ["in/ann@example.com/t.csv", "in/ann@example.com.csv", "in/inbox_ann%40example.com.csv"] {
        let run = Project::new().write(path, USERS).refuses("copy in out", "holds an email address");
        assert!(!run.stderr.contains("ann"), "{run:?}");
    }
}

#[test]
fn a_name_that_is_meant_for_a_file_never_becomes_a_folder() {
    let project = Project::new();
    project.write("in/a.csv", USERS);
    for name in ["dev.dump", "dev.json", "dev.tar.bz2"] {
        project.refuses(&format!("copy in {name}"), "does not name a format");
    }
    project.refuses("copy in dev.sql.gz", "only from PostgreSQL");
    project.refuses("copy in postgres:/localhost/dev", "this is not a place");
    for name in ["dev.sql/", "export.2024", "export.v2"] {
        project.succeeds(&format!("copy in {name}"));
        assert_eq!(project.list(name), ["a.csv"]);
    }
}

#[test]
fn replace_leaves_nothing_of_an_earlier_copy_that_shows_more() {
    let project = Project::new();
    project.write("in/a.csv", USERS).write("in/sub/b.csv", USERS).succeeds("copy in out --tier raw");
    project.write("out/notes.txt", "mine");
    project.refuses("copy in out --replace --only a", "show more than this tier: `sub/b.csv`");
    project.succeeds("copy in out --replace --format parquet");
    assert_eq!([project.list("out"), project.list("out/sub")].concat(), ["a.parquet", "notes.txt", "sub", "b.parquet"]);
    project
        .write("out/a.tsv", USERS)
        .refuses("copy in out --replace", "no copy is known to have written them: `a.tsv`");
    assert_eq!([project.read("out/a.tsv"), project.read("out/notes.txt")], [USERS, "mine"]);
}

#[test]
fn a_copy_into_a_subfolder_is_known_to_a_copy_into_its_parent() {
    let project = Project::new();
    project.write("in/sub/a.csv", USERS).succeeds("copy in/sub out/sub --tier raw");
    project.succeeds("copy in out --replace --tier weak");
    project.succeeds("copy out again --tier weak");
    project.refuses("copy out strong", "never masked again");
    project.succeeds("copy in/sub out/sub --replace --format tsv");
    assert_eq!(project.list("out/sub"), ["a.tsv"]);
}

#[cfg(unix)]
#[test]
fn replace_reaches_through_a_link_to_a_subfolder() {
    let project = Project::new();
    project.write("in/a.csv", USERS).write("in/sub/b.csv", USERS).write("out/.keep", "").write("away/.keep", "");
    std::os::unix::fs::symlink(project.path("away"), project.path("out/sub")).unwrap();
    project.succeeds("copy in out --replace --format tsv");
    project.succeeds("copy in out --replace");
    assert_eq!(project.list("away"), [".keep", "b.csv"]);
}

#[test]
fn a_folder_that_was_left_half_replaced_is_no_source() {
    let project = Project::new();
    project
        .write("in/a.csv", USERS)
        .write("in/b.csv", USERS)
        .write("out/mine/.keep", "")
        .write("out/.bokashi-incomplete", "");
    project.write("out/a.csv", USERS).refuses("copy out again", "was cut short");
    project.succeeds("copy in out --replace");
    assert_eq!(project.list("out"), ["a.csv", "b.csv", "mine"]);
}

#[cfg(unix)]
mod interrupted {
    use std::process::{Command, Stdio};

    use super::super::Run;
    use super::*;

    fn large() -> String {
        format!("{USERS}{}", "1,hanako@example.com\n".repeat(200_000))
    }

    #[test]
    fn a_kill_shows_nothing_and_the_next_run_tidies_up() {
        let project = Project::new();
        project.write("in/a.csv", USERS).write("in/b.csv", large());
        let mut child = project.command("copy in out").stdout(Stdio::null()).spawn().unwrap();
        let is_writing = || project.list("").iter().any(|name| project.path(name).join("1").exists());
        while !is_writing() {
            assert_eq!(child.try_wait().unwrap(), None, "the copy ended before it could be killed");
            std::thread::yield_now();
        }
        child.kill().unwrap();
        child.wait().unwrap();
        assert!(!project.path("out").exists());
        project.write("in/b.csv", USERS).succeeds("copy in out");
        assert_eq!(project.list(""), ["bokashi.yml", "in", "out"]);
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn a_folder_is_replaced_in_one_step_with_its_permissions_and_other_files() {
        use std::os::unix::fs::{MetadataExt, PermissionsExt};
        let project = Project::new();
        project.write("in/a.csv", USERS).write("in/b.csv", USERS).succeeds("copy in out");
        std::fs::set_permissions(project.write("out/notes.txt", "mine").path("out"), PermissionsExt::from_mode(0o750))
            .unwrap();
        let inodes = || ["out", "out/notes.txt"].map(|name| project.path(name).metadata().unwrap().ino());
        let (_held_open, before) = (std::fs::File::open(project.path("out")).unwrap(), inodes());
        project.succeeds("copy in out --replace --tier weak");
        assert!(inodes()[0] != before[0] && inodes()[1] == before[1]);
        assert_eq!(project.path("out").metadata().unwrap().mode() & 0o777, 0o750);
        assert_eq!([project.read("out/a.csv"), project.read("out/b.csv")], [USERS_WEAK; 2]);
        assert_eq!(
            [project.list(""), project.list("out")],
            [["bokashi.yml", "in", "out"], ["a.csv", "b.csv", "notes.txt"]]
        );
    }

    /// A limit on the size of files fails a write just as a full disk does.
    #[test]
    fn a_failed_write_leaves_the_old_copy() {
        for name in ["out.csv", "out.parquet"] {
            let project = Project::new();
            project.write("t.csv", format!("id,mail\n{}", (0..5000).map(|n| format!("{n},{n}\n")).collect::<String>()));
            project.write(name, "old");
            let script = r#"trap "" XFSZ; ulimit -f 20; exec "$0" copy t.csv "$1" --replace"#;
            let mut shell = Command::new("sh");
            let run =
                Run::of(shell.args(["-c", script, env!("CARGO_BIN_EXE_bokashi"), name]).current_dir(project.path("")));
            assert!(run.status == Some(2) && run.stderr.contains("cannot write the copy"), "{run:?}");
            assert_eq!(project.read(name), "old");
            assert_eq!(project.list(""), ["bokashi.yml", name, "t.csv"]);
        }
    }
}
