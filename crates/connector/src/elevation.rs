//! What a login asks of a database that lends roles.

use std::time::Duration;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy)]
pub enum ElevationRequest<'a> {
    Ask { role: &'a str, duration: Duration, reason: &'a str },
    Approve(u64),
    End(u64),
    List,
}

/// One request, and what has become of it. Times are in UTC.
#[derive(Debug, Serialize, Deserialize)]
pub struct ElevationRecord {
    pub id: u64,
    pub login: String,
    pub role: String,
    /// `pending`, `active`, `expired`, `ended`, or `lapsed` if nobody approved it in time.
    pub state: String,
    pub seconds: u64,
    pub reason: String,
    pub asked_at: String,
    pub approved_by: Option<String>,
    pub ends_at: Option<String>,
    pub ended_by: Option<String>,
}
