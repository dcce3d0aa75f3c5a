//! A store that halts at chosen commits, so that a test can kill its process exactly there.

use std::future::pending;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use a2a_runtime::Store;
use a2a_runtime::store::{Append, Pending};

use crate::wrapper::{Wrapped, Wrapper};

pub struct Halting {
    store: Arc<dyn Store>,
    points: AtomicUsize,
    halts_at: Range<usize>,
}

impl Halting {
    /// Point `2n` is before commit number n, and `2n+1` after it.
    pub fn new(store: Arc<dyn Store>, halts_at: Range<usize>) -> Wrapped<Self> {
        Wrapped(Self {
            store,
            points: AtomicUsize::new(0),
            halts_at,
        })
    }

    async fn pass_point(&self) {
        let point = self.points.fetch_add(1, Ordering::SeqCst);
        if self.halts_at.contains(&point) {
            eprintln!("halted");
            pending::<()>().await;
        }
    }
}

impl Wrapper for Halting {
    fn inner(&self) -> &dyn Store {
        &*self.store
    }

    fn append(&self, append: Append) -> Pending<'_, ()> {
        Box::pin(async {
            self.pass_point().await;
            let outcome = self.store.append(append).await;
            self.pass_point().await;
            outcome
        })
    }
}
