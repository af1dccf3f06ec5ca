//! Reads the built-in vectors: awkward values of each type, and masks as a policy writes them.

use bokashi_mask::{Conventions, Mask, Type, Value, parse_as};
use serde::Deserialize;
use serde_json::{Value as Json, json};

use crate::project::Project;

pub struct Suite {
    pub ty: Type,
    pub values: Vec<Value>,
    pub masks: Vec<Mask>,
}

#[derive(Deserialize)]
struct Written {
    r#type: String,
    values: Vec<Json>,
    masks: Vec<Json>,
}

pub fn suites() -> Option<Vec<Suite>> {
    let suite = |written: Written| {
        let ty = Type::parse(&written.r#type)?;
        let values = written.values.iter().map(|it| value(it, &ty)).collect::<Option<_>>()?;
        Some(Suite { ty, values, masks: written.masks.iter().map(mask).collect::<Option<_>>()? })
    };
    serde_json::from_str::<Vec<Written>>(include_str!("vectors.json")).ok()?.into_iter().map(suite).collect()
}

fn value(written: &Json, ty: &Type) -> Option<Value> {
    match written {
        Json::Null => Some(Value::Null),
        Json::Array(elements) => {
            elements.iter().map(|it| value(it, ty.element())).collect::<Option<_>>().map(Value::Array)
        }
        _ => parse_as(written.as_str()?, ty, Conventions::default()).ok(),
    }
}

fn mask(written: &Json) -> Option<Mask> {
    let text = json!({"version": 1, "tags": {"tag": {"default": written}}}).to_string();
    let policy = Project::parse("vectors.json".as_ref(), &text, &[]).0?.policy;
    Some(policy.tag_named("tag").ok()?.mask(policy.last_tier()).value.clone())
}
