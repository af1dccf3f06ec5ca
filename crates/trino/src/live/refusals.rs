//! What a policy may ask for, and Trino's rules cannot give.

use std::collections::{BTreeMap, BTreeSet};

use bokashi_access::{LiveRole, Model, Object, SELECT, State, WRITES};
use bokashi_policy::{Code, Problem, listed};

use super::bounds::{DATABASES, LAKES};
use super::{Cluster, Snapshot};

impl Snapshot<'_> {
    pub(super) fn refusals(&self, model: &Model, wanted: &State) -> Vec<Problem> {
        let (policy, key, connector) = (model.policy, &self.live.key, self.connector());
        let mut problems = Vec::new();
        if model.is_masked_copy() {
            problems
                .push(Cluster::unsupported("a target with `holds`", "grant on a masked copy in the rules file itself"));
        }
        if model.roles.is_empty() {
            let is_tagged = model.classes.iter().flatten().any(|it| it.tag().is_some());
            let problem =
                Code::Bypass.error("no column would be masked here, because the policy has no role for this place");
            problems.extend(is_tagged.then(|| problem.help("add `roles`; to leave, run `bokashi remove`")));
            return problems;
        }
        // Others, such as Kafka's and Elasticsearch's, have hidden columns that hold a whole record.
        if !DATABASES.into_iter().chain([&LAKES[..], &["memory"]]).any(|it| it.contains(&connector)) {
            let what = format!("masking a catalog of the `{connector}` connector");
            problems.push(Cluster::unsupported(&what, "give readers a masked copy, with `bokashi copy`"));
        }
        if key.schema.is_empty() || (key.catalog == self.live.catalog() && model.schemas.contains(&key.schema)) {
            let problem =
                Code::InvalidPolicy.error("on Trino the key's table needs a schema that no role or rule names");
            problems.push(problem.help("write `key_table: CATALOG.bokashi.key`"));
        }
        let is_here = |operators: &[String]| model.roles.iter().any(|role| operators.iter().any(|it| it == role.key));
        let loads = policy.loads.iter().filter(|(_, it)| it.as_ref().is_ok_and(|it| is_here(&it.operators)));
        let copies = policy.copies.iter().filter(|(_, it)| it.as_ref().is_ok_and(|it| is_here(&it.operators)));
        for name in loads.map(|it| &it.0).chain(copies.map(|it| &it.0)) {
            let what = format!("`operators`, which `{name}` has,");
            problems.push(Cluster::unsupported(&what, "limit those roles with `targets`"));
        }
        problems.extend((0..model.roles.len()).flat_map(|role| self.role_refusals(model, wanted, role)));
        problems
    }

    fn role_refusals(&self, model: &Model, wanted: &State, index: usize) -> Vec<Problem> {
        let (LiveRole { key, name, rules, members, .. }, rights) = (&model.roles[index], &model.rights[index]);
        let is_role = |name: &String| model.policy.roles.iter().any(|(key, _)| key == name);
        let keys = [
            ("on_request", rules.on_request.is_some(), "give the role `members`, or limit it with `targets`"),
            ("warehouses", !rules.warehouses.is_empty(), "remove it, or limit the role with `targets`"),
            ("granted_to", !rules.granted_to.iter().all(is_role), "list the users under `members`"),
        ];
        let used = keys.into_iter().filter(|(_, is_used, _)| *is_used);
        let mut problems = Vec::from_iter(
            used.map(|(it, _, help)| Cluster::unsupported(&format!("`{it}`, which the role `{key}` has,"), help)),
        );

        let admins = listed(members.iter().chain([name]).filter(|it| self.live.admins.contains(*it)));
        problems.extend((!admins.is_empty()).then(|| {
            Code::RoleConflict
                .error(format!("{admins} would have the role `{key}`, but no rule binds an admin"))
                .help("leave it out of the role, or connect as a user who does nothing but run bokashi")
        }));
        let has_all_of = |schema: &String| {
            let acl = wanted.grants.get(&Object::Future { schema: Some(schema.clone()), kind: "tables".into() });
            let has = |privilege| {
                acl.into_iter().flatten().any(|((it, held), _)| held == privilege && wanted.holds(name, it))
            };
            [SELECT].into_iter().chain(WRITES).all(has)
        };
        problems.extend(rights.creates.iter().filter(|it| !has_all_of(it)).map(|schema| {
            Code::UnsafeGrant
                .error(format!(
                    "the role `{key}` may create in `{schema}`, and on Trino could so read and change all its tables"
                ))
                .help(format!("give it `tier: raw` and no `rows`, and add `{schema}.*` to its `write`"))
        }));
        let is_masked = |relation| model.can_read(index, relation) && !model.is_raw_on(index, relation);
        let written = rights.relations.iter().filter(|(at, it)| it.iter().any(|it| *it != SELECT) && is_masked(**at));
        let written = listed(written.map(|(at, _)| &self.tables[*at]));
        problems.extend((!written.is_empty()).then(|| {
            Code::UnsafeGrant
                .error(format!(
                    "the role `{key}` needs tier `raw` to write {written}, since Trino refuses writes under masks"
                ))
                .help("give it `tier: raw`, or let it only read")
        }));
        problems
    }

    /// EXPLAIN lists a table's partitions, whatever its masks, and through any view.
    pub(super) fn telling_partitions(
        &self,
        model: &Model,
        partitioning: &BTreeMap<usize, Vec<String>>,
    ) -> Vec<Problem> {
        let relations = &model.inventory.relations;
        let reaches = |role: usize, table: usize| {
            let masked = model.rights[role]
                .relations
                .keys()
                .filter(|&&it| model.can_read(role, it) && !model.is_raw_on(role, it));
            let (mut seen, mut pending) = (BTreeSet::new(), Vec::from_iter(masked));
            while let Some(&next) = pending.pop() {
                pending.extend(seen.insert(next).then(|| &relations[next].made_from).into_iter().flatten());
            }
            seen.contains(&table) && !model.is_raw_on(role, table)
        };
        let problem = |(&table, fields): (&usize, &Vec<String>)| {
            let is_key = |name: &str| {
                fields.iter().any(|it| it == name || [')', ','].iter().any(|end| it.contains(&format!("({name}{end}"))))
            };
            let columns = self.tables[table].columns.iter().enumerate();
            let keys = listed(
                columns.filter(|(at, it)| model.is_secret(table, *at) && is_key(&it.name)).map(|(_, it)| &it.name),
            );
            let roles = (0..model.roles.len()).filter(|&role| !keys.is_empty() && reaches(role, table));
            let (roles, path) = (listed(roles.map(|it| model.roles[it].key)), &relations[table].path);
            let problem = Code::UnsafeGrant
                .error(format!("`{path}` is partitioned by {keys}, whose values a query's plan can show to {roles}"));
            (!roles.is_empty())
                .then(|| problem.help("partition it by another column, or leave it and its views out of their `read`"))
        };
        partitioning.iter().filter_map(problem).collect()
    }
}
