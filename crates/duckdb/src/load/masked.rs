//! Finds the staged values and rows that are masks of stored ones.

use std::collections::BTreeMap;

use bokashi_access::{LoadMasks, MaskedColumn};
use bokashi_mask::{Ident, Key, Type};
use bokashi_policy::{Catalog, MaskedValuePatterns, Name, Problem, Table, TableName};

use super::{Loader, both, same_key};
use crate::catalog::{Relation, links};
use crate::connect::{Failure, PLACE};
use crate::{ident, joined, literal, masks};
use bokashi_connector::load::masks::{BLANK, render, twins};
use bokashi_connector::load::{Classifying, Field, MOST_FLAWS, StagedFlaw};
use bokashi_connector::maskers;

/// A value as text that is never NULL, and is the same however an export spelt NULL.
fn spelt(value: &str, field: &Field) -> String {
    let text = format!("coalesce(cast({value} as varchar), '')");
    match field.ty {
        Type::Text { .. } => format!("regexp_replace({text}, {}, '')", literal(BLANK)),
        _ => text,
    }
}

fn cell(table: &str, field: &Field) -> String {
    spelt(&format!("{table}.{}", ident(field.name.as_str())), field)
}

impl Loader<'_> {
    /// Gives the session the functions that they call. Returns the signs of each column.
    pub(super) fn find_masks(&mut self, known: &Classifying) -> Result<BTreeMap<String, MaskedValuePatterns>, Problem> {
        let Some(at) = self.position else { return Ok(BTreeMap::new()) };
        let describe = |table: &Relation| Table {
            name: TableName::in_schema(self.database, &table.schema, &table.name),
            columns: table.columns.iter().map(|column| Name::new(&column.name)).collect(),
            computed: Vec::new(),
            is_read: false,
        };
        let (table, tables) = (&self.tables[at], Vec::from_iter(self.tables.iter().map(describe)));
        let columns = tables[at].columns.clone();
        let catalog = Catalog { tables, links: links(&self.tables), ..Catalog::default() };
        let classes = (known.classify)(catalog, self.database).swap_remove(at);
        let mut found = LoadMasks::of(known.policy, self.rules, &columns, &classes, false);
        let stored = if found.is_keyed() { self.stored_key(&known.policy.key_table.clone()?)? } else { None };
        let key = match stored.or(known.key.cloned()) {
            Some(key) => key,
            None => {
                found.forget_keyed();
                bokashi_connector::key::drawn()?
            }
        };
        let mut provided = Ok(());
        render(&mut found, &columns, &mut |tier, column_masks| {
            let masks = maskers(column_masks, |column, how| masks::expression((tier, table), column, how))?;
            provided = provided.clone().and_then(|()| masks::provide(&self.session, (tier, table), column_masks, &key));
            Ok(masks)
        });
        self.masks = found;
        provided.map(|()| MaskedValuePatterns::by_column(known.policy, self.rules, &columns, &classes))
    }

    fn stored_key(&self, name: &[Ident]) -> Result<Option<Key>, Failure> {
        let is_it = |parts: [&String; 2]| name.iter().rev().zip(parts).all(|(a, b)| a.name().eq_ignore_ascii_case(b));
        let Some(table) = self.tables.iter().find(|it| is_it([&it.name, &it.schema])) else { return Ok(None) };
        let stored: Option<String> = self.session.value("max(k)", &format!("from {}", table.path(PLACE)))?;
        Ok(stored.and_then(|digits| Key::from_hex(&digits).ok()))
    }

    pub(super) fn masked(&self, fields: &[Field], key: &[&Field]) -> Result<Vec<StagedFlaw>, Failure> {
        let Some(table) = self.table().map(|table| table.path(PLACE)) else { return Ok(Vec::new()) };
        for tier in &self.masks.0 {
            let twins = self.twins(&table, tier, fields, key)?;
            if !twins.is_empty() {
                return Ok(twins.into_iter().map(|row| StagedFlaw::Twin { row }).collect());
            }
        }
        let (mut tested, mut outputs, mut tests) = (Vec::new(), Vec::new(), Vec::new());
        for field in fields.iter().filter(|field| !key.iter().any(|it| it.name == field.name)) {
            let masks =
                self.masks.0.iter().filter_map(|tier| tier.get(field.name.as_str()).filter(|it| !it.is_allowed));
            let is_opaque = masks.clone().any(|it| it.is_opaque);
            let masks = joined(masks.filter_map(|it| Some(spelt(it.sql.as_ref()?, field))));
            if is_opaque || !masks.is_empty() {
                let (given, stored) = (format!("bokashi_given_{}", tested.len()), cell("pairs", field));
                let mut signs = Vec::from_iter(is_opaque.then(|| format!("{stored} <> ''")));
                signs.extend((!masks.is_empty()).then(|| format!("{given} in ({masks})")));
                tests.push(format!("case when {given} <> {stored} then {} end", signs.join(" or ")));
                outputs.push(format!("{} as {given}", cell("given", field)));
                tested.push(field);
            }
        }
        let pairs = format!(
            "(select kept.*, given.bokashi_row, {} from bokashi_rows as given join {table} as kept on {}) as pairs",
            joined(outputs),
            same_key(key)
        );
        let flaw = |(row, at): (u64, usize)| StagedFlaw::Masked { row, column: tested[at].name.to_string() };
        Ok(self.bad_cells(&tests, &pairs)?.into_iter().map(flaw).collect())
    }

    /// A masked key finds no row, or another person's.
    fn twins(
        &self,
        table: &str,
        tier: &BTreeMap<String, MaskedColumn>,
        fields: &[Field],
        key: &[&Field],
    ) -> Result<Vec<u64>, Failure> {
        let mask = |field: &Field| tier.get(field.name.as_str()).filter(|it| it.sql.is_some());
        let masked_key = Vec::from_iter(key.iter().filter_map(|field| Some((*field, mask(field)?))));
        if masked_key.iter().all(|(_, mask)| mask.is_allowed) {
            return Ok(Vec::new());
        }
        let name = |field: &Field| ident(&format!("bokashi_{}", field.name));
        let output = |field: &Field| {
            let masked = mask(field).and_then(|it| Some(spelt(it.sql.as_ref()?, field)));
            format!("{} as {}", masked.unwrap_or_else(|| cell("kept", field)), name(field))
        };
        let is_same = |field: &Field| format!("{} = masked.{}", cell("given", field), name(field));
        let pairs = format!(
            "select bokashi_row, masked.spread, cast({} as integer) as is_whole from strays as given join \
            (select {}, cast(greatest({}) as double) as spread, [{}] as raw_key from {table} as kept) as masked \
            on {} where masked.raw_key <> [{}]",
            both(fields.iter().map(is_same)),
            joined(fields.iter().map(output)),
            joined(masked_key.iter().map(|(_, mask)| mask.spread.as_deref().unwrap_or("1"))),
            joined(masked_key.iter().map(|(field, _)| cell("kept", field))),
            both(key.iter().map(|field| is_same(field))),
            joined(masked_key.iter().map(|(field, _)| format!("masked.{}", name(field)))),
        );
        let unchanged = same_key(&Vec::from_iter(fields));
        let strays = format!("select given.* from bokashi_rows as given anti join {table} as kept on {unchanged}");
        let twins = twins("bokashi_row", &strays, &pairs, table);
        self.session.values("bokashi_row", &format!("from ({twins}) order by bokashi_row limit {}", MOST_FLAWS + 1))
    }
}
