//! GRANT statements in a project's hooks and macros, which decide access behind the policy's back.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use bokashi_policy::{Class, Classification, Code, Policy, Problem, listed};
use regex::Regex;

use crate::declared::named;
use crate::jinja::{Piece, leading_name, names_in, pieces};
use crate::manifest::Macro;
use crate::node::hook_texts;
use crate::project::MacrosByName;
use crate::{Graph, Project, variables};

const HELP: &str = "move it into the policy's `roles`";

/// How far the statements of some code reach.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Grant {
    OnOwnRelation,
    OnAnything,
}

/// USAGE alone shows no rows.
fn grant_in(template: &str) -> Option<Grant> {
    const STATEMENT: &str = r#"(?isx) --[^\n]* | /\*.*?\*/ | \bgrant \s+ (?<rest>
        (?: (?:usage \s*,\s*)? (?:select|all|insert|update|delete|truncate|references|trigger|ownership|role|database\s+role)\b
          | [{'"%] | \w+ \s+ to \s+ \S+ \s* (?:[;'"]|$) ) [^;]*)"#;
    static PATTERNS: LazyLock<Option<[Regex; 2]>> = LazyLock::new(|| {
        Some([Regex::new(STATEMENT).ok()?, Regex::new(r"(?i)\bon\s+(table\s+|view\s+)?\{\s*this\s*\}\s+to\b").ok()?])
    });
    let text = pieces(template).into_iter().map(|piece| match piece {
        Piece::Text(text) => text.into(),
        Piece::Expression(code) | Piece::Statement(_, code) if code.trim_start().starts_with("log(") => String::new(),
        Piece::Expression(code) => format!("{{{code}}}"),
        Piece::Statement("set" | "do", code) => format!("{code};"),
        Piece::Statement(..) => " ".into(),
    });
    let ([statement, on_own], text) = (PATTERNS.as_ref()?, text.collect::<String>());
    let reach = |rest: &str| match on_own.is_match(rest) && !rest.to_lowercase().contains("grant ") {
        true => Grant::OnOwnRelation,
        false => Grant::OnAnything,
    };
    let written = statement.captures_iter(&text).filter_map(|found| Some(reach(found.name("rest")?.as_str())));
    // These are dbt's own macros, which a materialization calls for its `target_relation`.
    let relations = ["apply_grants(", "get_grant_sql("].into_iter().flat_map(|call| text.split(call).skip(1));
    let called = relations.filter_map(|rest| match leading_name(rest.trim_start()).0 {
        "target_relation" => None,
        "this" => Some(Grant::OnOwnRelation),
        _ => Some(Grant::OnAnything),
    });
    written.chain(called).max()
}

/// What each macro calls, by name.
pub(crate) struct Calls<'p> {
    macros: MacrosByName<'p>,
}

impl<'p> Calls<'p> {
    pub fn of(project: &'p Project) -> Calls<'p> {
        Calls { macros: project.macros_by_name() }
    }

    /// The names of the macros that the code calls, however indirectly.
    fn called(&self, template: &'p str) -> BTreeSet<&'p str> {
        let (mut found, mut pending) = (BTreeSet::new(), Vec::from_iter(names_in(template)));
        while let Some(name) = pending.pop() {
            let macros = self.macros.get(name).filter(|_| found.insert(name)).into_iter().flatten();
            pending.extend(macros.flat_map(|it| names_in(&it.macro_sql)));
        }
        found
    }

    pub fn macros_called(&self, template: &'p str) -> Vec<&'p Macro> {
        self.called(template).into_iter().filter_map(|name| self.macros.get(name)).flatten().copied().collect()
    }
}

/// The digests of the code that `on-run-start` and `on-run-end` reach, and that has the word GRANT or a variable.
pub(crate) fn at_start_or_end(project: &Project) -> BTreeSet<String> {
    let (calls, mut code) = (Calls::of(project), Vec::new());
    for hook in project.nodes.iter().filter(|node| node.is("operation")) {
        code.extend(calls.macros_called(&hook.raw_code).into_iter().map(|it| it.macro_sql.as_str()));
        code.extend(project.code_of(hook));
    }
    let hooks = project.nodes.iter().filter(|node| node.is("operation")).map(|node| node.raw_code.as_str());
    let granting = code.into_iter().filter(|it| it.to_lowercase().contains("grant"));
    let granting = granting.chain(hooks.filter(|it| it.contains("var(")));
    granting.map(|it| project.shaper.code_digest(it)).collect()
}

impl Graph<'_> {
    /// An error where a build could open personal data, and a warning for a macro that no build runs.
    pub fn stray_grants(&self, policy: &Policy, classification: &Classification) -> Vec<Problem> {
        if policy.roles.is_empty() {
            return Vec::new();
        }
        let (project, calls) = (self.project, Calls::of(self.project));
        let macros = &calls.macros;
        let granting =
            macros.iter().filter_map(|(name, all)| Some((*name, all.iter().map(|it| grant_in(&it.macro_sql)).max()??)));
        let granting = BTreeMap::from_iter(granting);

        let hooks = project.nodes.iter().filter(|node| node.is("operation")).flat_map(|node| {
            let kind = if node.name.contains("on-run-start") { "on-run-start" } else { "on-run-end" };
            // What it compiled to shows a statement that is pieced together.
            let code = [&node.raw_code].into_iter().chain(&node.compiled_code);
            code.map(move |code| (format!("`{kind}` of `{}`", node.package_name), code.as_str(), true))
        });
        let of_nodes = self.relations.iter().zip(&self.ids).filter_map(|(traced, ids)| {
            let has_secrets = ids.iter().any(|id| classification.of(*id) != Class::Clear);
            let node = traced.subject.built()?;
            let code = [&node.config.pre_hooks, &node.config.post_hooks]
                .into_iter()
                .flat_map(hook_texts)
                .chain([node.raw_code.as_str()]);
            Some(code.map(move |code| (named(node), code, has_secrets)))
        });
        let (mut run, mut found) = (BTreeSet::new(), BTreeMap::<Option<&str>, BTreeSet<String>>::new());
        for (runner, code, has_secrets) in hooks.chain(of_nodes.flatten()) {
            let called = calls.called(code);
            let through = called.iter().filter_map(|name| Some((Some(*name), *granting.get(name)?)));
            let bodies = calls.macros_called(code).into_iter().map(|it| it.macro_sql.as_str()).chain([code]);
            let texts = bodies.flat_map(|it| variables::used_in(it, &project.variables)).chain([code]);
            for (place, grant) in through.chain(texts.filter_map(grant_in).map(|grant| (None, grant))) {
                run.extend(place);
                if has_secrets || grant == Grant::OnAnything {
                    found.entry(place).or_default().insert(runner.clone());
                }
            }
        }
        let errors = found.into_iter().map(|(place, runners)| {
            let place = place.map(|name| format!(" in the macro `{name}`")).unwrap_or_default();
            let (first, others) = (runners.first().map_or("", String::as_str), runners.len().saturating_sub(1));
            let others = if others > 0 { format!(" and {others} more") } else { String::new() };
            Code::UnsafeGrant
                .error(format!("a GRANT{place}, run by {first}{others}, could go round the masks"))
                .help(HELP)
        });
        let is_own = |name: &&str| {
            macros.get(name).into_iter().flatten().any(|it| it.name == *name && project.is_root(&it.package_name))
        };
        let is_idle =
            |name: &&str| !run.contains(name) && name.split_once("__").is_none_or(|(_, it)| !run.contains(it));
        let idle = listed(granting.into_keys().filter(is_own).filter(is_idle));
        let warning = (!idle.is_empty()).then(|| {
            Code::UnsafeGrant
                .warning(format!("a GRANT in the macro {idle} could go round the masks, if someone runs it"))
                .help(HELP)
        });
        errors.chain(warning).collect()
    }
}
