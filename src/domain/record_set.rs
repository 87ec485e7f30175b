//! Some of a file's records, by their numbers from 1. It is written as `1-300,302`.

use std::{fmt, ops::RangeInclusive};

use serde::{Deserialize, Serialize};

/// The runs are in order, and apart.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct RecordSet(Vec<RangeInclusive<u64>>);

impl RecordSet {
    /// Adds a number that is above all the others.
    pub fn push(&mut self, number: u64) {
        match self.0.last_mut() {
            Some(run) if run.end() + 1 == number => *run = *run.start()..=number,
            _ => self.0.push(number..=number),
        }
    }

    pub fn contains(&self, number: u64) -> bool {
        self.0.get(self.0.partition_point(|run| *run.end() < number)).is_some_and(|run| run.contains(&number))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl fmt::Display for RecordSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, run) in self.0.iter().enumerate() {
            write!(f, "{}{}", if index == 0 { "" } else { "," }, run.start())?;
            if run.end() > run.start() {
                write!(f, "-{}", run.end())?;
            }
        }
        Ok(())
    }
}

impl From<RecordSet> for String {
    fn from(set: RecordSet) -> Self {
        set.to_string()
    }
}

impl TryFrom<String> for RecordSet {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let mut reached = 0;
        let run = |run: &str| {
            let (first, last) = run.split_once('-').unwrap_or((run, run));
            let (first, last) = (first.parse().ok()?, last.parse().ok()?);
            (std::mem::replace(&mut reached, last) < first && first <= last).then_some(first..=last)
        };
        let runs = text.split_terminator(',').map(run).collect::<Option<_>>();
        runs.map(Self).ok_or("records are listed in order, as in 1-300,302")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_are_joined_and_read_back() {
        let mut set = RecordSet::default();
        [1, 2, 3, 5, 8, 9].into_iter().for_each(|number| set.push(number));
        assert_eq!(set.to_string(), "1-3,5,8-9");
        let set = RecordSet::try_from(set.to_string()).unwrap();
        assert_eq!((0..11).filter(|number| set.contains(*number)).collect::<Vec<_>>(), [1, 2, 3, 5, 8, 9]);
        assert!(["0", "2,1", "3-2", "1-3,3", "x"].iter().all(|text| RecordSet::try_from(text.to_string()).is_err()));
    }
}
