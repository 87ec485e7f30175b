//! Where reading puts what it finds wrong, so that it can go on.

use std::{cell::RefCell, fmt::Display, str::FromStr};

use super::{FromNode, Node, Place, Shape, survey::Ask, value};
use crate::domain::{Error, Result};

/// Everything found wrong so far. Read a bare [`Node`] through its methods, so that the schema learns the node's shape.
#[derive(Default)]
pub struct Problems {
    found: RefCell<Vec<Error>>,
    /// Set only in a survey.
    watched: Option<Place>,
    asks: RefCell<Vec<Ask>>,
}

impl Problems {
    pub fn add(&self, problem: Error) {
        let mut problems = self.found.borrow_mut();
        if !problems.contains(&problem) {
            problems.push(problem);
        }
    }

    /// The value, or nothing once its error is noted.
    pub fn note<T>(&self, result: Result<T>) -> Option<T> {
        result.map_err(|problem| self.add(problem)).ok()
    }

    pub fn value<T: FromNode>(&self, node: &Node, key: &str) -> Option<T> {
        self.record(&node.place, || Ask::Value(T::shape()));
        self.note(T::from_node(node, key))
    }

    /// As [`Problems::value`], for a type that has only `FromStr`.
    pub fn parsed<T: FromStr<Err: Display> + 'static>(&self, node: &Node, key: &str) -> Option<T> {
        self.record(&node.place, || Ask::Value(Shape::parsed::<T>()));
        self.note(node.parsed(key))
    }

    /// The option that `node` names.
    pub fn choice<T: Copy>(&self, node: &Node, key: &str, options: &[(&str, T)]) -> Option<T> {
        self.record(&node.place, || Ask::Value(Shape::choice(options)));
        self.note(value::choice(node, key, options))
    }

    pub fn is_empty(&self) -> bool {
        self.found.borrow().is_empty()
    }

    pub fn into_vec(self) -> Vec<Error> {
        self.found.into_inner()
    }

    pub(super) fn watching(place: Place) -> Self {
        Self { watched: Some(place), ..Self::default() }
    }

    pub(super) fn record(&self, place: &Place, ask: impl FnOnce() -> Ask) {
        if self.watched.as_ref() == Some(place) {
            self.asks.borrow_mut().push(ask());
        }
    }

    pub(super) fn into_asks(self) -> Vec<Ask> {
        self.asks.into_inner()
    }
}
