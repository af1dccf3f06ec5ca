//! Connects for someone else, who must prove who they are.

use std::sync::Arc;

use bokashi_connector::load::{Portal, SignIn};
use bokashi_policy::{Code, Problem};

use super::{Conninfo, Failure, Session};
use crate::load::Login;

/// The classes of SQLSTATE for a database that is missing, full, or starting or stopping.
const UNAVAILABLE: [&str; 4] = ["3D", "53", "55", "57"];

/// For parameters that are `without_credentials`.
impl Portal for Conninfo {
    fn sign_in(&self, user: &str, password: &str, _: Option<&str>) -> Result<SignIn, Problem> {
        let is_of = |it: &Failure, classes: &[&str]| {
            it.code.iter().any(|code| classes.iter().any(|class| code.code().starts_with(class)))
        };
        for server in self.with("user", user).servers() {
            // Only a server that has just asked for a password is sent it.
            match Session::try_open(&server)? {
                Ok(_) => return Ok(SignIn::Unchallenged),
                Err(failure) if failure.message.contains("password missing") => {}
                Err(failure) if is_of(&failure, &["28", "42501"]) => return Ok(SignIn::Rejected),
                Err(_) => continue,
            }
            match Session::try_open(&server.with("password", password))? {
                Ok(session) => return Ok(SignIn::Accepted(Arc::new(Login(session.server.clone())))),
                Err(failure) if failure.code.is_none() || is_of(&failure, &UNAVAILABLE) => {}
                // Poolers have codes of their own for a wrong password.
                Err(_) => return Ok(SignIn::Rejected),
            }
        }
        // Someone who is not signed in learns nothing of the server from its errors.
        Err(Code::CannotConnect.error("the database cannot be reached").help("try again later"))
    }
}
