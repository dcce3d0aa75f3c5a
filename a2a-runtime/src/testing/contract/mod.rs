//! The contract of [`Store`], as checks that any implementation can be put through.

mod admin;
mod chunks;
mod logs;
mod parts;
mod queries;
mod replicas;
mod subject;
mod wakeups;
mod webhooks;

use std::sync::Arc;

use self::subject::{Checked, Subject};
use crate::error::{Error, FailureKind};
use crate::store::Store;

/// Checks that a store of your own keeps the contract of [`Store`] and of each job that it offers.
///
/// It calls `open` once, and for a store that replicas share a second time, for another replica of
/// the same data. It leaves tasks behind, under agent ids of its own, so give it a throwaway
/// store. It cannot check that a write outlives a crash.
///
/// ```
/// use a2a_runtime::{Limits, store, testing::check_store};
///
/// # #[tokio::main] async fn main() -> a2a_runtime::Result<()> {
/// check_store(async || store::open("memory", &Limits::default()).await).await?;
/// # Ok(()) }
/// ```
///
/// # Errors
///
/// The error of `open`, or one whose source names the first rule that the store broke.
pub async fn check_store(
    mut open: impl AsyncFnMut() -> Result<Arc<dyn Store>, Error>,
) -> Result<(), Error> {
    let store = open().await?;
    let mut outcome = check_alone(&*store).await;
    if outcome.is_ok() && store.replicas().is_some() {
        let other = open().await?;
        outcome = replicas::check(&*store, &*other).await;
        other.close().await;
    }
    store.close().await;
    outcome.map_err(|cause| {
        let message = format!("the store ({}) breaks its contract", store.describe());
        Error::caused(FailureKind::Store, message, cause)
    })
}

async fn check_alone(store: &dyn Store) -> Checked {
    let fresh = || Subject::new(store);
    logs::check_clock(store)?;
    logs::check_round_trip(fresh()).await?;
    logs::check_conflicts(fresh()).await?;
    logs::check_racing_appends(fresh()).await?;
    chunks::check_chunks(fresh()).await?;
    queries::check_lists(fresh()).await?;
    queries::check_totals(fresh()).await?;
    queries::check_conversations(fresh()).await?;
    queries::check_resend_keys(fresh()).await?;
    queries::check_abandoned(fresh()).await?;
    queries::check_expiry(fresh()).await?;
    parts::check_parts(fresh()).await?;
    parts::check_page_bytes(fresh()).await?;
    admin::check_search(fresh()).await?;
    admin::check_erasure(fresh()).await?;
    wakeups::check_timers(fresh()).await?;
    wakeups::check_skipped_owners(fresh()).await?;
    wakeups::check_inbox(fresh()).await?;
    wakeups::check_racing_signals(fresh()).await?;
    if let Some(webhooks) = store.webhooks() {
        webhooks::check_registration(fresh(), webhooks).await?;
        webhooks::check_claims(fresh(), webhooks).await?;
        webhooks::check_owed(fresh(), webhooks).await?;
    }
    Ok(())
}
