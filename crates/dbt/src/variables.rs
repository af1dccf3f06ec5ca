//! The `vars` of a project and its packages. dbt renders one where it is used, and the manifest does not have them.

use std::collections::BTreeMap;
use std::path::Path;

use granit_parser::{Event, Parser};

use crate::freshness::PROJECT_FILE;

/// By name, the texts of each variable, in whichever project or scope.
pub(crate) type Variables = BTreeMap<String, Vec<String>>;

/// A list, or a mapping with the key whose value is being read.
enum Open {
    List,
    Mapping(Option<String>),
}

pub(crate) fn read(project: &Path) -> Variables {
    let packages = project.join("dbt_packages").read_dir().into_iter().flatten().flatten().map(|it| it.path());
    let mut variables = Variables::new();
    for folder in packages.chain([project.into()]) {
        add(&std::fs::read_to_string(folder.join(PROJECT_FILE)).unwrap_or_default(), &mut variables);
    }
    variables
}

/// A text counts for every key above it, since any of them may be the variable's name.
fn add(yaml: &str, variables: &mut Variables) {
    let mut open = Vec::new();
    for (event, _) in Parser::new_from_str(yaml.trim_start_matches('\u{feff}')).map_while(Result::ok) {
        let is_value_done = match (event, open.last_mut()) {
            (Event::Scalar { value, .. }, Some(Open::Mapping(key @ None))) => {
                *key = Some(value.into_owned());
                false
            }
            (Event::Scalar { value, .. }, _) => {
                let mut keys =
                    open.iter().filter_map(|it| if let Open::Mapping(key) = it { key.clone() } else { None });
                if keys.next().is_some_and(|top| top == "vars") {
                    keys.for_each(|key| variables.entry(key).or_default().push(value.to_string()));
                }
                true
            }
            (Event::MappingStart { .. }, _) => {
                open.push(Open::Mapping(None));
                false
            }
            (Event::SequenceStart { .. }, _) => {
                open.push(Open::List);
                false
            }
            (Event::MappingEnd { .. } | Event::SequenceEnd { .. }, _) => open.pop().is_some(),
            (event, _) => matches!(event, Event::Alias { .. }),
        };
        if let (true, Some(Open::Mapping(key))) = (is_value_done, open.last_mut()) {
            *key = None;
        }
    }
}

/// The texts of those that the template names.
pub(crate) fn used_in<'p>(template: &str, variables: &'p Variables) -> Vec<&'p str> {
    let names = template.split("var(").skip(1).filter_map(|rest| rest.split(['\'', '"']).nth(1));
    names.filter_map(|name| variables.get(name)).flatten().map(String::as_str).collect()
}
