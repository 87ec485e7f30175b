//! A vendor's rate limit, shared by all pipelines of this process that call the same host.

use std::{
    collections::{BTreeMap, VecDeque},
    str::FromStr,
    sync::{Mutex, PoisonError},
    time::{Duration, Instant},
};

use super::Server;
use crate::{config::Period, domain::Result, runtime::sleep};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rate {
    pub requests: usize,
    pub per: Duration,
}

impl Rate {
    pub const fn per_second(requests: usize) -> Self {
        Self { requests, per: Duration::from_secs(1) }
    }

    pub const fn per_minute(requests: usize) -> Self {
        Self { requests, per: Duration::from_mins(1) }
    }

    pub(super) fn wait_turn(self, server: &Server) -> Result<()> {
        static TURNS: Mutex<BTreeMap<(String, Rate), VecDeque<Instant>>> = Mutex::new(BTreeMap::new());
        let turn = {
            let mut all = TURNS.lock().unwrap_or_else(PoisonError::into_inner);
            self.next_turn(all.entry((server.base.0.origin().ascii_serialization(), self)).or_default(), Instant::now())
        };
        sleep(turn.saturating_duration_since(Instant::now()))
    }

    fn next_turn(self, turns: &mut VecDeque<Instant>, now: Instant) -> Instant {
        // The margin is for a request that took longer to arrive than the one a period later.
        let oldest = if turns.len() < self.requests { None } else { turns.pop_front() };
        let turn = oldest.map_or(now, |oldest| now.max(oldest + self.per + self.per / 50));
        turns.push_back(turn);
        turn
    }
}

impl FromStr for Rate {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let read = || {
            let (requests, per) = text.split_once('/')?;
            let Period(per) = per.trim().parse().or_else(|_| format!("1{}", per.trim()).parse()).ok()?;
            Some(Self {
                requests: requests.trim().parse().ok().filter(|requests| *requests > 0)?,
                per: per.unsigned_abs(),
            })
        };
        read().ok_or("write requests and a length of time, such as 10/s or 100/5m")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_period_holds_more_than_the_limit() {
        let (rate, start, mut turns) = ("2/50s".parse::<Rate>().unwrap(), Instant::now(), VecDeque::new());
        let seconds = [0, 10, 10, 10, 200]
            .map(|now| (rate.next_turn(&mut turns, start + Duration::from_secs(now)) - start).as_secs());
        assert_eq!(seconds, [0, 10, 51, 61, 200]);
        assert_eq!("10/m".parse(), Ok(Rate::per_minute(10)));
    }
}
