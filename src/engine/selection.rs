//! The models and tests that a job covers, and what is wrong with them.

use std::collections::BTreeSet;

use super::{Job, dbt};
use crate::{
    domain::{Error, Result, Slug, TableName},
    project::Client,
    transform::{Node, Selection, Test},
};

impl Job<'_> {
    /// The models that the request chooses.
    pub fn selection(&self) -> Result<Selection> {
        let graph = self.graph();
        let mut selection = self.of_chosen_clients();
        if !self.request.pipelines.is_empty() {
            let tables: Vec<&TableName> = self.pipelines.iter().map(|(_, pipeline)| &pipeline.table).collect();
            selection = selection.and(&Selection::downstream_of(graph, &tables));
        }
        if self.request.select.is_empty() {
            return Ok(selection);
        }
        selection.narrowed(graph, &dbt::selectors_left(self, &selection))
    }

    /// The chosen clients' tests on the chosen models and on the chosen pipelines' tables.
    pub fn tests(&self, selection: &Selection) -> Vec<&Test> {
        let mut judged: Vec<TableName> = selection.nodes(self.graph()).flat_map(Node::outputs).collect();
        if self.request.select.is_empty() {
            judged.extend(self.pipelines.iter().map(|(_, pipeline)| pipeline.table.clone()));
        }
        let takes_all = self.request.select.is_empty() && self.request.pipelines.is_empty();
        let of_clients = self.graph().tests.iter().filter(|test| self.has_client(&test.client));
        of_clients.filter(|test| takes_all || test.subjects.iter().any(|table| judged.contains(table))).collect()
    }

    pub fn of_chosen_clients(&self) -> Selection {
        Selection::matching(self.graph(), |node| self.has_client(&node.client))
    }

    pub fn model_problems(&self, client: &Client) -> Vec<Error> {
        // Config that could not be read would show again here, as missing refs.
        let is_echo =
            |problem: &Error| !client.problems.is_empty() && problem.missing() == Some(crate::domain::Missing::Model);
        let own = self.graph().problems.iter().filter(|(owner, problem)| *owner == client.name && !is_echo(problem));
        own.map(|(_, problem)| problem.clone()).collect()
    }

    /// Logs the warnings of the chosen clients' models, each once, and gives their problems.
    pub fn check_models(&self) -> Vec<Error> {
        let own = self.graph().warnings.iter().filter(|(owner, _)| self.has_client(owner));
        for warning in own.map(|(_, warning)| warning).collect::<BTreeSet<_>>() {
            tracing::warn!("{warning}");
        }
        self.clients.iter().flat_map(|client| self.model_problems(client)).chain(dbt::problems(self)).collect()
    }

    fn has_client(&self, name: &Slug) -> bool {
        self.clients.iter().any(|client| client.name == *name)
    }
}
