//! Settings behind a pooler, which may lend the server's session to another client after each transaction.

/// Repeats the settings at the start of each transaction, so that none outlasts it.
#[derive(Default)]
pub(super) struct LocalSettings {
    statements: String,
    is_in_transaction: bool,
}

impl LocalSettings {
    /// `set`, `begin`, `commit` and `rollback` must come first in a request. Any other request outside a transaction
    /// is one by itself.
    pub fn around(&mut self, request: &str) -> String {
        let (first, rest) = request.split_once(';').unwrap_or((request, ""));
        match Vec::from_iter(first.split_whitespace().take(2))[..] {
            [] if rest.is_empty() => String::new(),
            ["commit" | "rollback"] => {
                self.is_in_transaction = false;
                format!("{first};{}", self.around(rest))
            }
            ["set", name] if !["local", "transaction"].contains(&name) => {
                let statement = format!("set local{};", &first.trim_start()["set".len()..]);
                self.statements.push_str(&statement);
                if self.is_in_transaction { statement + &self.around(rest) } else { self.around(rest) }
            }
            ["begin", ..] => {
                self.is_in_transaction = true;
                format!("{first};{}{rest}", self.statements)
            }
            _ if self.is_in_transaction => request.into(),
            _ => format!("{}{request}", self.statements),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::LocalSettings;

    #[test]
    fn each_transaction_gets_the_settings_once() {
        let mut settings = LocalSettings::default();
        for (request, sent) in [
            ("set a = 1", ""),
            ("select 1", "set local a = 1;select 1"),
            ("begin read only; set local a = 2", "begin read only;set local a = 1; set local a = 2"),
            ("rollback to x; select 1", "rollback to x; select 1"),
            ("commit; begin", "commit; begin;set local a = 1;"),
            ("rollback", "rollback;"),
            ("select 2", "set local a = 1;select 2"),
        ] {
            assert_eq!(settings.around(request), sent);
        }
    }
}
