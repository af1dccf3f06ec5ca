//! Who is signed in, and who has tried too often. It is all in memory.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use bokashi_connector::load::Operator;
use sha2::{Digest, Sha256};

const LONGEST_SESSION: Duration = Duration::from_secs(8 * 3600);
const FAILURES_COUNT_FOR: Duration = Duration::from_secs(300);
const FAILURES_OF_A_USER: usize = 5;
const FAILURES_OF_AN_ADDRESS: usize = 100;

pub(super) struct Logins {
    idle_timeout: Duration,
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    /// By a digest of the ticket, so that the time of a lookup says nothing of it.
    sessions: HashMap<[u8; 32], Session>,
    failures: Vec<(Instant, String, IpAddr)>,
}

struct Session {
    /// The digest of its cookie alone.
    browser: [u8; 32],
    login: Arc<dyn Operator>,
    began: Instant,
    used: Instant,
}

/// Both halves are needed. No script can read the cookie, and the browser never sends the token by itself.
pub(super) struct Ticket {
    pub cookie: String,
    pub token: String,
}

impl Ticket {
    fn digest(&self) -> [u8; 32] {
        Sha256::digest(format!("{} {}", self.cookie, self.token)).into()
    }
}

impl Logins {
    pub fn new(idle_timeout: Duration) -> Logins {
        Logins { idle_timeout, known: Mutex::default() }
    }

    fn current(&self) -> MutexGuard<'_, Known> {
        let mut known = self.known.lock().unwrap_or_else(PoisonError::into_inner);
        known.sessions.retain(|_, it| it.used.elapsed() < self.idle_timeout && it.began.elapsed() < LONGEST_SESSION);
        known.failures.retain(|(at, ..)| at.elapsed() < FAILURES_COUNT_FOR);
        known
    }

    /// The try counts as failed until `begin`, so that many at once gain nothing.
    pub fn may_try(&self, user: &str, from: IpAddr) -> bool {
        let failures = &mut self.current().failures;
        let is_allowed = failures.iter().filter(|it| it.1 == user).count() < FAILURES_OF_A_USER
            && failures.iter().filter(|it| it.2 == from).count() < FAILURES_OF_AN_ADDRESS;
        failures.extend(is_allowed.then(|| (Instant::now(), user.into(), from)));
        is_allowed
    }

    /// Takes back a try whose password the database never judged.
    pub fn forgive(&self, user: &str, from: IpAddr) {
        let failures = &mut self.current().failures;
        if let Some(at) = failures.iter().rposition(|it| it.1 == user && it.2 == from) {
            failures.remove(at);
        }
    }

    /// A browser's tabs share their cookie, so one that another session still needs is kept. The token is always new.
    pub fn begin(&self, user: &str, login: Arc<dyn Operator>, cookie: &str) -> Result<Ticket, getrandom::Error> {
        let mut drawn = [0; 64];
        getrandom::fill(&mut drawn)?;
        let (mut known, digest) = (self.current(), |cookie: &str| <[u8; 32]>::from(Sha256::digest(cookie)));
        let is_in_use = known.sessions.values().any(|it| it.browser == digest(cookie));
        let cookie = if is_in_use { cookie.into() } else { const_hex::encode(&drawn[..32]) };
        let session = Session { browser: digest(&cookie), login, began: Instant::now(), used: Instant::now() };
        let ticket = Ticket { cookie, token: const_hex::encode(&drawn[32..]) };
        known.failures.retain(|it| it.1 != user);
        known.sessions.insert(ticket.digest(), session);
        Ok(ticket)
    }

    pub fn resume(&self, ticket: &Ticket) -> Option<Arc<dyn Operator>> {
        let mut known = self.current();
        let session = known.sessions.get_mut(&ticket.digest())?;
        session.used = Instant::now();
        Some(session.login.clone())
    }

    pub fn end(&self, ticket: &Ticket) {
        self.current().sessions.remove(&ticket.digest());
    }
}
