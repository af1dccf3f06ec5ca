//! pg_dump's SQL, cut into its entries and their statements.

use std::sync::LazyLock;

use regex::Regex;

#[derive(Debug, Default)]
pub(super) struct Script {
    /// The settings that every session needs.
    pub preamble: Vec<String>,
    pub entries: Vec<Entry>,
}

/// One object.
#[derive(Debug)]
pub(super) struct Entry {
    /// Such as `TABLE` or `FK CONSTRAINT`.
    pub kind: String,
    /// For messages.
    pub name: String,
    pub statements: Vec<String>,
    /// Its `ALTER ... OWNER TO`.
    pub ownership: Option<String>,
}

/// The kinds of entry that wait for the rows. Whatever follows the first of them does too.
const AFTER_ROWS: [&str; 14] = [
    "CONSTRAINT",
    "CHECK CONSTRAINT",
    "FK CONSTRAINT",
    "INDEX",
    "INDEX ATTACH",
    "STATISTICS",
    "RULE",
    "TRIGGER",
    "EVENT TRIGGER",
    "ROW SECURITY",
    "POLICY",
    "PUBLICATION",
    "DEFAULT ACL",
    "MATERIALIZED VIEW DATA",
];
/// The kind of an entry that holds for those that follow it.
pub(super) const SETTING: &str = "SETTING";

/// What can hide a semicolon or a comment. The dump has standard strings and quotes every name.
static TOKENS: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(
        r#"(?m)\bE'(?:[^'\\]|\\(?s:.)|'')*'|'[^']*'|"[^"]*"|\$\w*\$|--.*|^\\.*|[;()]|\b(?:BEGIN ATOMIC|CASE|END)\b"#,
    )
    .ok()
});

impl Script {
    pub fn parse(text: &str) -> Script {
        let mut script = Script::default();
        let (mut start, mut at, mut depth) = (0, 0, 0);
        while let Some(token) = TOKENS.as_ref().and_then(|tokens| tokens.find_at(text, at)) {
            at = token.end();
            match token.as_str() {
                "(" | "CASE" | "BEGIN ATOMIC" => depth += 1,
                ")" | "END" => depth -= 1,
                ";" if depth == 0 => script.add(text[std::mem::replace(&mut start, at)..at].trim()),
                tag if tag.starts_with('$') => at = text[at..].find(tag).map_or(text.len(), |end| at + end + tag.len()),
                // Comments, and psql's own commands, between statements.
                line if line.starts_with(['-', '\\']) && text[start..token.start()].trim().is_empty() => {
                    script.entries.extend(Entry::headed_by(line));
                    start = at;
                }
                _ => {}
            }
        }
        // Whatever was not understood goes to the server, which runs it or says why not.
        script.add(text[start..].trim());
        script
    }

    /// The entries before the rows, and those after them.
    pub fn sections(&self) -> (&[Entry], &[Entry]) {
        self.entries.split_at(self.entries.iter().take_while(|it| !AFTER_ROWS.contains(&&*it.kind)).count())
    }

    fn add(&mut self, statement: &str) {
        let is_ownership = statement.starts_with("ALTER ")
            && statement
                .rsplit_once(" OWNER TO \"")
                .is_some_and(|(before, role)| before.matches('\'').count() % 2 == 0 && role.ends_with("\";"));
        match self.entries.last_mut() {
            _ if statement.is_empty() => {}
            None => self.preamble.push(statement.into()),
            Some(_) if statement.starts_with("SET default_") => self.entries.push(Entry {
                kind: SETTING.into(),
                name: String::new(),
                statements: vec![statement.into()],
                ownership: None,
            }),
            Some(entry) if is_ownership => entry.ownership = Some(statement.into()),
            Some(entry) => entry.statements.push(statement.into()),
        }
    }
}

impl Entry {
    fn headed_by(comment: &str) -> Option<Entry> {
        let (name, rest) = comment.split_once("Name: ")?.1.rsplit_once("; Type: ")?;
        Some(Entry { kind: rest.split(';').next()?.into(), name: name.into(), statements: Vec::new(), ownership: None })
    }
}

#[cfg(test)]
mod tests {
    use super::Script;

    #[test]
    fn text_inside_statements_is_never_taken_for_structure() {
        let fake = "\n-- Name: x; Type: ACL; Schema: -\nALTER TABLE x OWNER TO \"y\";";
        let statements = [
            format!("CREATE FUNCTION \"a;'\"() AS $_$ $$ ( {fake} $_$;"),
            format!("COMMENT ON TABLE t IS 'it''s \\{fake}';"),
            "CREATE FUNCTION f() BEGIN ATOMIC SELECT CASE WHEN $1 THEN E'\\';' END; SELECT 2; END;".into(),
            "CREATE RULE r AS ON INSERT TO t DO (NOTIFY a; NOTIFY b);".into(),
        ];
        let entry = format!(
            "-- Name: f(); Type: FUNCTION; Schema: s\n--\n{}\nALTER FUNCTION f() OWNER TO \"z\";",
            statements.join("\n")
        );
        let script = Script::parse(&format!("\\restrict k\nSET a = 'b';\n{entry}\n-- done\n\\unrestrict k\n"));
        assert_eq!(script.preamble, ["SET a = 'b';"]);
        let [entry] = &script.entries[..] else { panic!("{script:?}") };
        assert_eq!((entry.kind.as_str(), &entry.statements[..]), ("FUNCTION", &statements[..]));
        assert_eq!(entry.ownership.as_deref(), Some("ALTER FUNCTION f() OWNER TO \"z\";"));
    }
}
