//! Polling a handler: handing it its results, ending its waits, and suspending its task.

use std::future::{pending, poll_fn};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use futures_util::task::AtomicWaker;
use tokio::task::{coop, yield_now};
use tokio::time::{Instant, sleep_until};

use super::action::CURRENT;
use super::replay::{ActionId, Next, ROOT};
use super::run::Run;
use super::turn::Command;
use crate::error::Error;

/// How long results wait for an earlier one whose action the handler has not reached. The handler
/// may be awaiting something of its own on the way there, or new code may never get there.
const PATIENCE: Duration = Duration::from_secs(2);
/// A running turn is not told of a signal that another replica took in, so it looks this often.
const LOOK_EVERY: Duration = Duration::from_millis(500);

/// Tells a handler that has more to do from one that is only pending.
#[derive(Default)]
struct HandlerWaker {
    is_woken: AtomicBool,
    driver: AtomicWaker,
}

impl Wake for HandlerWaker {
    fn wake(self: Arc<Self>) {
        self.is_woken.store(true, Ordering::SeqCst);
        self.driver.wake();
    }
}

impl HandlerWaker {
    fn is_woken(&self) -> bool {
        self.is_woken.load(Ordering::SeqCst)
    }

    async fn woken(&self) {
        poll_fn(|context| {
            self.driver.register(context.waker());
            if self.is_woken() {
                Poll::Ready(())
            } else {
                Poll::Pending
            }
        })
        .await;
    }
}

/// When the driver has to look again even if nothing wakes it.
#[derive(Default)]
struct Timers {
    patience_ends: Option<Instant>,
    next_look: Option<Instant>,
}

impl Run {
    fn poll_handler<F: Future>(&self, handler: Pin<&mut F>, waker: &Waker) -> Poll<F::Output> {
        let mut context = Context::from_waker(waker);
        CURRENT.sync_scope(self.place(ROOT), || handler.poll(&mut context))
    }

    /// Polls a handler once. Most end at once, and then need none of what [`drive`](Self::drive)
    /// sets up.
    pub(crate) fn poll_once<F: Future>(&self, handler: Pin<&mut F>) -> Option<F::Output> {
        match self.poll_handler(handler, Waker::noop()) {
            Poll::Ready(output) => Some(output),
            Poll::Pending => None,
        }
    }

    /// Polls a handler until it returns, or fails once its turn is over, as when it is suspended.
    /// `may_linger` says whether a flow that waits may keep its place for now.
    pub(crate) async fn drive<F: Future>(
        &self,
        mut handler: Pin<&mut F>,
        may_linger: impl Fn() -> bool,
    ) -> Result<F::Output, Error> {
        self.handle.commit();
        // Only a handler that has paused is driven.
        self.in_turn(|turn| turn.is_alone = false)?;
        let wakes = Arc::new(HandlerWaker::default());
        let waker = Waker::from(wakes.clone());
        waker.wake_by_ref();
        let mut timers = Timers::default();
        let mut has_yielded = false;
        loop {
            if wakes.is_woken.swap(false, Ordering::SeqCst) {
                self.check_running()?;
                if let Poll::Ready(output) = self.poll_handler(handler.as_mut(), &waker) {
                    return Ok(output);
                }
                has_yielded = false;
            }
            // Out of budget, tokio's own futures are pending although they could go on.
            if !coop::has_budget_remaining() {
                yield_now().await;
                continue;
            }

            let changed = pin!(self.handle.turn_changed.notified());
            let mut command = self.next_command(wakes.is_woken(), has_yielded)?;
            if command == Command::Follow(Next::Suspend)
                && may_linger()
                && self.change(|turn, log| turn.linger(log))?
            {
                command = Command::Follow(Next::Continue);
            }
            match command {
                Command::EndWaits { reads_inbox } => self.end_waits(reads_inbox).await?,
                Command::Follow(Next::Deliver(id)) => {
                    timers.patience_ends = None;
                    self.wake_action(id);
                    coop::consume_budget().await;
                }
                // tokio puts off the wake of a future that yields, until we have yielded too.
                Command::Follow(Next::Suspend) => {
                    yield_now().await;
                    has_yielded = true;
                }
                _ if wakes.is_woken() => yield_now().await,
                Command::Follow(next) => {
                    self.set_timers(&mut timers, next == Next::Blocked);
                    tokio::select! {
                        biased;
                        () = wakes.woken() => {}
                        () = changed => {}
                        () = self.await_timers(&mut timers) => {}
                    }
                }
            }
        }
    }

    fn check_running(&self) -> Result<(), Error> {
        if self.is_over() {
            Err(super::run::turn_is_over())
        } else {
            Ok(())
        }
    }

    /// With `may_suspend`, a turn that can be suspended is.
    fn next_command(&self, is_woken: bool, may_suspend: bool) -> Result<Command, Error> {
        let command = self.change(|turn, log| {
            let command = turn.next(log, is_woken);
            if may_suspend && command == Command::Follow(Next::Suspend) {
                turn.suspend(log)?;
                return Err(super::run::turn_is_over());
            }
            Ok(command)
        })?;
        if command.is_err() {
            self.handle.commit();
        }
        command
    }

    fn wake_action(&self, id: ActionId) {
        if let Some(waker) = self.handle.change_untimed(|inner| inner.wakers.remove(&id)) {
            waker.wake();
        }
    }

    async fn end_waits(&self, reads_inbox: bool) -> Result<(), Error> {
        match self.handle.news(reads_inbox).await {
            Ok(news) => self.change(|turn, log| turn.end_waits(log, news.inbox, news.now))?,
            // The task is recovered once the store is back, as after a failed commit.
            Err(error) => self.handle.fail(error),
        }
        self.handle.commit();
        Ok(())
    }

    fn set_timers(&self, timers: &mut Timers, is_blocked: bool) {
        if !is_blocked {
            timers.patience_ends = None;
        } else if timers.patience_ends.is_none() {
            timers.patience_ends = Some(Instant::now() + PATIENCE);
        }
        let pause = self
            .handle
            .look(|state| state.running()?.next_look(state.log()));
        timers.next_look = pause.map(|pause| {
            let wanted = Instant::now() + pause.min(LOOK_EVERY);
            timers
                .next_look
                .map_or(wanted, |planned| planned.min(wanted))
        });
    }

    async fn await_timers(&self, timers: &mut Timers) {
        let Some(first) = [timers.patience_ends, timers.next_look]
            .into_iter()
            .flatten()
            .min()
        else {
            return pending().await;
        };
        sleep_until(first).await;
        if timers.patience_ends.take_if(|end| *end == first).is_some() {
            let _ = self.in_turn(|turn| turn.replay().stop_keeping_order());
        }
        if timers.next_look.take_if(|look| *look == first).is_some() {
            self.handle.nudge();
        }
    }
}
