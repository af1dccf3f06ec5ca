//! Lends a session to a libpq program that only asks simple queries, as pg_dump does for structure.
//!
//! The program then needs no connection of its own, and leaves no setting in a pool.

use std::io::{self, BufWriter, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::process::{Command, Output};
use std::time::Duration;

use bokashi_mask::Key;
use tokio_postgres::SimpleQueryMessage;

use super::{Failure, Session, UTF8};

const LONGEST_GREETING: usize = 10_000;
const TEXT_TYPE: u32 = 25;
const PREPARED: &str = "array(select format('deallocate %I;', name) from pg_prepared_statements where from_sql)";

impl Session {
    /// The program works inside this session's transaction, and what it does there is undone.
    pub fn lend(&self, command: &mut Command) -> Result<Output, Failure> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).map_err(Failure::other)?;
        listener.set_nonblocking(true).map_err(Failure::other)?;
        // Only the program learns this name, so no other on this machine can use the session.
        let secret = Key::random().map_err(Failure::other)?.expose().to_string();
        for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"PG")) {
            command.env_remove(name);
        }
        command.env("PGPORT", listener.local_addr().map_err(Failure::other)?.port().to_string());
        command.envs([("PGHOST", "127.0.0.1"), ("PGSSLMODE", "disable"), ("PGGSSENCMODE", "disable")]);
        command.envs([("PGUSER", secret.as_str()), ("PGDATABASE", self.server.database())]);

        let earlier: Vec<String> = self.value(PREPARED)?;
        self.execute("savepoint lent")?;
        let output = std::thread::scope(|scope| {
            let program = scope.spawn(|| command.output());
            while !program.is_finished() {
                match listener.accept() {
                    // The program reports a broken connection itself.
                    Ok((stream, _)) => drop(self.serve(&stream, &secret)),
                    Err(_) => std::thread::sleep(Duration::from_millis(2)),
                }
            }
            program.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        });
        self.execute("rollback to lent; release lent")?;
        let prepared: Vec<String> = self.value(PREPARED)?;
        self.execute(&String::from_iter(prepared.into_iter().filter(|it| !earlier.contains(it))))?;
        output.map_err(Failure::other)
    }

    fn serve(&self, mut stream: &TcpStream, secret: &str) -> io::Result<()> {
        stream.set_nonblocking(false)?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(Duration::from_secs(5)))?;
        if !receive(stream, LONGEST_GREETING)?.split(|&byte| byte == 0).any(|word| word == secret.as_bytes()) {
            return Ok(());
        }
        stream.set_read_timeout(None)?;
        let mut out = BufWriter::new(stream);
        send(&mut out, b'R', &[0; 4])?;
        let version = format!("{}.{}", self.version / 10000, self.version % 10000);
        let parameters =
            [("server_version", &*version), ("client_encoding", UTF8), ("standard_conforming_strings", "on")];
        for (name, value) in parameters {
            send(&mut out, b'S', format!("{name}\0{value}\0").as_bytes())?;
        }
        loop {
            send(&mut out, b'Z', b"T")?;
            out.flush()?;
            let mut kind = [0];
            stream.read_exact(&mut kind)?;
            if kind != *b"Q" {
                return Ok(());
            }
            let query = receive(stream, usize::MAX)?;
            match self.ask(String::from_utf8_lossy(&query).trim_end_matches('\0')) {
                Ok(messages) => messages.iter().try_for_each(|message| pass_on(&mut out, message))?,
                Err(failure) => send(&mut out, b'E', format!("SERROR\0M{}\0\0", failure.message).as_bytes())?,
            }
        }
    }
}

fn receive(mut stream: &TcpStream, longest: usize) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    stream.read_exact(&mut length)?;
    let mut body = vec![0; (u32::from_be_bytes(length) as usize).saturating_sub(4).min(longest)];
    stream.read_exact(&mut body).map(|()| body)
}

fn send(out: &mut impl Write, kind: u8, body: &[u8]) -> io::Result<()> {
    out.write_all(&[&[kind][..], &(body.len() as u32 + 4).to_be_bytes(), body].concat())
}

fn pass_on(out: &mut impl Write, message: &SimpleQueryMessage) -> io::Result<()> {
    match message {
        SimpleQueryMessage::RowDescription(columns) => {
            let mut body = Vec::from((columns.len() as u16).to_be_bytes());
            for column in columns.iter() {
                // The name's end and no table; then no size, no modifier, and the text format.
                body.extend(
                    [column.name().as_bytes(), &[0; 7], &TEXT_TYPE.to_be_bytes(), &[0xff; 6], &[0; 2]].concat(),
                );
            }
            send(out, b'T', &body)
        }
        SimpleQueryMessage::Row(row) => {
            let mut body = Vec::from((row.len() as u16).to_be_bytes());
            for at in 0..row.len() {
                let cell = row.try_get(at).map_err(io::Error::other)?;
                body.extend(cell.map_or(-1, |text| text.len() as i32).to_be_bytes());
                body.extend(cell.unwrap_or_default().as_bytes());
            }
            send(out, b'D', &body)
        }
        _ => send(out, b'C', b"DONE\0"),
    }
}
