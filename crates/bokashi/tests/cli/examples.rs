//! The examples, and what the README says of them.

use super::Project;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

fn with_files(names: &[&str]) -> Project {
    let project = Project::new();
    for name in names.iter().map(|name| format!("examples/{name}")) {
        project.write(&name, std::fs::read(format!("{ROOT}/{name}")).unwrap());
    }
    project
}

#[test]
fn the_readme_command_prints_what_the_readme_shows() {
    let readme = std::fs::read_to_string(format!("{ROOT}/README.md")).unwrap();
    let command = readme.lines().find_map(|line| line.strip_prefix("cargo run --release -- ")).unwrap();
    let project = with_files(&["customers/bokashi.yml", "customers/data/customers.csv", "customers/data/orders.csv"]);
    let run = project.succeeds(command);
    assert!(readme.contains(run.stdout.split("\n\n").next().unwrap()), "{}", run.stdout);

    let cell =
        |file: &str, column| project.read(file).lines().nth(1).unwrap().split(',').nth(column).unwrap().to_owned();
    assert_eq!(cell("masked/customers.csv", 0), cell("masked/orders.csv", 1));
    assert_ne!(cell("masked/customers.csv", 0), "1");
}

#[test]
fn the_seven_domain_masks_hide_short_and_malformed_values_too() {
    let project = with_files(&["domains/bokashi.yml", "domains/user_info.csv"]);
    project.succeeds("copy examples/domains/user_info.csv out.csv --tier weak --policy examples/domains/bokashi.yml");
    let expected = [
        "M,M,M,44,*****@example.com,1980年04月,男,A,03-********,090********,100-****,東京都-***,M,M,M",
        "M,M,M,23,*****,\"\",女,O,********,,-****,-***,M,M,M",
    ];
    assert_eq!(project.read("out.csv").replace("***MASKED***", "M").lines().skip(1).collect::<Vec<_>>(), expected);
}
