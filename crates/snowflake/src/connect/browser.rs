//! Has the user sign in with their browser, which then comes back to a port of this machine.

use std::collections::HashMap;
use std::io::{ErrorKind, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::time::{Duration, Instant};

use serde_json::Value as Json;
use url::{Url, form_urlencoded};

use super::Failure;

const PATIENCE: Duration = Duration::from_secs(300);
/// A browser opens some connections that it never uses.
const PATIENCE_WITH_ONE: Duration = Duration::from_secs(2);
const LONGEST_REQUEST: usize = 1 << 20;

type Fields = HashMap<String, String>;

pub(super) struct Callback {
    listener: TcpListener,
    pub port: u16,
}

impl Callback {
    /// The port 0 is any that is free.
    pub fn listen(port: u16) -> Result<Callback, Failure> {
        let open = || {
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
            listener.set_nonblocking(true)?;
            Ok(Callback { port: listener.local_addr()?.port(), listener })
        };
        open().map_err(|cause: std::io::Error| Failure::other(format!("cannot listen for the browser: {cause}")))
    }

    /// Opens the page, and gives the fields of the first request that has one of the `wanted`. Only a script from
    /// `account` may send them.
    pub fn after_visit(self, page: &Url, account: &Url, wanted: &[&str]) -> Result<Fields, Failure> {
        if page.scheme() != "https" && page.origin() != account.origin() {
            return Err(Failure::other("the page on which to sign in is not encrypted"));
        }
        let _ = writeln!(std::io::stderr(), "Sign in with your browser. If none opens, go to {page}");
        let (address, started) = (page.to_string(), Instant::now());
        // Some browsers return only once they are closed.
        std::thread::spawn(move || webbrowser::open(&address));
        while started.elapsed() < PATIENCE {
            match self.listener.accept() {
                Ok((stream, _)) => match answer(stream, account) {
                    Some(fields) if wanted.iter().any(|it| fields.contains_key(*it)) => return Ok(fields),
                    _ => {}
                },
                Err(cause) if cause.kind() == ErrorKind::WouldBlock => std::thread::sleep(Duration::from_millis(20)),
                Err(cause) => return Err(Failure::other(cause)),
            }
        }
        Err(Failure::rejected("nobody signed in with the browser within five minutes", None))
    }
}

fn answer(mut stream: TcpStream, account: &Url) -> Option<Fields> {
    stream.set_nonblocking(false).and(stream.set_read_timeout(Some(PATIENCE_WITH_ONE))).ok()?;
    let (mut received, mut piece) = (Vec::new(), [0; 8192]);
    let fields = loop {
        let count = stream.read(&mut piece).ok().filter(|&it| it > 0 && received.len() < LONGEST_REQUEST)?;
        received.extend(&piece[..count]);
        if let Some(fields) = fields_of(&received) {
            break fields;
        }
    };
    let (text, origin) = ("You can close this page.", account.origin().ascii_serialization());
    let _ = write!(
        stream,
        "HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\nContent-Length: {}\r\nConnection: close\r\n\
        Access-Control-Allow-Origin: {origin}\r\nAccess-Control-Allow-Headers: content-type\r\n\r\n{text}",
        text.len()
    );
    Some(fields)
}

/// Those of its query, and of its form or its JSON. `None` until the request is whole.
fn fields_of(received: &[u8]) -> Option<Fields> {
    let mut headers = [httparse::EMPTY_HEADER; 100];
    let mut request = httparse::Request::new(&mut headers);
    let httparse::Status::Complete(start) = request.parse(received).ok()? else { return None };
    let length = request.headers.iter().find(|it| it.name.eq_ignore_ascii_case("content-length"));
    let length: usize = length.map_or(Some(0), |it| str::from_utf8(it.value).ok()?.parse().ok())?;
    let (query, body) = (request.path?.split_once('?').unwrap_or_default().1, received.get(start..)?.get(..length)?);
    let mut fields = Fields::from_iter(form_urlencoded::parse(query.as_bytes()).into_owned());
    match serde_json::from_slice::<HashMap<String, Json>>(body) {
        Ok(json) => {
            fields.extend(json.into_iter().map(|(name, it)| (name, it.as_str().map_or(it.to_string(), String::from))))
        }
        Err(_) => fields.extend(form_urlencoded::parse(body).into_owned()),
    }
    Some(fields)
}
