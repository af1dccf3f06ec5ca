//! A copy of a copy passes through only on proof.

use super::{POLICY, Project, USERS};

fn copied_once() -> Project {
    let project = Project::new();
    project.write("in/users.csv", USERS).write("in/2024/orders.csv", USERS).succeeds("copy in once");
    project
}

#[test]
fn an_unchanged_copy_is_not_masked_again_by_any_path() {
    let project = copied_once();
    project.succeeds("copy once twice --format parquet");
    project.succeeds("copy twice/2024 thrice");
    project.succeeds("copy thrice/orders.parquet last.tsv");
    assert_eq!(project.succeeds("copy last.tsv last.csv").stderr, "");
    assert_eq!(project.read("last.csv"), project.read("once/users.csv"));
}

#[test]
fn one_changed_or_added_file_has_every_table_masked_again() {
    for (name, start) in [("users", None), ("added", Some("id,mail\n"))] {
        let project = copied_once();
        let start = start.map_or_else(|| project.read("once/users.csv"), String::from);
        project.write(&format!("once/{name}.csv"), start + "8,hanako@example.com\n");
        assert!(project.succeeds("copy once twice").stderr.contains("masked again, every table alike"));
        let orders = project.read("twice/2024/orders.csv");
        assert!(orders != project.read("once/2024/orders.csv") && project.read("twice/users.csv").starts_with(&orders));
        assert!(!project.read(&format!("twice/{name}.csv")).contains("hanako"));
    }
}

#[test]
fn a_column_that_was_tagged_after_the_copy_is_masked() {
    let project = Project::new();
    project.write("in/t.csv", "id,note\n1,a secret\n").succeeds("copy in once");
    project.write("bokashi.yml", POLICY.replace("born: born }", "born: born, note: mail }").replace("id, note", "id"));
    assert!(project.succeeds("copy once twice").stderr.contains("the masks of `t` have changed"));
    assert!(!project.read("twice/t.csv").contains("secret"));
}

#[test]
fn a_subset_that_the_copy_did_not_apply_is_not_taken_for_done() {
    let project = copied_once();
    project.write("bokashi.yml", format!("{POLICY}copy: {{ subset: {{ users: 'id = 0' }} }}"));
    project.succeeds("copy once twice");
    assert_eq!(project.read("twice/users.csv").lines().count(), 1);
}
