//! The routines and views that read with their definer's rights, and so can show a reader what its masks hide.

use bokashi_access::{DefinerRoutine, PUBLIC, Path};
use bokashi_policy::Problem;

use super::Database;
use super::accounts::Accounts;
use super::store::{OWN_DATABASE, Store};
use crate::{ident, literal, qualified};

/// Its database, name, definer, kind, security type and text.
type Row = [String; 6];

impl Database<'_> {
    /// All of this database's routines, and what other databases have that names its masked data.
    pub(super) fn definer_routines(&self, accounts: &Accounts, store: &Store) -> Result<Vec<DefinerRoutine>, Problem> {
        let all = self.routines(store)?.into_iter().chain(self.views_elsewhere(store)?);
        let routine = |[schema, name, definer, kind, ..]: Row| {
            let definer = definer.rsplit_once('@').map_or(&*definer, |(user, _)| user);
            let path = Path { schema, name };
            let runners = self.runners(&path, kind == "view")?.into_iter().filter(|user| !accounts.reads_all(user));
            // The audit takes the operator for the tables' owner.
            let reads_as_owner = accounts.reads_all(definer) && !accounts.is_superuser(definer);
            Ok(DefinerRoutine {
                runners: runners.map(|user| if user == "PUBLIC" { PUBLIC.into() } else { user }).collect(),
                owner: if reads_as_owner { self.operator.name() } else { definer }.into(),
                path,
                kind: Some(kind),
            })
        };
        all.filter(|[.., security, _]| security == "DEFINER").map(routine).collect()
    }

    fn routines(&self, store: &Store) -> Result<Vec<Row>, Problem> {
        let mut all: Vec<Row> = self.session.rows(&format!(
            "select routine_schema, routine_name, definer, lower(routine_type), security_type, lower(routine_definition) \
             from information_schema.routines where routine_schema not in ('{OWN_DATABASE}', 'sys')"
        ))?;
        let protected =
            store.views.iter().filter(|(_, it)| !it.mark.masks.is_empty() || !it.mark.checks.rows.is_empty());
        let names = Vec::from_iter(protected.map(|(name, _)| format!("{}.{name}", self.database).to_lowercase()));
        all.retain(|[schema, .., text]| {
            let text = text.replace(['`', '"'], "");
            *schema == self.database || names.iter().any(|name| text.contains(name))
        });
        Ok(all)
    }

    /// With those that are built on them. The server spells out each name in a view's text.
    fn views_elsewhere(&self, store: &Store) -> Result<Vec<Row>, Problem> {
        let mut others: Vec<Row> = self.session.rows(&format!(
            "select table_schema, table_name, definer, 'view', security_type, lower(view_definition) \
             from information_schema.views where table_schema not in ({}, {}, '{OWN_DATABASE}', 'sys')",
            literal(&self.database),
            literal(&self.view_schema())
        ))?;
        let mut found = Vec::<Row>::new();
        loop {
            let reads_secrets = |[.., text]: &mut Row| {
                let has = |name: String| text.contains(&name.to_lowercase());
                let mut tables = store.views.iter().filter(|(name, _)| has(qualified(&self.database, name)));
                tables.any(|(_, it)| !it.mark.checks.rows.is_empty() || it.mark.masks.keys().any(|it| has(ident(it))))
                    || found.iter().any(|[schema, name, ..]| has(qualified(schema, name)))
            };
            let more = Vec::from_iter(others.extract_if(.., reads_secrets));
            if more.is_empty() {
                return Ok(found);
            }
            found.extend(more);
        }
    }

    fn runners(&self, path: &Path, is_view: bool) -> Result<Vec<String>, Problem> {
        let [schema, name] = [&path.schema, &path.name].map(|it| literal(it));
        Ok(self.session.column(&match is_view {
            true => format!(
                "select User from mysql.tables_priv where Db = {schema} and Table_name = {name} \
                 and (find_in_set('Select', Table_priv) or find_in_set('Select', Column_priv)) \
                 union select User from mysql.db where {schema} like Db and Select_priv = 'Y'"
            ),
            false => format!(
                "select User from mysql.procs_priv where Db = {schema} and Routine_name = {name} and find_in_set('Execute', Proc_priv) \
                 union select User from mysql.db where {schema} like Db and Execute_priv = 'Y' \
                 union select User from mysql.user where Execute_priv = 'Y' and Select_priv = 'N'"
            ),
        })?)
    }
}
