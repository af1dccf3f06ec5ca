//! Keeps two runs from changing an account at once.
//!
//! Snowflake has no lock that ends with its client, so this is a row that its holder renews, and that lapses otherwise.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use bokashi_policy::{Code, Problem};
use uuid::Uuid;

use crate::admin_schema::AdminSchema;
use crate::connect::{Failure, Row, Session};

const LAPSES_AFTER_SECONDS: u64 = 60;
const RENEWAL: Duration = Duration::from_secs(15);
const PAUSE: Duration = Duration::from_millis(500);

#[derive(Clone)]
struct Claim {
    session: Arc<Session>,
    table: String,
    id: Uuid,
}

pub(super) struct Lock {
    claim: Claim,
    is_lost: Arc<AtomicBool>,
    renewer: Option<(Sender<()>, JoinHandle<()>)>,
}

impl Claim {
    /// Takes or renews the lock where `is_free` holds. Gives the login of whoever has it instead.
    fn make(&self, is_free: &str) -> Result<Option<String>, Failure> {
        let Claim { session, table, id } = self;
        let lapses_at = format!("dateadd(second, {LAPSES_AFTER_SECONDS}, current_timestamp())");
        session.execute(&format!(
            "update {table} set holder = '{id}', login = current_user(), lapses_at = {lapses_at} where holder = '{id}' or {is_free}"
        ))?;
        let row = session.cells(&format!("select holder, login from {table}"))?.pop();
        match row.and_then(|Row(cells)| <[_; 2]>::try_from(cells).ok()) {
            Some([holder, login]) => Ok((holder != Some(id.to_string())).then(|| login.unwrap_or_default())),
            None => Err(Failure::other(format!("the lock's table {table} has lost its row; drop it"))),
        }
    }
}

impl Lock {
    pub fn take(session: &Arc<Session>, home: &AdminSchema, timeout: Duration) -> Result<Lock, Problem> {
        home.provide_private(session)?;
        let (claim, started) = (
            Claim { session: session.clone(), table: home.private_object("APPLY_LOCK"), id: Uuid::new_v4() },
            Instant::now(),
        );
        session.execute(&format!(
            "create table if not exists {} as select cast(null as varchar) as holder, cast(null as varchar) as login, current_timestamp() as lapses_at",
            claim.table
        ))?;
        while let Some(login) = claim.make("holder is null or lapses_at < current_timestamp()")? {
            if started.elapsed() + PAUSE > timeout {
                return Err(Code::Locked
                    .error(format!("another run of bokashi, by `{login}`, is changing this account"))
                    .help("wait for it, or raise `--lock-timeout`; the lock of a run that was killed lapses within a minute"));
            }
            std::thread::sleep(PAUSE);
        }
        let ((stop, stopped), is_lost) = (mpsc::channel(), Arc::<AtomicBool>::default());
        let (own, lost) = (claim.clone(), is_lost.clone());
        let renew = move || {
            while stopped.recv_timeout(RENEWAL) == Err(RecvTimeoutError::Timeout) {
                lost.fetch_or(!matches!(own.session.in_own_role(|| own.make("false")), Ok(None)), Relaxed);
            }
        };
        Ok(Lock { claim, is_lost, renewer: Some((stop, std::thread::spawn(renew))) })
    }

    pub fn require(&self) -> Result<(), Problem> {
        let lost = || {
            Code::Locked.error("the lock could not be renewed, so another run may have it").help("run `apply` again")
        };
        if self.is_lost.load(Relaxed) { Err(lost()) } else { Ok(()) }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        if let Some((stop, renewer)) = self.renewer.take() {
            drop(stop);
            drop(renewer.join());
        }
        let Claim { session, table, id } = &self.claim;
        drop(session.execute(&format!("update {table} set holder = null where holder = '{id}'")));
    }
}
