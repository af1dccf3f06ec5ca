//! The public API.

use bokashi::{Key, Policy};

use super::{PEPPER, Project};

const POLICY: &str = "
version: 1
tags:
  mail: { strong: hash }
  born: { default: { shift: { days: 30, by: id } } }
  note: scrub
  own: { default: { sql: val } }
columns: { t: { mail: mail, born: born, id: clear } }
";

#[test]
fn it_masks_as_a_copy_does() {
    let project = Project::new();
    project.write("bokashi.yml", POLICY).write("t.csv", "id,mail,born\n7,taro@example.com,1990/5/6\n");
    project.succeeds("copy t.csv out.csv");
    let (policy, key) = (Policy::read(project.path("bokashi.yml")).unwrap(), Key::from_pepper(PEPPER).unwrap());
    let masker = |tag, tier| policy.masker(tag, tier, &key).unwrap();
    let mail = masker("mail", "strong").mask(Some("taro@example.com")).unwrap().unwrap();
    let born = masker("born", "strong").mask_by(Some("1990/5/6"), Some("7")).unwrap().unwrap();
    assert_eq!(project.read("out.csv"), format!("id,mail,born\n7,{mail},{born}\n"));
    assert_eq!(masker("mail", "weak").mask(Some("taro@example.com")).unwrap(), None);
}

#[test]
fn its_errors_name_the_cause_and_no_value() {
    let (policy, key) = (Policy::parse(POLICY).unwrap(), Key::from_hex(&"a".repeat(64)).unwrap());
    let born = policy.masker("born", "weak", &key).unwrap();
    for (error, expected) in [
        (Policy::parse("version: 1\ncolums: {}").err(), "policy:2:1"),
        (Key::from_pepper("hunter2").err(), "shorter than 16"),
        (policy.masker("mial", "weak", &key).err(), "did you mean `mail`?"),
        (policy.masker("own", "weak", &key).err(), "needs a database"),
        (policy.masker("note", "weak", &key).err(), "`scrub` mask needs a source"),
        (born.mask(Some("1990-05-06")).err(), "`mask_by`"),
        (born.mask_by(Some("hunter2"), Some("7")).err(), "not a valid date"),
    ] {
        let text = error.unwrap().to_string();
        assert!(text.contains(expected) && !text.contains("hunter2"), "{text}");
    }
    assert!(!format!("{key:?}").contains("aaa"));
}
