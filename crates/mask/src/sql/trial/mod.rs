//! Queries that apply masks to constants, and compare each result with the evaluator's.

mod cells;

use super::{Column, Dialect, Ident, KeySource, Lacks, Sql, SqlError, render_with};
use crate::{Key, Mask, Masker, Type, Value};

const KEY_TABLE: &str = "bokashi_test_key";
const BY_TYPE: Type = Type::INTEGER;

/// Masks of one type, and the inputs to try them on, for one dialect.
#[derive(Clone)]
pub struct Trial {
    dialect: Dialect,
    pub ty: Type,
    /// Each with the `by` of its row.
    pub inputs: Vec<(Value, Value)>,
    pub checks: Vec<Check>,
}

#[derive(Clone)]
pub struct Check {
    pub mask: Mask,
    /// One for each input.
    pub expected: Vec<Value>,
}

/// How the masks of a query come by the test key.
#[derive(Clone, Copy)]
enum Reading {
    /// As they do in a view.
    Subquery,
    /// Hundreds of subqueries in one query are more than some planners take.
    Column,
}

impl Trial {
    /// Adds NULL to the values, and leaves out those that the engine cannot hold.
    pub fn new(dialect: Dialect, ty: &Type, values: &[Value]) -> Trial {
        let held = values.iter().filter(|value| dialect.holds(value, ty)).cloned();
        let by = |row: i64| if row % 7 == 2 { Value::Null } else { Value::Integer(row % 5 - 2) };
        let inputs = [Value::Null].into_iter().chain(held).zip((0..).map(by)).collect();
        Trial { dialect, ty: ty.clone(), inputs, checks: Vec::new() }
    }

    /// Fails if the dialect refuses the mask.
    pub fn add(&mut self, mask: &Mask) -> Result<(), SqlError> {
        self.dialect.has(&self.ty).map_err(|lack| self.unsupported(lack))?;
        self.masked(mask, Reading::Subquery)?;
        let masker = Masker::new(mask, &self.ty, &BY_TYPE, &Key::for_trials())?;
        let result = |(value, by): &(Value, Value)| match (
            masker.evaluate(value, (*by != Value::Null).then(|| by.to_string()).as_deref()),
            &self.ty,
        ) {
            (Value::Text(text), Type::Text { padded: true, .. }) => Value::Text(text.trim_end_matches(' ').into()),
            (other, _) => other,
        };
        self.checks.push(Check { mask: mask.clone(), expected: self.inputs.iter().map(result).collect() });
        Ok(())
    }

    pub fn only(&self, check: &Check) -> Trial {
        Trial { checks: vec![check.clone()], ..self.clone() }
    }

    pub fn size(&self) -> usize {
        self.inputs.len() * self.checks.len()
    }

    /// Gives a row of text for each check and input: their positions, 1 if the result differs, and the result.
    pub fn query(&self) -> Result<Sql, SqlError> {
        let [m, n, differs] = ["m", "n", "differs"].map(|column| as_text(self.dialect, column));
        let (key, results) = (key_table(self.dialect), self.results(0, Reading::Subquery)?);
        Ok(Sql(format!(
            "with {key}\nselect {m} as c1, {n} as c2, {differs} as c3, actual as c4 from (\n{results}) as results"
        )))
    }

    /// One query whose first row is its verdict, and whose other rows are the results that differ.
    pub fn self_check(dialect: Dialect, trials: &[Trial]) -> Result<Sql, SqlError> {
        let reading = if trials.len() == 1 { Reading::Subquery } else { Reading::Column };
        let results = (1..).zip(trials).map(|(at, trial)| trial.results(at, reading));
        let results = results.collect::<Result<Vec<_>, _>>()?.join("\nunion all\n");
        let (key, total) = (key_table(dialect), trials.iter().map(Trial::size).sum::<usize>());
        let failed = |count: &str, rest: String| {
            let spelling = dialect.spelling();
            spelling.joined(&spelling.joined("'FAILED: '", &as_text(dialect, count)), &format!("' {rest}'"))
        };
        let too_few = failed("ran", format!("results came back, of {total}"));
        let some_differ = failed("wrong", format!("of {total} results differ"));
        Ok(Sql(format!(
            "with {key},
results as (
{results}
union all
select 0, 0, 0, 0, '', '', '', '', '', ''),
counted as (select results.*, sum(differs) over () as wrong, count(*) over () - 1 as ran from results)
select case when t > 0 then 'differs'
when ran <> {total} then {too_few}
when wrong > 0 then {some_differ}
else 'OK: all {total} results are the same' end as verdict,
column_type, mask_name, input_value, by_value, expected, actual
from counted where t = 0 or differs = 1 order by t, m, n"
        )))
    }

    fn unsupported(&self, Lacks(feature): Lacks) -> SqlError {
        SqlError::Unsupported { dialect: self.dialect, feature }
    }

    fn masked(&self, mask: &Mask, reading: Reading) -> Result<Sql, SqlError> {
        let key = match reading {
            Reading::Subquery => KeySource::Table(Sql(KEY_TABLE.into())),
            Reading::Column => KeySource::Column,
        };
        let column = Column { name: Ident::typed("val"), ty: self.ty.clone(), by_type: BY_TYPE };
        render_with(mask, &column, key, self.dialect)
    }

    fn results(&self, position: usize, reading: Reading) -> Result<String, SqlError> {
        let masked = self.checks.iter().map(|check| Ok(self.masked(&check.mask, reading)?.0));
        self.compared(position, &masked.collect::<Result<Vec<_>, SqlError>>()?).map_err(|lack| self.unsupported(lack))
    }

    /// Each input meets each mask, so that inputs and masks are written once.
    fn compared(&self, position: usize, masked: &[String]) -> Result<String, Lacks> {
        let Trial { dialect, ty, .. } = self;
        let pick = |each: &dyn Fn(usize) -> String, gap: &str| {
            let branches = (0..self.checks.len()).map(|m| format!("{gap}when {m} then {}", each(m)));
            format!("case m{}{gap}end", String::from_iter(branches))
        };
        let (got, want) = (pick(&|m| masked[m].clone(), "\n"), pick(&|m| format!("e{m}"), " "));
        let (inputs, masks, same) = (self.inputs_relation()?, self.masks_relation()?, dialect.same("got", "want", ty)?);
        let (input, expected, actual) =
            (dialect.shown("val", ty)?, dialect.shown("want", ty)?, dialect.shown("got", ty)?);
        let (name, by, key) = (dialect.text(&ty.to_string()), as_text(*dialect, "grp"), test_key(*dialect));
        let typed = dialect.cast("v", ty)?;
        let wants = String::from_iter((0..self.checks.len()).map(|m| format!(", e{m}")));
        Ok(format!(
            "select {position} as t, m, n, case when got is null and want is null then 0 when {same} then 0 else 1 end as differs,
{name} as column_type, mask_name, {input} as input_value, {by} as by_value, {expected} as expected, {actual} as actual
from (select m, n, mask_name, val, grp, {want} as want, {got} as got
from (select n, grp, {typed} as val, {key} as k{wants} from {inputs}) as typed
cross join {masks}) as applied"
        ))
    }

    fn inputs_relation(&self) -> Result<String, Lacks> {
        let dialect = self.dialect;
        // A cast to a width would hide a result that is too short or too long.
        let ty = if matches!(self.ty, Type::Text { .. }) { &Type::TEXT } else { &self.ty };
        let (integer, own) = (dialect.spelling().type_name(&BY_TYPE)?, dialect.spelling().type_name(ty)?);
        let values = ["v".into()].into_iter().chain((0..self.checks.len()).map(|m| format!("e{m}")));
        let mut columns = vec![("n".into(), integer.clone()), ("grp".into(), integer)];
        columns.extend(values.map(|name| (name, own.clone())));
        let row = |(n, (value, by)): (usize, &(Value, Value))| {
            let expected = self.checks.iter().map(|check| dialect.constant(&check.expected[n], ty));
            let cells = [dialect.input(value, ty)].into_iter().chain(expected);
            let cells = cells.map(|cell| if n == 0 { dialect.cast(&cell?, ty) } else { cell });
            [Ok(n.to_string()), dialect.constant(by, &BY_TYPE)].into_iter().chain(cells).collect()
        };
        let rows = self.inputs.iter().enumerate().map(row).collect::<Result<Vec<_>, _>>()?;
        Ok(dialect.relation("inputs", &columns, &rows))
    }

    fn masks_relation(&self) -> Result<String, Lacks> {
        let name = |ty| self.dialect.spelling().type_name(ty);
        let columns = [("m".into(), name(&Type::INTEGER)?), ("mask_name".into(), name(&Type::TEXT)?)];
        let row = |(m, check): (usize, &Check)| vec![m.to_string(), self.dialect.text(&check.mask.to_string()).0];
        Ok(self.dialect.relation("masks", &columns, &Vec::from_iter(self.checks.iter().enumerate().map(row))))
    }
}

fn as_text(dialect: Dialect, integer: &str) -> String {
    dialect.cast(integer, &Type::TEXT).unwrap_or_default()
}

fn test_key(dialect: Dialect) -> String {
    as_text(dialect, &dialect.text(Key::for_trials().expose()).0)
}

fn key_table(dialect: Dialect) -> String {
    format!("{KEY_TABLE} as (select {} as k)", test_key(dialect))
}
