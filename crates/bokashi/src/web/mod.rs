//! The operators' page. It has no rights of its own: each request connects as whoever signed in.

mod api;
mod assets;
mod attempts;
mod gate;
mod logins;
mod upload;

use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use attempts::Attempts;
use axum::middleware;
use bokashi_connector::load::Portal;
use bokashi_policy::{Code, Problem};
pub use gate::Origins;
use logins::Logins;
use tokio::sync::Semaphore;

use bokashi_jobs::Place;
use bokashi_jobs::project::Project;

/// So many uploads are on disk, and in work, at a time. Others wait.
const UPLOADS_AT_ONCE: usize = 4;

pub struct Settings {
    pub project: Project,
    /// Its credentials are never used.
    pub place: Place,
    pub database: Arc<dyn Portal>,
    pub origins: Origins,
    pub upload_megabytes: u64,
    pub idle_timeout: Duration,
}

struct Site {
    settings: Settings,
    logins: Logins,
    attempts: Attempts,
    uploads: Arc<Semaphore>,
}

/// Until it is interrupted. Loads that are under way then finish, so that their uploads are deleted.
pub fn serve(listener: TcpListener, settings: Settings) -> Result<(), Problem> {
    let logins = Logins::new(settings.idle_timeout);
    let site = Arc::new(Site {
        settings,
        logins,
        attempts: Attempts::default(),
        uploads: Semaphore::new(UPLOADS_AT_ONCE).into(),
    });
    let routes = assets::routes()
        .merge(api::routes())
        .layer(middleware::from_fn_with_state(site.clone(), gate::check))
        .with_state(site);
    let run = async {
        listener.set_nonblocking(true)?;
        let service = routes.into_make_service_with_connect_info::<SocketAddr>();
        axum::serve(tokio::net::TcpListener::from_std(listener)?, service).with_graceful_shutdown(interrupted()?).await
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime
        .and_then(|runtime| runtime.block_on(run))
        .map_err(|cause| Code::CannotConnect.error(format!("cannot serve: {cause}")))
}

fn interrupted() -> std::io::Result<impl Future<Output = ()>> {
    #[cfg(unix)]
    let mut terminated = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate())?;
    #[cfg(windows)]
    let mut terminated = tokio::signal::windows::ctrl_close()?;
    Ok(async move {
        tokio::select! {
            _ = tokio::signal::ctrl_c() => {}
            _ = terminated.recv() => {}
        }
    })
}
