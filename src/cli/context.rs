//! What every command that works on a project is given.

use super::{Failure, args::Global, print};
use crate::{
    domain::RunId,
    engine::{Job, Request},
    project::Project,
};

pub struct Context<'a> {
    pub project: Project,
    pub global: &'a Global,
    pub run: &'a RunId,
}

impl Context<'_> {
    /// For a command that broken models must not stop.
    pub fn job<'j>(&'j self, request: &'j Request) -> Result<Job<'j>, Failure> {
        Ok(Job::new(&self.project, request, self.run, false)?)
    }

    pub fn job_with_models<'j>(&'j self, request: &'j Request) -> Result<Job<'j>, Failure> {
        Ok(Job::new(&self.project, request, self.run, true)?)
    }

    /// Prints what is for people, unless --json takes its place.
    pub fn show(&self, text: &str) -> Result<(), Failure> {
        if self.global.json { Ok(()) } else { Ok(print(text)?) }
    }
}
