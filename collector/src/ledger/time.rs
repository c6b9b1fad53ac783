//! What to believe of the clock. Positions are times, and retention goes by them, so a wrong clock could both misdate
//! the history and remove it.
//!
//! The ledger therefore keeps a *sure time*, which follows the clock but cannot jump. Say a collector starts with its
//! clock ten years ahead, and runs for a minute. The sure time gains that minute, so retention removes nothing more.
//! The changes of that minute are dated ten years ahead. When the clock is right again it is behind those changes but
//! not behind the sure time, which shows that they were wrong, and they are dated anew. A clock that is behind the sure
//! time too is itself wrong, and nothing is rewritten.

use std::time::Duration;

use crate::{records::Position, store::Head};

const SECOND: Position = 1_000_000;
/// Collectors' clocks may differ by this much.
const TOLERANCE: Position = 60 * SECOND;
/// An inventory that has run for less than this may have had a wrong clock from its start.
const YOUTH: Position = 24 * 3600 * SECOND;
/// 2026-01-01. A clock that says less has been reset.
const EARLIEST_RIGHT_TIME: Position = 1_767_225_600 * SECOND;

/// The sure time after `elapsed` has really passed. It gains a tenth more, to make up for the time that no collector ran.
pub fn sure_time(before: Head, elapsed: Duration, now: Position) -> Position {
    match (before.sure_time, before.position) {
        (0, 0) => now,
        (0, newest) => newest.min(now),
        (sure, _) => sure.max(now.min(sure + (elapsed + elapsed / 10).as_micros() as Position)),
    }
}

/// Whether the newest changes are dated after `now`, by more than clocks differ.
pub fn is_ahead(head: Head, now: Position) -> bool {
    head.position > now + TOLERANCE
}

/// Where the history is ahead: whether the clock of then was wrong, and not this one.
pub fn was_misdated(head: Head, first_change: Position, now: Position) -> bool {
    let is_young = head.pruned_before == 0 && head.sure_time - first_change < YOUTH;
    now >= EARLIEST_RIGHT_TIME && (now + TOLERANCE >= head.sure_time || (is_young && first_change > now))
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY: Position = 24 * 3600 * SECOND;
    const TODAY: Position = EARLIEST_RIGHT_TIME + 1000 * DAY;

    fn head(sure_time: Position, position: Position) -> Head {
        Head { sure_time, position, ..Head::default() }
    }

    #[test]
    fn the_sure_time_follows_the_clock_and_never_jumps() {
        let after_ten_seconds = |before, now| sure_time(before, Duration::from_secs(10), now);
        assert_eq!(after_ten_seconds(head(TODAY, TODAY), TODAY + 10 * SECOND), TODAY + 10 * SECOND);
        assert_eq!(after_ten_seconds(head(TODAY, TODAY), TODAY + 3650 * DAY), TODAY + 11 * SECOND);
        assert_eq!(after_ten_seconds(head(TODAY, TODAY), TODAY - DAY), TODAY);
        assert_eq!(after_ten_seconds(head(0, TODAY), TODAY + 3650 * DAY), TODAY);
    }

    #[test]
    fn only_a_history_that_was_ahead_is_dated_anew() {
        let (old, ahead) = (TODAY - 100 * DAY, TODAY + 3650 * DAY);
        for (case, ledger, first_change, now, expected) in [
            ("it was ahead, and is right again", head(TODAY, ahead), old, TODAY, true),
            ("it was ahead from the first start", head(ahead, ahead), ahead, TODAY, true),
            ("it is a day behind", head(TODAY, TODAY), old, TODAY - DAY, false),
            ("it is behind the whole history", head(TODAY, TODAY), old, old - DAY, false),
            ("it was reset, soon after the first start", head(TODAY, TODAY), TODAY, 0, false),
        ] {
            assert!(is_ahead(ledger, now), "{case}");
            assert_eq!(was_misdated(ledger, first_change, now), expected, "{case}");
        }
    }
}
