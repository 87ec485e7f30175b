//! Every client's silver and gold, what each reads, and the tests on them. Compiling it needs no warehouse.

use std::{
    collections::{BTreeSet, HashMap},
    path::Path,
};

use super::{
    SilverSpec, compile,
    data_test::{Check, Freshness, Severity, Test},
    model::{Materialized, Model},
    properties::Comments,
    silver,
};
use crate::{
    config::{Node as ConfigNode, Problems},
    domain::{Error, Ident, Schema, Slug, TableName, sql},
};

/// What models may refer to.
pub struct Scope<'a> {
    pub project_root: &'a Path,
    pub environment: &'a Slug,
    pub on_snowflake: bool,
    pub clients: Vec<ClientScope<'a>>,
    /// The names that the clients' databases have only in other environments, each with its environment.
    pub foreign_databases: Vec<(Ident, Slug)>,
}

pub struct ClientScope<'a> {
    pub name: &'a Slug,
    /// The least specific first.
    pub templates: &'a [Slug],
    pub database: &'a Ident,
    /// Without the environment's suffix.
    pub base_database: &'a Ident,
    pub vars: Option<&'a ConfigNode>,
    /// Its SQL is then dbt's to read, wherever it is.
    pub uses_dbt: bool,
    /// Each pipeline's table.
    pub bronze: Vec<(&'a TableName, Option<&'a Freshness>)>,
    /// Each `silver:` block, with its pipeline's bronze table.
    pub declared: Vec<(&'a SilverSpec, &'a TableName)>,
}

impl ClientScope<'_> {
    /// Where its SQL is, with its own folder last.
    pub(super) fn folders(&self) -> impl Iterator<Item = String> {
        self.templates.iter().chain([self.name]).filter(|_| !self.uses_dbt).map(|name| format!("sql/{name}"))
    }
}

pub struct Node {
    pub client: Slug,
    pub table: TableName,
    pub reads: Vec<TableName>,
    /// The file, or the file and line, that defines it.
    pub origin: String,
    /// The stored tables that its rows come from: `reads`, looking through views and ephemeral models.
    pub(super) inputs: BTreeSet<TableName>,
    /// Where its rows were last accumulated: bronze, declared silver or an incremental model.
    pub(super) records: BTreeSet<TableName>,
    pub(super) comments: Comments,
    pub(super) warning: Option<String>,
    pub(super) kind: Kind,
}

pub(super) enum Kind {
    Declared { spec: Box<SilverSpec>, bronze: TableName },
    Model(Box<Model>),
}

impl Node {
    pub(super) fn new(client: &Slug, table: TableName, reads: Vec<TableName>, origin: String, kind: Kind) -> Self {
        let (inputs, comments) = (reads.iter().cloned().collect(), Comments::default());
        Self {
            client: client.clone(),
            table,
            reads,
            origin,
            records: BTreeSet::clone(&inputs),
            inputs,
            comments,
            warning: None,
            kind,
        }
    }

    /// The name that `ref` and `--select` know it by.
    pub fn name(&self) -> String {
        self.table.table.as_str().to_lowercase()
    }

    /// Every table that building the node writes, for others to read.
    pub fn outputs(&self) -> Vec<TableName> {
        match &self.kind {
            Kind::Declared { .. } => vec![self.table.clone(), silver::quarantine_of(&self.table)],
            Kind::Model(_) => vec![self.table.clone()],
        }
    }

    fn is(&self, kinds: &[Materialized]) -> bool {
        matches!(&self.kind, Kind::Model(model) if kinds.contains(&model.materialized()))
    }

    /// Whether it keeps rows that its inputs no longer have.
    fn accumulates(&self) -> bool {
        match &self.kind {
            Kind::Declared { spec, .. } => !spec.snapshot,
            Kind::Model(model) => model.accumulates(),
        }
    }

    /// Whether rows that leave `bronze` are lost to it, with no other model keeping them in between.
    pub(super) fn depends_on_rows_of(&self, bronze: &TableName) -> bool {
        self.inputs.contains(bronze) || (self.accumulates() && self.records.contains(bronze))
    }

    pub fn is_ephemeral(&self) -> bool {
        self.is(&[Materialized::Ephemeral])
    }

    /// Whether it follows its inputs without being built again.
    pub fn keeps_itself_current(&self) -> bool {
        self.is(&[Materialized::View, Materialized::DynamicTable])
    }

    /// `select` with this model, if it is ephemeral, as a common table expression.
    fn inline_into(&self, select: &mut String) {
        let name = self.table.to_string();
        if let Kind::Model(model) = &self.kind
            && self.is_ephemeral()
            && select.contains(&name)
        {
            let cte = Ident::exact(format!("EPHEMERAL_{}", self.table.table.as_str())).to_string();
            *select = format!(
                "WITH {cte} AS ({}\n)\nSELECT * FROM ({}\n) AS \"MODEL\"",
                model.sql,
                select.replace(&name, &cte)
            );
        }
    }
}

pub struct Graph {
    /// Each after the nodes that it reads.
    pub nodes: Vec<Node>,
    pub tests: Vec<Test>,
    /// What is wrong, by client. One client's problems do not stop another's run.
    pub problems: Vec<(Slug, Error)>,
    pub warnings: Vec<(Slug, String)>,
    /// For each node, the nodes that it reads.
    pub(super) parents: Vec<Vec<usize>>,
    /// The tables that pipelines load.
    bronze: Vec<TableName>,
}

impl Graph {
    pub fn compile(scope: &Scope<'_>) -> Self {
        let (mut nodes, mut tests, mut problems, mut warnings) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for client in &scope.clients {
            let (declared, quarantine_tests): (Vec<Node>, Vec<Test>) =
                client.declared.iter().map(|(spec, bronze)| declared(client, spec, bronze)).unzip();
            let found = Problems::default();
            let (own_nodes, own_tests) = compile::client(scope, client, declared, &found);
            let strays = compile::strays(scope.project_root, client).into_iter();
            let strays =
                strays.map(|path| format!("{path} is not in silver, gold, tests or macros, so nothing reads it"));
            let doubts = own_nodes.iter().filter_map(|node| node.warning.clone()).chain(strays);
            warnings.extend(doubts.map(|warning| (client.name.clone(), warning)));
            problems.extend(found.into_vec().into_iter().map(|error| (client.name.clone(), error)));
            nodes.extend(own_nodes);
            tests.extend(quarantine_tests.into_iter().chain(own_tests));
        }
        problems.extend(clashes(&nodes));
        let nodes = in_dependency_order(nodes, &mut problems);
        let bronze =
            scope.clients.iter().flat_map(|client| client.bronze.iter().map(|(table, _)| (*table).clone())).collect();
        let mut graph = Self { parents: parents(&nodes), nodes, tests, problems, warnings, bronze };
        graph.look_through_what_stores_nothing();
        graph
    }

    fn look_through_what_stores_nothing(&mut self) {
        for index in 0..self.nodes.len() {
            let (earlier, rest) = self.nodes.split_at_mut(index);
            let node = &mut rest[0];
            // A parent comes later only in a cycle, which is already a problem.
            for parent in self.parents[index].iter().filter_map(|parent| earlier.get(*parent)) {
                if parent.is(&[Materialized::View, Materialized::Ephemeral, Materialized::DynamicTable]) {
                    node.inputs.remove(&parent.table);
                    node.inputs.extend(parent.inputs.iter().cloned());
                }
                if !parent.accumulates() {
                    node.records.remove(&parent.table);
                    node.records.extend(parent.records.iter().cloned());
                }
                if let Kind::Model(model) = &mut node.kind {
                    model
                        .incremental_sql
                        .iter_mut()
                        .chain([&mut model.sql])
                        .for_each(|select| parent.inline_into(select));
                }
            }
        }
        for test in &mut self.tests {
            if let Check::Query(select) = &mut test.check {
                self.nodes
                    .iter()
                    .filter(|node| test.reads.contains(&node.table))
                    .for_each(|node| node.inline_into(select));
            }
        }
    }

    /// The node that writes `table`.
    pub(super) fn writer(&self, table: &TableName) -> Option<usize> {
        self.nodes.iter().position(|node| node.table.database == table.database && node.outputs().contains(table))
    }

    /// Whether a pipeline or a node writes `table`.
    pub(super) fn makes(&self, table: &TableName) -> bool {
        self.bronze.contains(table) || self.writer(table).is_some()
    }

    /// The tables that must take a batch of `bronze` before it may be truncated away.
    pub fn readers(&self, bronze: &TableName) -> Vec<TableName> {
        let keeps_rows = |node: &&Node| node.table.schema == Schema::Silver || node.is(&[Materialized::Incremental]);
        let readers = self.nodes.iter().filter(|node| node.depends_on_rows_of(bronze) && !node.is_ephemeral());
        readers.filter(keeps_rows).map(|node| node.table.clone()).collect()
    }

    /// The models that would lose a batch when `bronze` does.
    pub fn mirrors<'a>(&'a self, bronze: &'a TableName) -> impl Iterator<Item = &'a TableName> {
        let is_mirror =
            |node: &&Node| matches!(node.kind, Kind::Model(_)) && !node.accumulates() && !node.is_ephemeral();
        self.nodes.iter().filter(is_mirror).filter(|node| node.inputs.contains(bronze)).map(|node| &node.table)
    }
}

fn declared(client: &ClientScope<'_>, spec: &SilverSpec, bronze: &TableName) -> (Node, Test) {
    let silver = TableName::new(client.database, Schema::Silver, spec.table.clone());
    let kind = Kind::Declared { spec: Box::new(spec.clone()), bronze: bronze.clone() };
    let node = Node::new(client.name, silver.clone(), vec![bronze.clone()], spec.place.to_string(), kind);
    let test = Test {
        client: client.name.clone(),
        name: format!("quarantine_{}", node.name()),
        origin: node.origin.clone(),
        subjects: vec![silver.clone()],
        reads: node.outputs(),
        severity: Severity::Error,
        check: Check::Quarantine { spec: Box::new(spec.clone()), silver, bronze: bronze.clone() },
    };
    (Node { comments: spec.comments(), ..node }, test)
}

/// `ref` goes by name alone, so a name is used once in a client, whatever the layer.
fn clashes(nodes: &[Node]) -> Vec<(Slug, Error)> {
    let mut first = HashMap::new();
    let mut problems = Vec::new();
    for node in nodes {
        for output in node.outputs() {
            if let Some(earlier) = first.insert((&node.client, output.table.clone()), &node.origin) {
                let message = format!("{}: the name {} is also used by {earlier}", node.origin, output.table.as_str());
                problems.push((node.client.clone(), Error::config(message).with_remedy("rename one of them")));
                break;
            }
        }
    }
    problems
}

fn parents(nodes: &[Node]) -> Vec<Vec<usize>> {
    let outputs =
        nodes.iter().enumerate().flat_map(|(index, node)| node.outputs().into_iter().map(move |t| (t, index)));
    let writer: HashMap<TableName, usize> = outputs.collect();
    nodes.iter().map(|node| node.reads.iter().filter_map(|table| writer.get(table).copied()).collect()).collect()
}

fn in_dependency_order(nodes: Vec<Node>, problems: &mut Vec<(Slug, Error)>) -> Vec<Node> {
    fn visit(
        node: usize,
        parents: &[Vec<usize>],
        path: &mut Vec<usize>,
        order: &mut Vec<usize>,
        cycles: &mut Vec<Vec<usize>>,
    ) {
        if let Some(start) = path.iter().position(|on_path| *on_path == node) {
            cycles.push([&path[start..], &[node]].concat());
        } else if !order.contains(&node) {
            path.push(node);
            parents[node].iter().for_each(|parent| visit(*parent, parents, path, order, cycles));
            path.pop();
            order.push(node);
        }
    }
    let parents = parents(&nodes);
    let (mut order, mut cycles) = (Vec::new(), Vec::new());
    (0..nodes.len()).for_each(|node| visit(node, &parents, &mut Vec::new(), &mut order, &mut cycles));
    for cycle in cycles {
        let names =
            sql::joined(cycle.iter().map(|node| format!("{}.{}", nodes[*node].client, nodes[*node].name())), " -> ");
        let error = Error::config(format!("{}: models read each other in a cycle: {names}", nodes[cycle[0]].origin))
            .with_remedy("remove one of these references");
        problems.extend(cycle.iter().map(|node| (nodes[*node].client.clone(), error.clone())));
    }
    let mut nodes: Vec<Option<Node>> = nodes.into_iter().map(Some).collect();
    order.into_iter().filter_map(|node| nodes[node].take()).collect()
}
