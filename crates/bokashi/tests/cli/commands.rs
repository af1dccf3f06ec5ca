//! Tiers, keys, reports and exit statuses.

use serde_json::json;

use super::{PEPPER, POLICY, Project, Run, USERS, USERS_WEAK};

#[test]
fn a_dry_run_shows_each_column_and_writes_nothing() {
    let project = Project::new();
    let run = project.write("t.csv", USERS).succeeds("copy t.csv out.csv --dry-run --json");
    let columns =
        json!([{"column": "id", "tag": "clear", "mask": "keep"}, {"column": "mail", "tag": "mail", "mask": "hash"}]);
    assert_eq!((&run.json()["tier"], &run.json()["tables"][0]["columns"]), (&json!("strong"), &columns));
    assert_eq!(project.list(""), ["bokashi.yml", "t.csv"]);
}

#[test]
fn a_new_column_is_refused_withheld_or_kept_as_the_policy_says() {
    let project = Project::new();
    project.write("t.csv", "id,phone\n1,090\n").refuses("copy t.csv out.csv", "no rule covers `phone` in `t`");
    for (setting, expected) in [("nullify", "id,phone\n1,\n"), ("keep", "id,phone\n1,090\n")] {
        project.write("bokashi.yml", format!("{POLICY}unclassified: {setting}"));
        assert!(project.succeeds("copy t.csv out.csv --replace").stderr.contains("warning: no rule covers `phone`"));
        assert_eq!(project.read("out.csv"), expected);
    }
}

#[test]
fn a_target_that_holds_a_tier_sets_it_and_proves_nothing() {
    let project = Project::new();
    let targets = "targets: { dev: { url: ../dev, holds: weak }, prod: 'snowflake://etl:secret@db/shop' }";
    project.write("conf/p.yml", format!("{POLICY}{targets}")).write("in/t.csv", USERS);
    project.refuses("copy in dev --tier raw --policy conf/p.yml", "the destination holds `weak`");
    project.refuses("copy in/t.csv dev/new/t.csv --tier raw --policy conf/p.yml", "the destination holds `weak`");
    project.succeeds("copy in dev --policy conf/p.yml");
    assert_eq!(project.read("dev/t.csv"), USERS_WEAK);
    project.refuses("copy ./dev out --policy conf/p.yml", "never masked again");
    let run = project.write("dev/t.csv", USERS).succeeds("copy dev out --tier weak --policy conf/p.yml");
    assert!(run.stderr.contains("nothing proves that a copy wrote all of `t`"));
    assert_eq!(project.read("out/t.csv"), USERS_WEAK);
    assert!(!project.refuses("copy prod x --policy conf/p.yml", "snowflake://").stderr.contains("secret"));
}

#[test]
fn the_key_comes_from_the_environment_or_is_drawn() {
    let project = Project::new();
    project.write("t.csv", USERS);
    let copy = |variables: &[(&str, &str)]| {
        let run = Run::of(project.command("copy t.csv out.csv --replace").env_clear().envs(variables.iter().copied()));
        (run.status, run.stderr, project.read("out.csv"))
    };
    let pepper = ("BOKASHI_PEPPER", PEPPER);
    assert_eq!(
        copy(&[pepper]),
        copy(&[("BOKASHI_KEY", "669282f884647fbc4e270134a35efc5ff84c108bb567468ddaacd8142458df29")])
    );
    let (first, second) = (copy(&[]), copy(&[]));
    assert!(first.1.contains("draws its own") && first.2 != second.2);
    for wrong in [
        &[("BOKASHI_PEPPER", "hunter2")][..],
        &[("BOKASHI_PEPPER", "")],
        &[("BOKASHI_KEY", "hunter2")],
        &[pepper, ("BOKASHI_KEY", &"0".repeat(64))],
    ] {
        let (status, stderr, _) = copy(wrong);
        assert!(status == Some(2) && !stderr.contains("hunter2") && stderr.contains("BOKASHI_"), "{stderr}");
    }
}

#[test]
fn check_has_findings_where_other_commands_cannot_run() {
    let project = Project::new();
    project.write("t.csv", "id,phone\n").succeeds("check");
    assert_eq!(Run::of(&mut project.command("check t.csv")).status, Some(1));
    project.refuses("check --policy none.yml", "cannot read the policy none.yml");
    project.write("bokashi.yml", "version: 1\ncolums: {}\n").refuses("copy t.csv out.csv", "bokashi.yml:2:1");
    let run = Run::of(&mut project.command("check --json"));
    let problem = json!({
        "severity": "error", "code": "unknown_name", "message": "unknown key `colums`", "help": "did you mean `columns`?",
        "file": "bokashi.yml", "line": 2, "column": 1,
    });
    assert_eq!(
        (run.status, run.json()),
        (Some(1), json!({"policy": "bokashi.yml", "ok": false, "problems": [problem]}))
    );
}

#[test]
fn check_warns_of_a_rule_that_does_nothing_and_a_copy_does_not() {
    let project = Project::new();
    assert!(project.write("t.csv", USERS).succeeds("check t.csv").stderr.contains("these match no column: `*: born`"));
    assert_eq!(project.succeeds("copy t.csv out.csv").stderr, "");
}

#[test]
#[cfg(target_os = "linux")]
fn the_status_says_whether_the_work_stands_even_if_nothing_can_be_printed() {
    let project = Project::new();
    project.write("t.csv", USERS);
    let status =
        |arguments| Run::of(project.command(arguments).stdout(std::fs::File::create("/dev/full").unwrap())).status;
    assert_eq!(["copy t.csv out.csv --dry-run", "sql mail --dialect duckdb"].map(status), [Some(2); 2]);
    assert_eq!(["copy t.csv out.csv --tier weak", "init --policy new.yml"].map(status), [Some(0); 2]);
    assert_eq!(project.read("out.csv"), USERS_WEAK);
}

#[test]
#[cfg(unix)]
fn a_full_disk_leaves_nothing_that_blocks_the_next_run() {
    let project = Project::new();
    project.write("page.html", "old");
    for arguments in ["access --html page.html", "dbt package package"] {
        let script = format!("trap '' XFSZ; ulimit -f 0; exec '{}' {arguments}", env!("CARGO_BIN_EXE_bokashi"));
        let run = Run::of(std::process::Command::new("bash").args(["-c", &script]).current_dir(project.path("")));
        assert!(run.status == Some(2) && run.stderr.contains("cannot write"), "{run:?}");
        assert!(arguments.contains("package") || project.read("page.html") == "old");
        project.succeeds(arguments);
    }
    assert_eq!(project.list(""), ["bokashi.yml", "package", "page.html"]);
}

#[test]
fn a_header_may_differ_in_its_spaces_from_its_rule_and_from_a_by() {
    let project = Project::new();
    let policy = POLICY.replace("truncate: month", "shift: { days: 30, by: user_id }").replace("[id,", "[user_id,");
    project.write("bokashi.yml", policy).write("a.csv", "user_id,born\n7,2024-01-05\n").succeeds("copy a.csv a2.csv");
    project.write("b.csv", "User ID,born\n7,2024-01-05\n").succeeds("copy b.csv b2.csv");
    assert_eq!(project.read("b2.csv"), project.read("a2.csv").replace("user_id", "User ID"));
}

#[test]
fn masks_that_a_file_cannot_take_stop_the_copy() {
    let cases = [
        ("{sql: val}", "needs a database"),
        ("{fake: ja.nmae}", "no kind of `fake`"),
        ("{shift: {days: 3, by: di}}", "did you mean `id`?"),
    ];
    for (mask, expected) in cases {
        let project = Project::new();
        project
            .write("bokashi.yml", POLICY.replace("hash", mask))
            .write("t.csv", USERS)
            .refuses("copy t.csv out.csv", expected);
    }
}

#[test]
fn sql_quotes_names_and_reads_the_key_from_its_table() {
    let project = Project::new();
    let sql = |options: &str| project.succeeds(&format!("sql mail {options}")).stdout;
    assert!(
        sql("--dialect snowflake --column mail")
            .contains(r#"(select k from "BOKASHI"."KEY") || cast("MAIL" as varchar)"#)
    );
    assert!(sql("--dialect snowflake --column `mail`").contains(r#"cast("mail" as varchar)"#));
    assert!(sql("--dialect bigquery --column a`b").contains(r"cast(`a\`b` as string)"));
    assert_eq!(sql("--dialect postgres --tier raw"), "\"val\"\n");
    project.refuses("sql mail --dialect postgres --type varchar(11)", "{hash: {length: 11}}");
    project.refuses("sql mial --dialect postgres", "did you mean `mail`?");
}

#[test]
fn bash_completes_commands_and_options() {
    let project = Project::new();
    let script = project.succeeds("completions bash").stdout;
    let ask = "COMP_WORDS=(bokashi copy --dr); COMP_CWORD=2; _bokashi bokashi --dr copy; echo ${COMPREPLY[*]}";
    project.write("ask.sh", format!("{script}\n{ask}"));
    assert_eq!(Run::of(std::process::Command::new("bash").arg(project.path("ask.sh"))).stdout, "--dry-run\n");
}

#[test]
fn check_needs_no_place_to_find_a_list_that_defeats_a_tag() {
    let project = Project::new();
    let with = |columns: &str, table: &str| {
        let policy =
            format!("version: 1\ntags: {{ uid: hash }}\ncolumns: {{ {columns} }}\nclear: {{ {table}: [id, user_id] }}");
        Run::of(&mut project.write("bokashi.yml", policy).command("check"))
    };
    let run = with("'*': { user_id: uid }", "public.tokens");
    assert!(run.status != Some(0) && run.stderr.contains("a `clear` list would show it raw"), "{run:?}");
    for columns in
        ["tokens: { '*': uid }", "hr.*: { user_id: uid }", "'*': { user_id: uid }, tokens: { user_id: clear }"]
    {
        assert_eq!(with(columns, "tokens").status, Some(0), "{columns}");
    }
}
