//! The stage that a load's `files` names, and how COPY is to read it.

use bokashi_access::Path;
use bokashi_mask::Ident;
use bokashi_policy::{Code, Load, Problem};
use encoding_rs::Encoding;
use serde_json::{Value as Json, json};

use crate::admin_schema::AdminSchema;
use crate::qualified;

/// Snowflake's names for those that it shares with the reader of local files, without their punctuation.
const ENCODINGS: &str = "UTF8 UTF16LE UTF16BE SHIFTJIS EUCJP ISO2022JP EUCKR GB18030 BIG5 KOI8R ISO88592 ISO88595 \
    ISO88596 ISO88597 ISO88598 ISO885915 WINDOWS874 WINDOWS1250 WINDOWS1251 WINDOWS1252 WINDOWS1253 WINDOWS1254 \
    WINDOWS1255 WINDOWS1256";

pub(crate) struct Stage {
    /// Its schema is the home's full name, or one of the database's.
    pub path: Path,
    pub sql: String,
    files: String,
}

impl Stage {
    /// `None` for a load of local files.
    pub fn of(rules: &Load, home: &AdminSchema, database: &str, role_prefix: &str) -> Result<Option<Stage>, Problem> {
        let Some(written) = rules.files.as_ref().and_then(|files| files.strip_prefix('@')) else { return Ok(None) };
        let refusal =
            |cause: &str, help: &str| Err(Code::EngineError.error(format!("`@{written}` {cause}")).help(help));
        let (stage, files) = written.split_once('/').unwrap_or((written, ""));
        if files.is_empty() || files.ends_with('/') {
            return refusal("names no files", "write `@stage/*.csv`");
        }
        if [".xlsx", ".parquet"].iter().any(|ending| files.to_lowercase().ends_with(ending)) {
            return refusal("names files that are not CSV or TSV", "save them as CSV, or load them from a folder");
        }
        let is_name = |part: &str| !part.is_empty() && !part.contains(['*', '~', '%', '"', '\'']);
        let spelt = |part: &str| Ident::typed(part).in_snowflake();
        let (schema, name) = match Vec::from_iter(stage.split('.'))[..] {
            ref parts if parts.len() > 3 || !parts.iter().copied().all(is_name) => {
                return refusal("names no stage", "write `@stage/` or `@schema.stage/`");
            }
            [name] => (None, spelt(&format!("{role_prefix}{name}"))),
            [first, schema, name] if home.is(&spelt(first), &spelt(schema)) => (None, spelt(name)),
            [first, _, _] if spelt(first) != database => {
                return refusal("is in another database", "keep the stage in the home schema, or in this database");
            }
            [.., schema, name] => (Some(spelt(schema)).filter(|it| !home.is(database, it)), spelt(name)),
            [] => return Ok(None),
        };
        let sql = schema.as_ref().map_or_else(|| home.object(&name), |schema| qualified([database, schema, &name]));
        Ok(Some(Stage { path: Path { schema: schema.unwrap_or(home.to_string()), name }, sql, files: files.into() }))
    }

    pub(super) fn plan(&self, rules: &Load) -> Result<Json, Problem> {
        let delimiter = if self.files.to_lowercase().trim_end_matches(".gz").ends_with(".tsv") { "\\t" } else { "," };
        let format = format!(
            "type = csv field_delimiter = '{delimiter}' field_optionally_enclosed_by = '\"' \
            escape_unenclosed_field = none empty_field_as_null = false null_if = () skip_blank_lines = true \
            encoding = '{}'",
            encoding(rules.encoding.as_deref().unwrap_or("utf-8"))?
        );
        // PUT compresses a file by default. COPY holds its pattern against more than the path in the stage.
        let names = format!("{}([.]gz)?", self.files.chars().map(matcher).collect::<String>());
        Ok(json!({
            "written": rules.files,
            "location": format!("@{}", self.sql),
            "pattern": format!("(.*/)?{names}"),
            "names": format!("^{names}$"),
            "format": format,
        }))
    }
}

/// In the syntax that POSIX and JavaScript share. Letter case is ignored, as it is for local files.
fn matcher(c: char) -> String {
    match c {
        '*' => "[^/]*".into(),
        _ if c.is_ascii_alphabetic() => format!("[{}{}]", c.to_ascii_uppercase(), c.to_ascii_lowercase()),
        _ if r"\.+?()|[]{}^$".contains(c) => format!("\\{c}"),
        _ => c.into(),
    }
}

fn encoding(written: &str) -> Result<String, Problem> {
    let label = if written.eq_ignore_ascii_case("cp932") { "shift_jis" } else { written };
    let name = Encoding::for_label(label.as_bytes()).map(|it| it.name().replace(['-', '_'], "").to_uppercase());
    name.filter(|name| ENCODINGS.split(' ').any(|it| it == name)).ok_or_else(|| {
        Code::Unsupported
            .error(format!("Snowflake cannot read a stage in the encoding `{written}`"))
            .help("write `utf-8` or `shift_jis`, say")
    })
}
