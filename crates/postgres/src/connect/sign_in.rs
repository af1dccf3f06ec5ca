//! Connects for someone else, who must prove who they are.

use std::sync::Arc;

use bokashi_connector::load::{Portal, SignIn};
use bokashi_policy::{Code, Problem};

use super::{Conninfo, Failure, Session};
use crate::load::Login;

/// For parameters that are `without_credentials`.
impl Portal for Conninfo {
    fn sign_in(&self, user: &str, password: &str, _: Option<&str>) -> Result<SignIn, Problem> {
        let is_refusal = |it: &Failure| it.code.iter().any(|it| it.code().starts_with("28") || it.code() == "42501");
        for server in self.with("user", user).servers() {
            // Only a server that has just asked for a password is sent it.
            let outcome = match Session::try_open(&server)? {
                Ok(_) => return Ok(SignIn::Unchallenged),
                Err(failure) if failure.message.contains("password missing") => {
                    Session::try_open(&server.with("password", password))?
                }
                failed => failed,
            };
            match outcome {
                Ok(session) => return Ok(SignIn::Accepted(Arc::new(Login(session.server.clone())))),
                Err(failure) if is_refusal(&failure) => return Ok(SignIn::Rejected),
                Err(_) => {}
            }
        }
        // Someone who is not signed in learns nothing of the server from its errors.
        Err(Code::CannotConnect.error("the database cannot be reached").help("try again later"))
    }
}
