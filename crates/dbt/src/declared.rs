//! The tags that a project's YAML gives to columns.

use bokashi_lineage::Source;
use bokashi_policy::{Catalog, Code, Policy, Problem, Severity, TagId, did_you_mean};

use crate::node::{Documented, Node};
use crate::tracing::unquoted;
use crate::{Graph, Project};

/// What dbt-tags puts between a tag and its value.
const VALUE_SEPARATOR: char = '~';

pub(crate) fn add(graph: &mut Graph, policy: &Policy, catalog: &mut Catalog) {
    let (mut problems, mut remarks, key) = (Vec::new(), Vec::new(), graph.project.meta_key());
    for (table, traced) in graph.relations.iter().enumerate() {
        for node in &traced.subject.nodes {
            remarks.extend((!node.config.meta[key].is_null()).then(|| {
                Code::IdleRule
                    .warning(format!("`{key}` on {} as a whole tags nothing", named(node)))
                    .help("put it on columns")
            }));
            for (name, column) in &node.columns {
                let (name, place) = (unquoted(name), format!("the column `{name}` of {}", named(node)));
                let ids = graph.find(&Source { table, column: name.into() });
                let absent = |severity| {
                    let problem = Problem { severity, ..Code::UnmatchedName.error(format!("{place} does not exist")) };
                    match name.split_once('.').filter(|(whole, _)| traced.positions(whole).next().is_some()) {
                        Some((whole, _)) => problem.help(format!("a nested field takes no tag; tag `{whole}`")),
                        None => problem.suggest(name, traced.columns.iter().map(|it| it.name.as_str())),
                    }
                };
                match class_of(column, graph.project, policy) {
                    Err(problem) => problems.push(problem.within(&place)),
                    Ok(Some(Some(_))) if ids.is_empty() => problems.push(absent(Severity::Error)),
                    // Nobody here can correct an installed package's YAML.
                    Ok(_) if ids.is_empty() && (name.contains('.') || graph.project.is_installed(node)) => {}
                    Ok(_) if ids.is_empty() => remarks.push(absent(Severity::Warning)),
                    Ok(Some(tag)) => catalog.declared.extend(ids.into_iter().map(|id| (id, tag))),
                    Ok(None) => {}
                }
            }
        }
    }
    graph.problems.extend(problems);
    graph.remarks.extend(remarks);
}

pub(crate) fn named(node: &Node) -> String {
    let name = node.unique_id.splitn(3, '.').last().unwrap_or_default();
    format!("the {} `{name}`", node.resource_type)
}

/// `Some(None)` is `clear`.
fn class_of(column: &Documented, project: &Project, policy: &Policy) -> Result<Option<Option<TagId>>, Problem> {
    let known = || policy.tags.iter().map(|tag| tag.name.as_str());
    let unknown = |name: &str| {
        Code::UnknownName
            .error(format!("unknown tag `{name}`"))
            .help("define it under the policy's `tags`")
            .suggest(name, known())
    };
    let mut classes = Vec::new();
    match column.meta(project.meta_key()).map(|value| value.as_str().map(str::trim)) {
        None => {}
        Some(None) => {
            return Err(Code::InvalidTag.error(format!("`{}` is not a name", project.meta_key())).help("name one tag"));
        }
        Some(Some(name)) if name.eq_ignore_ascii_case("clear") => classes.push(None),
        Some(Some(name)) => classes.push(Some(policy.tag_like(name).ok_or_else(|| unknown(name))?)),
    }
    // Column tags also select tests, so one that the policy lacks is an error only if it seems meant for masking.
    for name in column.tags().into_iter().filter_map(|tag| tag.split(VALUE_SEPARATOR).next()) {
        let policy_macro = format!("create_masking_policy__{name}");
        let has_policy = || project.macros.values().any(|it| it.name.eq_ignore_ascii_case(&policy_macro));
        match policy.tag_like(name) {
            Some(tag) => classes.push(Some(tag)),
            None if did_you_mean(name, known()).is_some() || has_policy() => return Err(unknown(name)),
            None => {}
        }
    }
    let label = |class: &Option<TagId>| class.map_or("clear", |tag| &policy.tag(tag).name);
    match classes.iter().find(|class| **class != classes[0]) {
        Some(other) => Err(Code::ConflictingRules
            .error(format!("it is both `{}` and `{}`", label(&classes[0]), label(other)))
            .help("keep one of them")),
        None => Ok(classes.pop()),
    }
}
