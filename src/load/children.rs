//! The child tables that `unnest` makes, which every commit of their parent must keep in step with it.

use std::collections::BTreeSet;

use super::{Drift, Loader};
use crate::{
    domain::{
        Error, Ident, Result, TableName,
        child::{Child, PARENT_RECORD_HASH},
        wording::first_few,
    },
    history::{Change, History, Plan},
    lake::manifest::StageManifest,
    target::{Relation, Target},
};

const BATCHES_NAMED: usize = 5;

/// What a load brings to one table.
pub(super) struct Share {
    pub table: TableName,
    pub manifest: StageManifest,
    /// As it was first seen: a later try finds the columns already added.
    pub existing: Option<Relation>,
    pub drift: Drift,
}

/// Those of `children` that exist. It refuses a table that a commit would leave wrong, or must not touch.
pub fn existing_children(
    target: &mut dyn Target,
    (root, children): (&TableName, &[Child]),
    history: &History,
) -> Result<Vec<Child>> {
    let is_former = |name: &&Ident| children.iter().all(|child| child.name != **name);
    let former = Vec::from_iter(history.children().into_iter().filter(is_former).map(|it| Child::table_of(root, it)));
    let catalog = target.describe_children(&Vec::from_iter(children.iter().map(|it| &it.table).chain(&former)))?;
    let is_child = |it: &Relation| !it.is_view && it.column(&Ident::exact(PARENT_RECORD_HASH)).is_some();
    if let Some(left) = former.iter().find(|table| catalog.get(table).is_some_and(is_child)) {
        let (left, root) = (left.label(), root.label());
        return Err(Error::config(format!("`unnest` no longer makes {left}, which would fall behind {root}"))
            .with_remedy(format!(
                "put its array back in `unnest`, or rename the table, or remove it: DROP TABLE {left}, or in a lake \
                 delete its folder"
            )));
    }
    if let Some(other) = children.iter().find(|child| catalog.get(&child.table).is_some_and(|it| !is_child(it))) {
        return Err(Error::config(format!(
            "`unnest` needs the name {}, which something else has",
            other.table.label()
        ))
        .with_remedy("drop or rename that, or give the array another name with `rename`"));
    }
    Ok(children.iter().filter(|child| catalog.contains_key(&child.table)).cloned().collect())
}

/// Those of `children` that have been dropped or emptied, although ingest has rows of theirs.
pub fn lost_children<'c>(
    target: &mut dyn Target,
    (root, children): (&TableName, &'c [Child]),
    history: &History,
) -> Result<Vec<&'c Child>> {
    let (existing, mut lost) = (existing_children(target, (root, children), history)?, Vec::new());
    for child in children.iter().filter(|child| history.lost_with_child(&child.name).next().is_some()) {
        lost.extend((!existing.contains(child) || target.is_child_empty(&child.table)?).then_some(child));
    }
    Ok(lost)
}

impl Loader<'_> {
    pub(super) fn existing_children(&mut self) -> Result<Vec<Child>> {
        existing_children(&mut *self.target, (self.table, &self.children), &self.history)
    }

    /// Bronze is owed the deliveries of a child that has lost them, as it is those of its own table.
    pub(super) fn recovery_of_children(&mut self) -> Result<Option<Plan>> {
        let lost = lost_children(&mut *self.target, (self.table, &self.children), &self.history)?;
        let mut deliveries = BTreeSet::new();
        for child in lost {
            tracing::warn!("{} has been dropped or emptied, so its rows come back from ingest", child.table.label());
            deliveries.extend(self.history.lost_with_child(&child.name).map(|delivery| delivery.id));
        }
        let changes = vec![Change::Lost { deliveries: deliveries.iter().copied().collect() }];
        Ok((!deliveries.is_empty()).then_some(Plan { changes, ..Plan::default() }))
    }

    /// One for each child that `stage` has a table for.
    pub(super) fn shares_of_children(&mut self, stage: &StageManifest) -> Result<Vec<Share>> {
        if !stage.has_children(self.children.iter().map(|child| &child.name)) {
            return Err(Error::refused("the batch was staged before `unnest` was changed")
                .with_remedy("run `medalist stage` for this batch again"));
        }
        self.existing_children()?;
        let mut catalog = self.target.describe_children(&Vec::from_iter(self.children.iter().map(|it| &it.table)))?;
        let share = |child: &Child| {
            let (manifest, existing) = (stage.of_child(&child.name)?, catalog.remove(&child.table));
            let drift = Drift::between(existing.as_ref(), &manifest);
            Some(Share { table: child.table.clone(), manifest, existing, drift })
        };
        Ok(self.children.iter().filter_map(share).collect())
    }

    pub(super) fn warn_of_unfilled_children(&self) {
        for child in &self.children {
            let unfilled = self.history.standing().filter(|it| it.can_come_back() && it.lacks_child(&child.name));
            let batches = first_few(BTreeSet::from_iter(unfilled.map(|it| it.batch())), BATCHES_NAMED);
            if !batches.is_empty() {
                let table = child.table.label();
                tracing::warn!(
                    "{table} lacks batch {batches}, from before `unnest` named it; `medalist replay` fills it"
                );
            }
        }
    }
}
