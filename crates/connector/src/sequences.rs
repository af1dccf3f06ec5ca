//! Where a copy's sequence goes on, so that it does not run into masked keys.

use bokashi_mask::Type;
use bokashi_policy::{Code, Problem};

use crate::joined;

/// So many further keys are enough for a copy.
const AMPLE_ROOM: i128 = 1 << 20;

pub struct Counter {
    pub step: i64,
    pub min: i64,
    pub max: i64,
    /// The value that it has come to.
    pub position: Option<i64>,
}

pub struct Resumption {
    /// The key after which it goes on.
    pub after: i64,
    /// How many values it can give then, if that is few.
    pub scant_room: Option<i128>,
}

impl Counter {
    /// The FROM clause for the keys `k` that it could give, and the last that it could.
    fn keys(&self, users: &[(String, Type)]) -> (String, i128) {
        let ranges = users
            .iter()
            .filter_map(|(_, ty)| if let Type::Integer { min, max } = ty { Some((*min, *max)) } else { None });
        let (min, max) = ranges.fold((self.min, self.max), |(low, high), (min, max)| (low.max(min), high.min(max)));
        let all = Vec::from_iter(users.iter().map(|(query, _)| query.as_str())).join(" union all ");
        (
            format!("from ({all}) as keys(k) where k between {min} and {max}"),
            if self.step > 0 { max } else { min }.into(),
        )
    }

    /// The FROM clause for the key `k` that has the most `free` values after it.
    pub fn widest_gap(&self, users: &[(String, Type)]) -> String {
        let ((keys, end), onward) = (self.keys(users), if self.step > 0 { "asc" } else { "desc" });
        let beyond = end + i128::from(self.step.signum());
        let next = format!("coalesce(lead(cast(k as decimal(20))) over (order by k {onward}), {beyond})");
        format!("from (select k, abs({next} - k) - 1 as free {keys}) as gaps order by free desc limit 1")
    }

    /// Past all the keys, or else in their widest gap. `None` if it is past them already.
    ///
    /// Each of the `users` is a query for one column's keys, with their type. `ask` gives the one text that an
    /// expression, followed by FROM, selects.
    pub fn avoid<E>(
        &self,
        users: &[(String, Type)],
        ask: impl Fn(&str, &str) -> Result<Option<String>, E>,
    ) -> Result<Option<Resumption>, E> {
        let ((keys, end), step) = (self.keys(users), i128::from(self.step));
        let furthest = if self.step > 0 { "max" } else { "min" };
        let last = ask(&format!("cast({furthest}(k) as text)"), &keys)?.and_then(|it| it.parse::<i64>().ok());
        let is_ahead =
            |key: &i64| self.position.is_none_or(|it| (i128::from(*key) - i128::from(it)) * step.signum() >= 0);
        let Some(after) = last.filter(|key| step != 0 && is_ahead(key)) else { return Ok(None) };
        if (end - i128::from(after)) / step >= AMPLE_ROOM {
            return Ok(Some(Resumption { after, scant_room: None }));
        }
        Ok(ask("concat(k, ' ', free)", &self.widest_gap(users))?.and_then(|widest| {
            let (after, free) = widest.split_once(' ')?;
            let room = free.parse::<i128>().ok()? / step.abs();
            Some(Resumption { after: after.parse().ok()?, scant_room: (room < AMPLE_ROOM).then_some(room) })
        }))
    }
}

/// Takes the sequences' names, and their room.
pub fn scant_room(sequences: &[(String, i128)]) -> Option<Problem> {
    let each = joined(sequences.iter().map(|(name, room)| format!("`{name}` ({room})")));
    let warning = Code::SequenceChanged.warning(format!("masked keys leave room for only so many new rows: {each}"));
    (!sequences.is_empty()).then(|| warning.help("make those columns and their sequences `bigint`"))
}
