//! The views of a copy within Snowflake: those that read only what is copied, made to read the copy.

use std::collections::{BTreeMap, BTreeSet};

use bokashi_connector::copy::TableQuery;
use bokashi_connector::marks::Mark;
use bokashi_connector::structure::{Kind, Token, comment_without, edited, tokens};
use bokashi_connector::{Overwrite, Target};
use bokashi_policy::{Code, Problem, classify, listed};
use serde::{Deserialize, Serialize};

use super::rights::rights;
use super::{Audience, Route, Source};
use crate::catalog::{self, Catalog, Depth, Grant, Table};
use crate::connect::{Failure, Session};
use crate::{ident, joined, literal, qualified};

#[derive(Serialize, Deserialize)]
pub(crate) struct ViewCopyMark {
    /// The source's database and schema.
    from: [String; 2],
}

impl Mark for ViewCopyMark {
    const PREFIX: &str = "bokashi view copy: ";
}

struct PlannedView {
    /// As it is in the destination.
    copy: Table,
    create: String,
    rights: Vec<String>,
    /// Whether an earlier one is there, which may have other readers.
    is_replacing: bool,
}

#[derive(Default)]
pub(super) struct Views {
    /// Each comes after those that it reads.
    planned: Vec<PlannedView>,
    /// An earlier copy's, which this one does not make again.
    obsolete: Vec<Table>,
    /// By cause, the views that are left out.
    left_out: BTreeMap<&'static str, Vec<String>>,
    lost: Vec<String>,
    /// The databases and schemas that a view must not read.
    origins: BTreeSet<[String; 2]>,
}

fn stored_name(token: &Token) -> String {
    if token.kind == Kind::Word { token.spelling.to_uppercase() } else { token.value() }
}

/// The query of a CREATE VIEW without its comments, and with the destination's names. `None` if it may hide a name.
fn rerouted(statement: &str, Route { from, to }: &Route) -> Option<String> {
    let (all, mut depth) = (tokens(statement), 0);
    let opening = all.iter().find(|it| {
        depth += i32::from(it.is("(")) - i32::from(it.is(")"));
        depth == 0 && it.is("as")
    })?;
    let query = statement[opening.span.end..].trim().trim_end_matches(';');
    let (all, mut edits) = (tokens(query), Vec::new());
    let code = Vec::from_iter(all.iter().filter(|it| it.kind != Kind::Comment));
    // Snowflake reads these otherwise than the tokens do, or takes a name from a string.
    let is_unclear = |pair: &[&Token]| {
        let is = |one, other| pair[0].is(one) && pair[1].is(other);
        is("/", "/") || is(".", ".") || is("identifier", "(")
    };
    let is_from_text = |three: &[&Token]| three[0].is("table") && three[1].is("(") && three[2].kind == Kind::Text;
    let has_fence = code.iter().any(|it| it.kind == Kind::Fence);
    if statement.contains("\\'") || has_fence || code.windows(2).any(is_unclear) || code.windows(3).any(is_from_text) {
        return None;
    }
    edits.extend(all.iter().filter(|it| it.kind == Kind::Comment).map(|it| (it.span.clone(), " ".to_owned())));
    for (at, token) in
        code.iter().enumerate().filter(|(at, it)| it.is_name() && code.get(at + 1).is_some_and(|it| it.is(".")))
    {
        let (name, is_first) = (stored_name(token), at == 0 || !code[at - 1].is("."));
        let is_database = is_first && name == from.database && code.get(at + 3).is_some_and(|it| it.is("."));
        let is_after_database = !is_first && at > 1 && stored_name(code[at - 2]) == from.database;
        let new = match () {
            () if is_database => Some(&to.database),
            () if (is_first || is_after_database) && Some(&name) == from.schema.as_ref() => to.schema.as_ref(),
            () => None,
        };
        edits.extend(new.filter(|new| **new != name).map(|new| (token.span.clone(), ident(new).to_string())));
    }
    Some(edited(query, edits).trim().into())
}

impl Views {
    pub fn plan(
        source: &Source,
        (route, target): (&Route, Target),
        queries: &[TableQuery],
        audience: &Audience,
    ) -> Result<Views, Problem> {
        let (session, planner) = (&*source.session, source.planner());
        let listed = Vec::from_iter(source.omitted.iter().filter(|it| it.kind == "view").cloned());
        let found = Catalog::read(session, listed, &source.home, &Depth::WHOLE)?;
        let origins =
            source.catalog.tables.iter().chain(&found.tables).map(|it| [it.database.clone(), it.schema.clone()]);
        let mut views = Views { origins: origins.collect(), ..Views::default() };
        views.left_out.entry("they do not compile").or_default().extend(found.broken.iter().cloned());

        let schema_of = |schema: &String| route.to.schema.clone().unwrap_or(schema.clone());
        let schemas = BTreeSet::from_iter(views.origins.iter().map(|[_, schema]| schema_of(schema)));
        let list = |schema: &&String| Table::list(session, &route.to.database, schema).or_else(Failure::or_none);
        let present = session.each(&Vec::from_iter(&schemas), list)?.concat();

        let name_of = |it: &Table| [it.database.clone(), it.schema.clone(), it.name.clone()];
        let tables = queries.iter().map(|it| (&source.catalog.tables[it.table], Some(it)));
        let mut copied = BTreeMap::from_iter(tables.map(|(table, query)| (name_of(table), (table, query))));
        let references = catalog::references(session, &Vec::from_iter(&found.tables))?;
        let mut pending = Vec::from_iter(found.tables.iter().zip(references));
        // Snowflake lists what a view reads at any depth, so the one below has the shorter list.
        pending.sort_by_key(|(_, reads)| reads.as_ref().map(|it| BTreeSet::from_iter(it).len()));
        let classes = classify(target.policy, &found.describe(|_| false, false)).classes;
        let classes = BTreeMap::from_iter(found.tables.iter().map(name_of).zip(classes));
        for (view, reads) in pending {
            let copy = Table { database: route.to.database.clone(), schema: schema_of(&view.schema), ..view.clone() };
            let reads =
                reads.and_then(|names| names.iter().map(|it| copied.get(it).copied()).collect::<Option<Vec<_>>>());
            let is_others =
                |it: &&Table| it.copy_mark().is_none() && ViewCopyMark::read(it.comment.as_deref()).is_none();
            let is_taken = present.iter().filter(is_others).any(|it| it.path() == copy.path());
            let has_policy = view
                .other_policies
                .iter()
                .chain(view.columns.iter().flat_map(|it| &it.policies))
                .any(|it| !it.is_guard());
            let is_masked_below = |name: &str| {
                let mut tables = reads.iter().flatten().filter_map(|&(table, query)| Some((table, query?)));
                tables.any(|(table, query)| {
                    table.columns.iter().zip(&query.column_masks).any(|(it, mask)| it.name == name && mask.is_secret)
                })
            };
            let mut own = view.columns.iter().zip(&classes[&name_of(view)]);
            let has_own_tag = reads.is_some()
                && own.any(|(it, class)| {
                    class.tag().is_some() && target.policy.is_secret(*class) && !is_masked_below(&it.name)
                });
            let cause = match (reads, rerouted(&view.text, route)) {
                _ if is_taken => "the destination has something of that name that no copy wrote",
                _ if has_policy || has_own_tag => "they have tags or policies of their own",
                (None, _) => "they call a function, or read what is not copied",
                (_, None) => "their text is hidden from this role, or may hide a name",
                (Some(reads), Some(query)) if spells_values(source, &query, &reads)? => "they spell out raw values",
                (Some(reads), Some(query)) => {
                    let shown = Vec::from_iter(reads.iter().map(|(table, _)| *table).chain([view]));
                    let grants = Grant::on(session, &format!("view {}", view.sql()))?;
                    let [rights, lost] =
                        rights(session, view, &copy.sql(), &grants, &planner.readers(&shown, audience)?)?;
                    views.lost.extend(lost.into_iter().map(|what| format!("{view}: {what}")));
                    let mark = ViewCopyMark { from: [view.database.clone(), view.schema.clone()] };
                    let create = format!(
                        "create or replace {}view {} ({}) comment = {} as {query}",
                        if view.is_secure { "secure " } else { "" },
                        copy.sql(),
                        joined(view.columns.iter().map(|it| ident(&it.name))),
                        literal(&mark.line())
                    );
                    let is_replacing =
                        !audience.is_anyone() && present.iter().any(|it| it.is_view() && it.path() == copy.path());
                    views.planned.push(PlannedView { copy, create, rights, is_replacing });
                    copied.insert(name_of(view), (view, None));
                    continue;
                }
            };
            views.left_out.entry(cause).or_default().push(view.to_string());
        }
        let is_obsolete = |it: &Table| {
            let is_from_here =
                ViewCopyMark::read(it.comment.as_deref()).is_some_and(|mark| views.origins.contains(&mark.from));
            it.is_view() && is_from_here && !views.planned.iter().any(|view| view.copy.path() == it.path())
        };
        let mut obsolete =
            Vec::from_iter(present.into_iter().filter(|it| target.overwrite != Overwrite::Nothing && is_obsolete(it)));
        if !target.is_whole {
            // Its grants were given for what its tables showed then.
            let is_replaced = |[_, schema, name]: &[String; 3]| {
                !audience.is_anyone() && copied.keys().any(|[_, from, it]| it == name && schema_of(from) == *schema)
            };
            let mut reads = catalog::references(session, &Vec::from_iter(&obsolete))?.into_iter();
            obsolete.retain(|_| reads.next().flatten().is_some_and(|it| it.iter().any(is_replaced)));
        }
        Ok(Views { obsolete, ..views })
    }

    pub fn warnings(&self) -> impl Iterator<Item = Problem> {
        let left_out =
            self.left_out.iter().map(|(cause, names)| (format!("views that are not copied, since {cause}"), names));
        let all = left_out.chain([("not kept".into(), &self.lost)]).filter(|(_, names)| !names.is_empty());
        all.map(|(what, names)| Code::NotCopied.warning(format!("{what}: {}", listed(names))))
    }

    /// Before the tables are swapped, so that no earlier view shows the new ones to its earlier readers.
    pub fn drop_earlier(&self, session: &Session) -> Result<(), Failure> {
        let all = self.obsolete.iter().chain(self.planned.iter().filter(|it| it.is_replacing).map(|it| &it.copy));
        all.into_iter().try_for_each(|view| session.execute(&format!("drop view if exists {}", view.sql())))
    }

    /// The tables are in place by now, so a view that fails is only a warning.
    pub fn create(&self, session: &Session) -> Result<Option<Problem>, Problem> {
        let discard = |view: &Table| session.execute(&format!("drop view if exists {}", view.sql()));
        let mut failed = Vec::new();
        for PlannedView { copy, create, rights, .. } in &self.planned {
            let schema = format!("create schema if not exists {}", qualified([&*copy.database, &copy.schema]));
            let create =
                || session.execute(create).or_else(|_| session.execute(&schema).and_then(|()| session.execute(create)));
            let is_outside =
                |[database, schema, _]: &[String; 3]| !self.origins.contains(&[database.clone(), schema.clone()]);
            // One that still read the source would show it to whoever reads the copy.
            let is_sound = create().is_ok()
                && catalog::references(session, &[copy])?
                    .iter()
                    .all(|it| it.as_ref().is_some_and(|it| it.iter().all(is_outside)));
            if !(is_sound && rights.iter().try_for_each(|it| session.execute(it)).is_ok()) {
                discard(copy).or_else(Failure::or_none)?;
                failed.push(copy.to_string());
            }
        }
        Ok((!failed.is_empty())
            .then(|| Code::NotCopied.warning(format!("views that could not be made in the copy: {}", listed(&failed)))))
    }
}

/// Whether a constant or a quoted name in the query is an address, or a value of a masked column that it may read.
fn spells_values(source: &Source, query: &str, reads: &[(&Table, Option<&TableQuery>)]) -> Result<bool, Failure> {
    let all = tokens(query);
    let is_column = |name: &str| reads.iter().any(|(table, _)| table.name == name || table.column(name).is_some());
    let texts = all.iter().filter(|it| {
        matches!(it.kind, Kind::Text | Kind::Number) || (it.kind == Kind::Name && !is_column(&it.value()))
    });
    let texts = Vec::from_iter(texts.map(Token::value).filter(|it| !bokashi_connector::structure::is_commonplace(it)));
    let mut values = Vec::new();
    for query in reads.iter().filter_map(|(_, query)| *query) {
        values.extend(source.planner().values_in(query, texts.iter().map(String::as_str))?);
    }
    let is_value =
        |text: &String| values.iter().any(|it| it.trim().eq_ignore_ascii_case(text.trim_matches(['%', ' '])));
    Ok(texts
        .iter()
        .any(|text| is_value(text) || comment_without(text, values.iter().map(String::as_str), true) != *text))
}

#[cfg(test)]
mod tests {
    use super::{Route, rerouted};
    use crate::Address;

    fn query(from: &str, to: &str, statement: &str) -> Option<String> {
        let [from, to] = [from, to].map(|it| Address::parse(&format!("snowflake://c/{it}")).unwrap());
        rerouted(statement, &Route::new(from, to).unwrap())
    }

    #[test]
    fn a_view_reads_the_copy_or_is_left_out() {
        let statement =
            "create view v (a) comment = 'as of May' as select t.a /* Ann */ from Prd.app.t join app.u using (a);";
        assert_eq!(query("prd", "dev", statement).unwrap(), "select t.a   from \"DEV\".app.t join app.u using (a)");
        assert_eq!(
            query("prd/app", "prd/dev", statement).unwrap(),
            "select t.a   from Prd.\"DEV\".t join \"DEV\".u using (a)"
        );
        for hidden in [
            "identifier('prd.app.t')",
            "table('prd.app.t')",
            "prd..t",
            "t // it's\n join prd.app.u",
            "t where a = 'x\\' prd.app.t'",
        ] {
            assert_eq!(query("prd", "dev", &format!("create view v as select * from {hidden}")), None, "{hidden}");
        }
    }
}
