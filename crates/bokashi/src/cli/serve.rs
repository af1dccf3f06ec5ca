//! `bokashi serve`.

use std::io::Write;
use std::net::{IpAddr, Ipv4Addr, TcpListener};
use std::path::PathBuf;
use std::time::Duration;

use bokashi_policy::Code;
use serde_json::json;

use super::Context;
use super::output::{Outcome, print_problems};
use crate::web::{Origins, Settings, serve};
use bokashi_jobs::Stopped;
use bokashi_jobs::load::served_place;

#[derive(clap::Args)]
pub struct Arguments {
    /// A postgres:// or snowflake:// URL or a target's name. Its user and password are ignored.
    place: PathBuf,
    /// 0 takes any that is free
    #[arg(long, value_name = "N", default_value_t = 8080)]
    port: u16,
    /// The address to listen on
    #[arg(long, value_name = "IP", default_value_t = Ipv4Addr::LOCALHOST.into())]
    bind: IpAddr,
    /// The address that people open, such as that of a proxy with TLS
    #[arg(long)]
    url: Option<url::Url>,
    /// The largest file
    #[arg(long, value_name = "MB", default_value_t = 500)]
    max_upload: u64,
    /// How long an unused session lasts
    #[arg(long, value_name = "SECONDS", default_value_t = 1800)]
    idle_timeout: u32,
}

pub fn run(arguments: Arguments, context: &mut Context) -> Result<Outcome, Stopped> {
    let project = context.project()?;
    let (database, place) = context.problems.require(served_place(&project, &arguments.place))?;
    let Arguments { bind, port, url, .. } = arguments;
    let bound = TcpListener::bind((bind, port)).and_then(|listener| Ok((listener.local_addr()?, listener)));
    let unbound = |cause| {
        Code::CannotConnect.error(format!("cannot listen on port {port} of {bind}: {cause}")).help("change `--port`")
    };
    let (address, listener) = context.problems.require(bound.map_err(unbound))?;
    let origins = context.problems.require(Origins::new(address, url.as_ref()))?;
    if url.is_some_and(|url| url.scheme() != "https") {
        let warning = Code::RawValuesExposed.warning("passwords and files will cross the network unencrypted");
        print_problems(
            &[warning.help("put a proxy with TLS in front, and give its address as `--url`")],
            &context.source,
        );
    }
    let _ = writeln!(std::io::stderr(), "Listening on {address}. Open {}/", origins.main());
    let (upload_megabytes, idle_timeout) = (arguments.max_upload, Duration::from_secs(arguments.idle_timeout.into()));
    let settings = Settings { project, place, database, origins, upload_megabytes, idle_timeout };
    context.problems.require(serve(listener, settings))?;
    Ok(Outcome::new("Stopped.".into(), &json!({})))
}
