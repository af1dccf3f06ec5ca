//! Compares a source with its copy inside the warehouse, so that `verify` fetches few rows of a large table.
//!
//! ```text
//! source's tagged cells --> needles --.
//!                                      +--> suspects --> a few rows with each, beside a sample
//! copy's cells --> every substring ---'
//! ```
//!
//! It may suspect too much, and must not miss anything: `verify` decides, on the rows that it is then given.

use std::collections::HashMap;

use bokashi_connector::{HuntedColumns, RowCounts, Source as _};
use bokashi_mask::Type;
use bokashi_policy::Problem;
use uuid::Uuid;

use super::Source;
use crate::catalog::{Column, Table};
use crate::connect::{Failure, Session};
use crate::{ident, joined, literal, qualified};

/// About so many rows of a table are fetched as its sample. One that has no more is fetched whole.
const SAMPLE: u64 = 10_000;
/// One more than a value may have and still be rare.
const ROWS_FOR_A_VALUE: usize = 4;
/// A needle is joined by the longest of these beginnings that it has, so that few share one.
const BEGINNINGS: [usize; 4] = [2, 5, 9, 16];
/// A longer cell is searched as it is, and not cut into substrings.
const LONGEST_CUT: usize = 2000;
const TEXT_IN_A_STATEMENT: usize = 200_000;
/// A cell with a character that is spelt as in JSON, or one beyond ASCII as in a URL.
const ESCAPED: &str = r".*(\\u[0-9a-f]{4}|%[c-f][0-9a-f]%[89ab][0-9a-f]).*";

fn text_of(column: &Column) -> String {
    column.as_text(&ident(&column.name).to_string())
}

/// In lower case, with plain letters and digits for the full-width ones, and bytes as the text that they may hold.
fn folded(cell: &str) -> String {
    let [wide, narrow] = [0xff01, 0x21].map(|first| String::from_iter((first..first + 94).filter_map(char::from_u32)));
    let text = format!(
        "coalesce(iff(left({cell}, 2) = {}, try_hex_decode_string(substr({cell}, 3)), null), {cell})",
        literal("\\x")
    );
    format!("lower(translate({text}, {}, {}))", literal(&format!("{wide}\u{3000}")), literal(&format!("{narrow} ")))
}

/// Without what another spelling of a value may add or lack: spaces, signs, and the escapes of either.
fn squeezed(text: &str) -> String {
    format!("regexp_replace({text}, {}, '')", literal(r"%[2-5][0-9a-f]|\\[nrt]|[[:space:][:punct:]]"))
}

fn cells_of(table: &Table, cells: &[String], choice: &str) -> String {
    let named = joined(cells.iter().enumerate().map(|(at, cell)| format!("{cell} as c{at}")));
    let names = joined((0..cells.len()).map(|at| format!("c{at}")));
    format!(
        "select distinct cast(each_cell.value as varchar) from (select {named} from {}{choice}) as chosen, \
        lateral flatten(input => array_construct_compact({names})) as each_cell",
        table.sql()
    )
}

/// Ends a query on a table of so many `rows`. It gives the same ones each time.
fn choice(table: &Table, rows: u64, cells: &[String], suspects: &str) -> Option<String> {
    let row = format!("hash({})", joined(table.columns.iter().map(text_of)));
    let is_suspect = |cell| {
        format!(
            "({cell} in (select cell from {suspects}) and row_number() over (partition by {cell} order by {row}) <= {ROWS_FOR_A_VALUE})"
        )
    };
    let tests = [format!("mod({row}, {}) = 0", rows / SAMPLE + 1)].into_iter().chain(cells.iter().map(is_suspect));
    match cells.is_empty() {
        true => Some(" limit 0".into()),
        false => (rows > SAMPLE).then(|| format!(" qualify {}", Vec::from_iter(tests).join(" or "))),
    }
}

fn counted(source: &Source) -> Result<RowCounts, Failure> {
    let count = |table: &Table| {
        let rows = source.session.value(&format!("select count(*) from {}", table.sql()))?;
        Ok::<_, Failure>(rows.and_then(|it| it.parse().ok()).unwrap_or_default())
    };
    Ok(source.session.each(&source.catalog.tables, count)?.into_iter().enumerate().collect())
}

/// The pairs of a source's cell and a copy's that may have a value in common.
fn matches(raw: &str, found: &str) -> String {
    let text = folded("cell");
    let addresses = format!("regexp_substr_all({text}, '[a-z0-9._%+-]+@[a-z0-9.-]+')");
    let leaves = format!(
        "split(iff(left(cell, 1) in ('{{', '['), regexp_replace({text}, {}, '\"'), ''), '\"')",
        literal(r"[][{},:]")
    );
    let parts = format!(
        "select cell, cast(part.value as varchar) as part from (select distinct cell from {raw}) as cells, \
        lateral flatten(input => array_cat(array_construct({text}), array_cat({addresses}, {leaves}))) as part"
    );
    // A plain word, a day or a short number could be anyone's, and counts only where it fills a column.
    let commonplace = literal("[a-z]{0,11}|[-+.,0-9]{0,8}|[0-9]{4}-[0-9]{2}-[0-9]{2}.*|[ -~]{0,4}");
    let sizes = joined(BEGINNINGS.iter().map(|size| format!("iff(length(needle) >= {size}, {size}, 0)")));
    let needles = format!(
        "select cell, needle, left(needle, greatest({sizes})) as beginning \
        from (select cell, left({}, 32) as needle from ({parts}) as parts where not regexp_like(trim(part), {commonplace}, 's')) as squeezed \
        where length(needle) >= {}",
        squeezed("part"),
        BEGINNINGS[0]
    );
    let texts = format!("select cell, {} as text from (select distinct cell from {found}) as cells", squeezed(&text));
    let rests = format!(
        "select cell, substr(text, cast(place.value as integer), 32) as rest from (select * from texts where length(text) <= {LONGEST_CUT}) as short, \
        lateral flatten(input => array_generate_range(1, length(text))) as place"
    );
    let joins = BEGINNINGS.iter().map(|size| {
        format!("select n.cell as raw, r.cell as found from needles as n join rests as r on n.beginning = left(r.rest, {size}) where length(n.beginning) = {size} and startswith(r.rest, n.needle)")
    });
    let long = format!(
        "select n.cell, t.cell from needles as n join texts as t on length(t.text) > {LONGEST_CUT} and contains(t.text, n.needle)"
    );
    format!(
        "with needles as ({needles}), texts as ({texts}), rests as ({rests}) {}",
        Vec::from_iter(joins.chain([long])).join(" union ")
    )
}

/// The copy's structure is searched too, so the source's rows with values that it spells are wanted.
fn add_structure(session: &Session, copy: &Source, found: &str) -> Result<(), Problem> {
    let names = copy.catalog.tables.iter().map(|it| format!("{it} {}", joined(it.columns.iter().map(|it| &it.name))));
    let texts =
        Vec::from_iter(names.chain(copy.definitions()?.into_iter().map(|(name, text)| format!("{name} {text}"))));
    let mut bytes = 0;
    for some in texts.chunk_by(|_, next| {
        bytes = if bytes > TEXT_IN_A_STATEMENT { 0 } else { bytes + next.len() + 20 };
        bytes > 0
    }) {
        let rows = joined(some.iter().map(|text| format!("({})", literal(text))));
        session.execute(&format!("insert into {found} values {rows}")).map_err(Failure::without_text)?;
    }
    Ok(())
}

/// Gives the number of rows of each table of either. Their temporary tables go with the session.
pub(super) fn compare(source: &Source, copy: &Source, hunted: &[HuntedColumns]) -> Result<[RowCounts; 2], Problem> {
    let (session, home, rows) = (&*source.session, &source.home, [counted(source)?, counted(copy)?]);
    let Some(first) =
        source.catalog.tables.first().filter(|_| rows.iter().flat_map(HashMap::values).any(|it| *it > SAMPLE))
    else {
        return Ok(rows);
    };
    // A governed schema's guard would hide what these hold.
    let [database, schema] =
        if home.schema.is_empty() { [&first.database, &first.schema] } else { [&home.database, &home.schema] };
    let run = Uuid::new_v4().simple();
    let [raw, found, pairs, wanted, suspects] = ["RAW", "FOUND", "PAIRS", "WANTED", "SUSPECTS"]
        .map(|job| qualified([&**database, schema, &format!("BOKASHI_{job}_{run:X}")]));
    for table in [&raw, &found] {
        session.execute(&format!("create or replace temporary table {table} (cell varchar)"))?;
    }

    // A collation would make two values one, and clash with another column's.
    let cell = |it: &Column| {
        if it.declared.contains(" COLLATE ") { format!("collate({}, '')", text_of(it)) } else { text_of(it) }
    };
    let tagged = Vec::from_iter(hunted.iter().map(|HuntedColumns { table: at, columns, name_parts }| {
        let table = &source.catalog.tables[*at];
        let orders = name_parts.iter().flat_map(|&[given, family]| [[given, family], [family, given]]);
        let names = orders.map(|parts| parts.map(|it| cell(&table.columns[it])).join(" || ' ' || "));
        (*at, table, Vec::from_iter(columns.iter().map(|&it| cell(&table.columns[it])).chain(names)))
    }));
    let all = Vec::from_iter(copy.catalog.tables.iter().enumerate().map(|(at, table)| {
        (at, table, Vec::from_iter(table.columns.iter().filter(|it| it.ty() != Type::Boolean).map(cell)))
    }));
    let gather = |into: &str, tables: &[(usize, &Table, Vec<String>)], choices: &HashMap<usize, String>| {
        session.each(&Vec::from_iter(tables.iter().filter(|(.., cells)| !cells.is_empty())), |(at, table, cells)| {
            let query = cells_of(table, cells, choices.get(at).map_or("", String::as_str));
            session.execute(&format!("insert into {into} {query}")).map_err(|it| Problem::from(it).within(table))
        })
    };
    let choices = |tables: &[(usize, &Table, Vec<String>)], rows: &RowCounts, suspects: &str| {
        let of = |(at, table, cells): &(usize, &Table, Vec<String>)| {
            Some((*at, choice(table, *rows.get(at)?, cells, suspects)?))
        };
        HashMap::from_iter(tables.iter().filter_map(of))
    };
    gather(&raw, &tagged, &HashMap::new())?;
    gather(&found, &all, &HashMap::new())?;
    add_structure(session, copy, &found)?;
    session.execute(&format!("create or replace temporary table {pairs} as {}", matches(&raw, &found)))?;
    session.execute(&format!(
        "create or replace temporary table {suspects} as select distinct found as cell from {pairs}"
    ))?;
    session
        .execute(&format!("create or replace temporary table {wanted} as select distinct raw as cell from {pairs}"))?;
    // SQL cannot decode these, so they are all fetched, and with them all of the source's values.
    let escaped = format!("from {found} where regexp_like(cell, {}, 'is')", literal(ESCAPED));
    let has_escapes = session.is_true(&format!("select count(*) > 0 {escaped}"))?;
    session.execute(&format!("insert into {suspects} select distinct cell {escaped}"))?;
    // Whatever the copy's sample has must be known of the source too, to tell a column that was copied whole.
    let of_copy = choices(&all, &rows[1], &suspects);
    gather(&wanted, &all, &of_copy)?;
    copy.sifting.get_or_init(|| of_copy);
    let mut of_source = choices(&tagged, &rows[0], &wanted);
    of_source.retain(|at, _| !has_escapes || tagged.iter().any(|(it, _, cells)| it == at && cells.is_empty()));
    source.sifting.get_or_init(|| of_source);
    [raw, found, pairs].iter().try_for_each(|table| session.execute(&format!("drop table if exists {table}")))?;
    Ok(rows)
}
