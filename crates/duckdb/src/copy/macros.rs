//! The source's macros, as the statements that create them.

use serde::Deserialize;
use serde_json::Value;

use super::destination::COPY;
use crate::connect::{Failure, PLACE, Session};
use crate::{ident, joined, literal, qualified};

pub(super) struct Macro {
    pub schema: String,
    pub name: String,
    pub is_table: bool,
    pub comment: Option<String>,
    pub sql: String,
}

#[derive(Deserialize)]
struct Overload {
    schema: String,
    name: String,
    is_table: bool,
    comment: Option<String>,
    parameters: Vec<String>,
    types: Vec<Option<String>>,
    body: String,
}

impl Macro {
    pub fn all(session: &Session) -> Result<Vec<Macro>, Failure> {
        let overloads: Vec<Overload> = session.values(
            "{schema: schema_name, name: function_name, is_table: function_type = 'table_macro', comment: comment, \
            parameters: parameters, types: parameter_types, body: macro_definition}",
            &format!("from duckdb_functions() where database_name = '{PLACE}' and not internal"),
        )?;
        // Only the plan of a copy shows the parameters' defaults. It is not run.
        let plan: Value = match overloads.iter().any(|it| !it.parameters.is_empty()) {
            true => {
                session.value(&format!("json_serialize_plan('copy from database {PLACE} to memory (schema)')"), "")?
            }
            false => Value::Null,
        };
        let entries = plan["plans"][0]["info"]["entries"].as_array().map_or(&[][..], Vec::as_slice);
        let of = |all: &[Overload]| {
            let Overload { schema, name, is_table, comment, .. } = &all[0];
            let kind = if *is_table { "TABLE_MACRO_ENTRY" } else { "MACRO_ENTRY" };
            // From DuckDB 2.0 on, the schema is the second part of a path.
            let is_in_schema = |it: &Value| it["schema"] == *schema || it["qualified_name"]["path"][1] == *schema;
            let entry = entries.iter().find(|it| it["type"] == kind && is_in_schema(it) && it["name"] == *name);
            let planned =
                |at: usize| Some(if at == 0 { &entry?["function"] } else { &entry?["extra_functions"][at - 1] });
            let forms = all.iter().enumerate().map(|(at, overload)| overload.sql(session, planned(at)));
            let sql = format!(
                "create macro {}{}",
                qualified([COPY, schema, name]),
                joined(forms.collect::<Result<Vec<_>, _>>()?)
            );
            Ok(Macro { schema: schema.clone(), name: name.clone(), is_table: *is_table, comment: comment.clone(), sql })
        };
        overloads
            .chunk_by(|one, next| (&one.schema, &one.name, one.is_table) == (&next.schema, &next.name, next.is_table))
            .map(of)
            .collect()
    }

    pub fn kind(&self) -> &str {
        if self.is_table { "macro table" } else { "macro" }
    }
}

impl Overload {
    fn sql(&self, session: &Session, planned: Option<&Value>) -> Result<String, Failure> {
        let parameter = |(at, name): (usize, &String)| {
            let mut defaults =
                planned.ok_or(Failure::Unexpected)?["default_parameters"].as_array().into_iter().flatten();
            let default = defaults.find(|it| it["key"] == *name).map(|it| spelt(session, &it["value"])).transpose()?;
            let ty = self.types.get(at).cloned().flatten().unwrap_or_default();
            Ok(format!("{} {ty}{}", ident(name), default.map(|it| format!(" := {it}")).unwrap_or_default()))
        };
        let parameters = self.parameters.iter().enumerate().map(parameter).collect::<Result<Vec<_>, _>>()?;
        Ok(format!("({}) as {}({})", joined(parameters), if self.is_table { "table " } else { "" }, self.body))
    }
}

/// Has DuckDB print an expression of its plan.
fn spelt(session: &Session, expression: &Value) -> Result<String, Failure> {
    let (mut query, mut expression): (Value, _) =
        (session.value("json_serialize_sql('select 1')", "")?, expression.clone());
    expression.as_object_mut().map(|fields| fields.insert("alias".into(), "".into()));
    *query.pointer_mut("/statements/0/node/select_list/0").ok_or(Failure::Unexpected)? = expression;
    let sql: String = session.value(&format!("json_deserialize_sql({})", literal(&query.to_string())), "")?;
    Ok(sql.trim_start_matches("SELECT ").into())
}
