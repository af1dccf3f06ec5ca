//! What a file holds.

use bokashi_connector::copy::CopyMark;
use bokashi_connector::structure::{Token, tokens};
use bokashi_connector::{ForeignKey, UniqueKey};
use bokashi_mask::Type;
use bokashi_policy::Problem;

use crate::connect::Session;
use crate::destination::{MARK_TABLE, marks};
use crate::statement::{entries, expressions_after, mentions, with_standard_names};
use crate::{SCHEMA, types};

pub(crate) struct Catalog {
    /// Those with rows of their own.
    pub tables: Vec<Table>,
    /// Everything else that a copy creates, in the file's order.
    pub objects: Vec<Object>,
    /// The virtual tables that need an extension.
    pub unreadable: Vec<String>,
}

pub(crate) struct Table {
    pub name: String,
    pub sql: String,
    pub is_virtual: bool,
    pub columns: Vec<Column>,
    /// The numbers that SQLite keeps beside each row's columns: its `rowid`, or a full-text row's language.
    pub hidden: Vec<String>,
    pub unique_keys: Vec<UniqueKey>,
    pub foreign_keys: Vec<ForeignKey>,
    pub mark: Option<CopyMark>,
}

#[derive(Default)]
pub(crate) struct Column {
    pub name: String,
    pub declared: String,
    pub is_required: bool,
    pub is_generated: bool,
    /// In the primary key, from 1.
    key_position: u32,
    pub has_counter: bool,
    /// In lower case. Empty for the default.
    pub collation: String,
    /// Whether it, or a key that it references, holds `a` and `a ` equal.
    pub ignores_padding: bool,
}

pub(crate) struct Object {
    pub kind: ObjectKind,
    pub name: String,
    /// An index's or a trigger's.
    pub table: String,
    pub sql: String,
}

#[derive(Clone, PartialEq)]
pub(crate) enum ObjectKind {
    Index,
    View,
    Trigger,
    /// A full-text index of the rows of this table or view. It is empty if the rows are nowhere in the file.
    TextIndex(String),
    /// A virtual table that only shows others.
    Report,
}

impl Catalog {
    pub fn read(session: &Session) -> Result<Catalog, Problem> {
        let listed = format!(
            "select s.type, s.name, s.tbl_name, s.sql, coalesce(l.type, '') from sqlite_schema s \
            left join pragma_table_list l on l.schema = '{SCHEMA}' and l.name = s.name and s.type = 'table' \
            where s.sql is not null and s.name not like 'sqlite\\_%' escape '\\' and s.name <> '{MARK_TABLE}' \
            order by s.rowid"
        );
        let mut all: Vec<(String, String, String, String, String)> = session.rows(&listed, [], |row| row.try_into())?;
        // SQLite goes by names alone, so it takes the user's `notes_content` for a part of the index `notes`.
        let indexes = all.iter().filter(|(.., sql, class)| {
            class == "virtual" && matches!(without_own_rows(sql), Some(ObjectKind::TextIndex(_)))
        });
        let users = Vec::from_iter(indexes.map(|(_, name, ..)| format!("{name}_content")));
        all.retain(|(_, name, .., class)| class != "shadow" || users.iter().any(|it| it.eq_ignore_ascii_case(name)));
        let (mut catalog, mut marks) =
            (Catalog { tables: Vec::new(), objects: Vec::new(), unreadable: Vec::new() }, marks(session)?);
        for (kind, name, table, sql, class) in all {
            let is_virtual = class == "virtual";
            let kind = match &*kind {
                "index" => Some(ObjectKind::Index),
                "view" => Some(ObjectKind::View),
                "trigger" => Some(ObjectKind::Trigger),
                _ if is_virtual && columns(session, &name).is_err() => {
                    catalog.unreadable.push(name);
                    continue;
                }
                _ => is_virtual.then(|| without_own_rows(&sql)).flatten(),
            };
            match kind {
                Some(kind) => catalog.objects.push(Object { kind, name, table, sql }),
                None => {
                    let mark = marks.remove(&name);
                    catalog.tables.push(Table {
                        mark,
                        ..Table::read(session, &name, sql, is_virtual).map_err(|it| it.within(&name))?
                    });
                }
            }
        }
        // Without its extension, only their names tell the tables in which a virtual one keeps its raw values.
        let is_shadow = |name: &str| {
            catalog.unreadable.iter().any(|own| name.strip_prefix(own).is_some_and(|it| it.starts_with('_')))
        };
        let shadows =
            Vec::from_iter(catalog.tables.extract_if(.., |table| is_shadow(&table.name)).map(|table| table.name));
        catalog.unreadable.extend(shadows);
        catalog.objects.retain(|object| !catalog.unreadable.contains(&object.table));
        catalog.tables.sort_by(|one, other| one.name.cmp(&other.name));
        for at in 0..catalog.tables.len() {
            catalog.tables[at].foreign_keys = catalog.foreign_keys(session, &catalog.tables[at])?;
            for key in catalog.tables[at].foreign_keys.clone() {
                for (own, theirs) in key.columns {
                    catalog.tables[at].columns[own].ignores_padding |=
                        catalog.tables[key.parent].columns[theirs].collation == "rtrim";
                }
            }
        }
        Ok(catalog)
    }

    pub fn position(&self, table: &str) -> Option<usize> {
        self.tables.iter().position(|it| it.name.eq_ignore_ascii_case(table))
    }

    /// SQLite lets a key name a table or a column that does not exist. Those are left out.
    fn foreign_keys(&self, session: &Session, child: &Table) -> Result<Vec<ForeignKey>, Problem> {
        let query = r#"select id, "table", "from", "to" from pragma_foreign_key_list(?) order by id, seq"#;
        let parts: Vec<(i64, String, String, Option<String>)> =
            session.rows(query, [&child.name], |row| row.try_into())?;
        let key = |parts: &[(i64, String, String, Option<String>)]| {
            let parent = self.position(&parts.first()?.1)?;
            let (theirs, primary) = (&self.tables[parent], self.tables[parent].primary_key());
            let pair = |(at, (_, _, from, to)): (usize, &(_, _, String, Option<String>))| {
                child.position(from).zip(to.as_ref().map_or(primary.get(at).copied(), |to| theirs.position(to)))
            };
            let columns: Vec<_> = parts.iter().enumerate().map(pair).collect::<Option<_>>()?;
            Some(ForeignKey {
                parent,
                is_exact: columns.iter().all(|(_, it)| theirs.columns[*it].collation.is_empty()),
                columns,
            })
        };
        Ok(parts.chunk_by(|one, next| one.0 == next.0).filter_map(key).collect())
    }
}

/// What a virtual table is, if no rows are to be copied into it.
fn without_own_rows(sql: &str) -> Option<ObjectKind> {
    let sql = with_standard_names(sql);
    let module = tokens(&sql).into_iter().skip_while(|it| !it.is("using")).nth(1)?.value().to_lowercase();
    match &*module {
        "fts4" | "fts5" => option(&sql, "content").map(ObjectKind::TextIndex),
        "fts3" | "rtree" | "rtree_i32" => None,
        _ => Some(ObjectKind::Report),
    }
}

/// The value of a module's argument such as `content = 'notes'`. `sql` has standard names.
fn option(sql: &str, name: &str) -> Option<String> {
    entries(sql).iter().find_map(|entry| match &entry[..] {
        [own, sign, rest @ ..] if own.is(name) && sign.is("=") => {
            Some(rest.first().map(Token::value).unwrap_or_default())
        }
        _ => None,
    })
}

pub(crate) fn columns(session: &Session, table: &str) -> Result<Vec<Column>, Problem> {
    session.rows(
        r#"select name, type, "notnull", pk, hidden from pragma_table_xinfo(?) where hidden <> 1"#,
        [table],
        |row| {
            let (name, declared, is_required, key_position, hidden): (_, _, _, _, u8) = row.try_into()?;
            Ok(Column { name, declared, is_required, key_position, is_generated: hidden > 1, ..Column::default() })
        },
    )
}

impl Table {
    fn read(session: &Session, name: &str, sql: String, is_virtual: bool) -> Result<Table, Problem> {
        let (hidden, unique_keys, foreign_keys, mark) = Default::default();
        let mut table = Table {
            name: name.into(),
            sql,
            is_virtual,
            columns: columns(session, name)?,
            hidden,
            unique_keys,
            foreign_keys,
            mark,
        };
        if is_virtual {
            table.hidden.extend(option(&with_standard_names(&table.sql), "languageid"));
            // A full-text table's rows join to others by their hidden numbers, which are thus values too.
            if !tokens(&table.sql).iter().any(|it| it.is("rtree") || it.is("rtree_i32")) {
                table
                    .columns
                    .insert(0, Column { name: "rowid".into(), declared: "integer".into(), ..Column::default() });
            }
            table.columns.iter_mut().take(1).for_each(|column| (column.key_position, column.is_required) = (1, true));
        }
        for column in table.columns.iter_mut().filter(|_| !is_virtual) {
            let metadata = session.0.column_metadata(Some(SCHEMA), name, column.name.as_str());
            let (_, collation, _, _, has_counter) = metadata.map_err(crate::connect::problem)?;
            let collation = collation.map(|it| it.to_string_lossy().to_lowercase()).filter(|it| it != "binary");
            (column.collation, column.has_counter) = (collation.unwrap_or_default(), has_counter);
            column.ignores_padding = column.collation == "rtrim";
        }
        table.unique_keys = table.unique_indexes(session)?;
        let primary = table.primary_key();
        // Such a key is the row's own number. It has no index, and a NULL would be given the next number.
        if !primary.is_empty() && !table.unique_keys.iter().any(|key| key.is_primary) {
            primary.iter().for_each(|&at| table.columns[at].is_required = true);
            table.unique_keys.insert(
                0,
                UniqueKey { name: "primary key".into(), columns: primary, is_primary: true, ..UniqueKey::default() },
            );
        } else if session.rows("select 1 from pragma_table_list(?) where not wr", [name], |_| Ok(()))?.len() == 1 {
            // Other tables may reference its rows by these numbers.
            let free = ["rowid", "_rowid_", "oid"].into_iter().find(|it| table.position(it).is_none());
            table.hidden.extend(free.map(String::from));
        }
        Ok(table)
    }

    fn unique_indexes(&self, session: &Session) -> Result<Vec<UniqueKey>, Problem> {
        let query = r#"select i.name, origin = 'pk', partial, coalesce(s.sql, '') from pragma_index_list(?) i
            left join sqlite_schema s on s.name = i.name and s.type = 'index' where "unique" order by seq desc"#;
        let indexes: Vec<(String, bool, bool, String)> = session.rows(query, [&self.name], |row| row.try_into())?;
        let key = |(name, is_primary, is_partial, sql): (String, bool, bool, String)| {
            let parts: Vec<i64> = session.rows("select cid from pragma_index_info(?)", [&name], |row| row.get(0))?;
            let plain = parts.into_iter().map(|at| usize::try_from(at).ok()).collect::<Option<Vec<_>>>();
            let has_expression = plain.is_none();
            let columns = plain.unwrap_or_else(|| {
                let sql = with_standard_names(&sql);
                self.named_in(&Vec::from_iter(entries(&sql).iter().flatten().map(|it| it.spelling)).join(" "))
            });
            Ok(UniqueKey { name, columns, is_primary, is_partial, has_expression, ..UniqueKey::default() })
        };
        indexes.into_iter().map(key).collect()
    }

    fn primary_key(&self) -> Vec<usize> {
        let mut columns = Vec::from_iter((0..self.columns.len()).filter(|&at| self.columns[at].key_position > 0));
        columns.sort_by_key(|&at| self.columns[at].key_position);
        columns
    }

    pub fn position(&self, column: &str) -> Option<usize> {
        self.columns.iter().position(|it| it.name.eq_ignore_ascii_case(column))
    }

    /// `sql` has standard names.
    pub fn named_in(&self, sql: &str) -> Vec<usize> {
        (0..self.columns.len()).filter(|&at| mentions(sql, &self.columns[at].name)).collect()
    }

    /// With their positions.
    pub fn stored_columns(&self) -> impl Iterator<Item = (usize, &Column)> {
        self.columns.iter().enumerate().filter(|(_, column)| !column.is_generated)
    }

    /// The stored columns from which a generated one is computed.
    pub fn inputs(&self, column: usize) -> Vec<usize> {
        if !self.columns[column].is_generated {
            return Vec::new();
        }
        let sql = with_standard_names(&self.sql);
        let (entries, mut found, mut next) = (entries(&sql), vec![column], 0);
        while let Some(&at) = found.get(next) {
            let entry = entries.get(at).filter(|_| self.columns[at].is_generated);
            let mut named = Vec::from_iter(
                entry.iter().flat_map(|it| expressions_after("as", it)).flat_map(|it| self.named_in(&sql[it])),
            );
            named.retain(|at| !found.contains(at));
            found.extend(named);
            next += 1;
        }
        found.into_iter().filter(|&at| !self.columns[at].is_generated).collect()
    }

    pub fn columns_digest(&self) -> String {
        CopyMark::digest_of(self.columns.iter().map(|column| &column.name))
    }
}

impl Column {
    pub fn ty(&self) -> Type {
        types::type_of(&self.declared)
    }

    pub fn ignores_case(&self) -> bool {
        self.collation == "nocase"
    }
}

impl Object {
    pub fn label(&self) -> String {
        let kind = match self.kind {
            ObjectKind::Index => "index",
            ObjectKind::View => "view",
            ObjectKind::Trigger => "trigger",
            ObjectKind::TextIndex(_) | ObjectKind::Report => "table",
        };
        format!("{kind} {}", self.name)
    }
}
