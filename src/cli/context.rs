//! What every command that works on a project is given.

use super::{Failure, args::Global, print};
use crate::{
    domain::RunId,
    engine::{Choice, Engine, Options, Scope, Site},
    export::lineage::Lineage,
    project::Project,
};

pub struct Context<'a> {
    pub project: Project,
    pub global: &'a Global,
    pub run: &'a RunId,
}

/// Whether broken models stop a command.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Models {
    Needed,
    Unused,
}

impl Context<'_> {
    pub fn scope(&self, choice: impl Into<Choice>, models: Models) -> Result<Scope<'_>, Failure> {
        Ok(Scope::new(&self.project, choice.into(), models == Models::Needed)?)
    }

    pub fn site(&self) -> Site<'_> {
        Site::new(&self.project, self.run)
    }

    pub fn with_engine<T, E: Into<Failure>>(
        &self,
        (choice, options): (Choice, Options),
        models: Models,
        work: impl FnOnce(Engine<'_>) -> Result<T, E>,
    ) -> Result<T, Failure> {
        let scope = self.scope(choice, models)?;
        if options.sample {
            self.project.environment.allow_samples()?;
        }
        work(Engine { scope: &scope, site: &self.site(), options: &options, observer: &Lineage }).map_err(Into::into)
    }

    /// Prints what is for people, unless --json takes its place.
    pub fn show(&self, text: &str) -> Result<(), Failure> {
        if self.global.json { Ok(()) } else { Ok(print(text)?) }
    }
}
