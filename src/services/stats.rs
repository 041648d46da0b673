//! Keeps the statistics in the store. Each process writes one value a day under a key of its own, so processes and
//! replicas never overwrite each other, and `pixgate stats` adds the values up.

use std::{
    io, mem,
    sync::{Arc, Mutex},
    time::{Duration, SystemTime},
};

use crate::{
    domain::{digest::Digest, stats::DayStats},
    services::store::{Namespace, Store},
    util::sync::lock,
};

/// A process that is killed loses at most the counts of this last stretch.
const SAVE_INTERVAL: Duration = Duration::from_secs(2);

const DAY_SECONDS: u64 = 86_400;

#[derive(Clone)]
pub struct Stats {
    store: Store,
    process: u64,
    state: Arc<Mutex<State>>,
    /// Saves take turns, so that an older value never replaces a newer one.
    saving: Arc<tokio::sync::Mutex<()>>,
}

#[derive(Default)]
struct State {
    /// The number of today since 1970, and what has been counted on it.
    day_number: u64,
    today: Period,
    /// Earlier periods, until their last counts have been saved.
    ended: Vec<Period>,
    is_save_due: bool,
}

/// The counts from one change of the date to the next. A date can come twice, as when a wrong clock is corrected, so
/// each period has a number and a key of its own.
#[derive(Clone, Default)]
struct Period {
    number: u64,
    stats: DayStats,
}

impl Stats {
    pub fn new(store: Store) -> io::Result<Self> {
        let process = getrandom::u64().map_err(io::Error::other)?;
        Ok(Self { store, process, state: Arc::default(), saving: Arc::default() })
    }

    /// Changes the figures for the day of `time`, which is in seconds since 1970. They are saved in the background.
    pub fn update(&self, time: u64, count: impl FnOnce(&mut DayStats)) {
        let mut state = lock(&self.state);
        if time / DAY_SECONDS != state.day_number {
            let timestamp = humantime::format_rfc3339(SystemTime::UNIX_EPOCH + Duration::from_secs(time)).to_string();
            let stats = DayStats::new(timestamp.split('T').next().unwrap_or_default().to_owned());
            let today = Period { number: state.today.number + 1, stats };
            let ended = mem::replace(&mut state.today, today);
            if state.is_save_due {
                state.ended.push(ended);
            }
            state.day_number = time / DAY_SECONDS;
        }
        count(&mut state.today.stats);

        // A request that is cut by the end of the process is counted when no runtime is left.
        if !mem::replace(&mut state.is_save_due, true)
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            let stats = self.clone();
            drop(state);
            runtime.spawn(async move {
                tokio::time::sleep(SAVE_INTERVAL).await;
                stats.save().await;
            });
        }
    }

    /// Writes what has been counted since the last save. The store logs its own failures.
    pub async fn save(&self) {
        let _saving = self.saving.lock().await;
        let mut periods = Vec::new();
        {
            let mut state = lock(&self.state);
            if mem::take(&mut state.is_save_due) {
                periods.append(&mut state.ended);
                periods.push(state.today.clone());
            }
        }
        for Period { number, stats } in periods {
            let key = Namespace::Stats.key(Digest::of_parts(&[&self.process.to_le_bytes(), &number.to_le_bytes()]));
            let _ = self.store.set(key, serde_json::to_vec(&stats).ok().map(Into::into)).await;
        }
    }
}

/// What every process has stored.
pub async fn stored_days(store: &Store) -> io::Result<Vec<DayStats>> {
    let values = store.list(Namespace::Stats).await?;
    Ok(values.iter().filter_map(|(_, value)| serde_json::from_slice(value).ok()).collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        domain::stats::CountedRequest,
        services::store::{Location, Quotas, Retention},
    };

    #[tokio::test]
    async fn counts_return_to_today_when_a_wrong_clock_is_corrected_and_none_is_lost() {
        let retention = Retention { quotas: Quotas::default(), keep_originals: Duration::ZERO };
        let store = Store::new(&Location::Memory, retention).unwrap();
        let stats = Stats::new(store.clone()).unwrap();
        for day in [1, 1, 9, 1] {
            let request = CountedRequest { provider: None, model: "m", has_failed: false, report: None };
            stats.update(day * DAY_SECONDS, |day| day.count(&request));
        }
        stats.save().await;
        let requests = |day: &DayStats| serde_json::to_value(day).unwrap()["models"][0]["requests"].to_string();
        let mut days: Vec<_> =
            stored_days(&store).await.unwrap().iter().map(|day| format!("{} {}", day.day, requests(day))).collect();
        days.sort();
        assert_eq!(days, ["1970-01-02 1", "1970-01-02 2", "1970-01-10 1"]);
    }
}
