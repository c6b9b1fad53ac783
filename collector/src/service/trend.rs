//! A summary at many moments.

use std::time::Duration;

use gpucensus_model::{Kind, Value, sheet::Column};
use jiff::Timestamp;

use super::Service;
use crate::{
    Error,
    query::{Answer, Listing, Query},
};

const MAX_MOMENTS: usize = 400;
const MAX_ROWS: usize = 200_000;

#[derive(Debug, Clone, Copy)]
pub struct Trend {
    /// No moment is earlier.
    pub since: Timestamp,
    pub every: Duration,
}

impl Trend {
    pub const USUAL_STEP: Duration = Duration::from_hours(7 * 24);

    /// Oldest first. They count back from `last`, so that the trend ends with it.
    fn moments(self, last: Timestamp) -> Result<Vec<Timestamp>, Error> {
        // "90d" was read a moment before `last` was.
        let is_in_range = |time: &Timestamp| time.duration_since(self.since).as_secs() >= 0;
        let moments = std::iter::successors(Some(last), |time| time.checked_sub(self.every).ok());
        let mut moments: Vec<_> = moments.take_while(is_in_range).take(MAX_MOMENTS + 1).collect();
        moments.reverse();
        match moments.len() {
            0 => Err(Error::Invalid("the trend begins after its end: give an earlier time".into())),
            1..=MAX_MOMENTS => Ok(moments),
            _ => Err(Error::Invalid(format!("that is more than {MAX_MOMENTS} moments: take a longer step"))),
        }
    }
}

impl Service {
    /// `query` is a summary. Its order and its limit hold for each moment. With nothing to group by, each has its total.
    pub async fn trend(&self, mut query: Query, trend: Trend, at: Option<Timestamp>) -> Result<Answer, Error> {
        let Listing::Summary { by, total } = &mut query.listing else {
            return Err(Error::Invalid("only a summary has a trend".into()));
        };
        *total = by.is_empty();
        let (is_total, mut moments) = (*total, trend.moments(at.unwrap_or_else(|| self.now()))?);
        let last = moments.pop().expect("there is a moment");
        let history_begins = self.history_begins(moments.first().copied()).await?;
        moments.retain(|&time| history_begins.is_none_or(|begins| time >= begins));

        let mut rows = Vec::new();
        let mut add = |time: Timestamp, answer: &Answer| {
            let time = Timestamp::from_second(time.as_second()).ok();
            let own = answer.total_row.iter().cloned().chain(answer.rows().filter(|_| !is_total));
            rows.extend(own.map(|row| {
                [time.into()].into_iter().chain(row.into_iter().map(Value::into_owned)).collect::<Vec<_>>()
            }));
            if rows.len() > MAX_ROWS {
                return Err(Error::OverLimit(format!(
                    "that is more than {MAX_ROWS} rows: group by less, or take a longer step"
                )));
            }
            Ok(())
        };
        if is_total && query.columns.is_empty() {
            query.columns = vec!["gpus,not_ok,nodes,memory,memory_shared".into()];
        }
        for time in moments {
            add(time, &self.answer(query.clone(), Some(time)).await?)?;
        }
        let mut answer = self.answer(query, at).await?;
        add(last, &answer)?;
        answer.columns.insert(0, Column::new("time", Kind::Time));
        answer.notes.history_begins = history_begins;
        Ok(answer.with_rows(rows))
    }
}
