//! Stopping work whose client has left. A long loop asks [`is_asked`] now and then, and may then give any result, since
//! nobody will read it.

use std::cell::RefCell;

use tokio_util::sync::CancellationToken;

thread_local! {
    static STOP: RefCell<Option<CancellationToken>> = const { RefCell::new(None) };
}

/// Runs `work` on this thread. `None` if it was asked to stop.
pub fn run<T>(stop: &CancellationToken, work: impl FnOnce() -> T) -> Option<T> {
    /// Also after a panic, or the thread's next work would find itself stopped.
    struct Reset;
    impl Drop for Reset {
        fn drop(&mut self) {
            STOP.set(None);
        }
    }
    STOP.set(Some(stop.clone()));
    let _reset = Reset;
    Some(work()).filter(|_| !stop.is_cancelled())
}

pub fn is_asked() -> bool {
    STOP.with_borrow(|stop| stop.as_ref().is_some_and(CancellationToken::is_cancelled))
}
