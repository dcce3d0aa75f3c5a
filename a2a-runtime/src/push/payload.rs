//! What a webhook is told of an entry.

use std::iter;

use crate::log::entry::{LogEntry, TaskLog};
use crate::log::events::events;
use crate::log::fold::{View, fold};
use crate::log::record::Record;
use crate::log::streamed::streamed_text;
use crate::protocol::json;
use crate::protocol::legacy::Legacy;
use crate::store::Webhook;

type Bodies = Box<dyn Iterator<Item = Vec<u8>> + Send>;

/// Whether telling of these entries repeats what came before them.
pub(super) fn needs_earlier_entries(webhook: &Webhook, news: &TaskLog) -> bool {
    let mut records = news.entries.iter().map(|entry| &entry.record);
    webhook.legacy || records.any(|record| matches!(record, Record::Close { .. }))
}

/// What is posted for the entry at this place.
pub(super) fn bodies(webhook: &Webhook, log: &TaskLog, place: usize) -> Bodies {
    let entries = &log.entries[..=place];
    // A receiver of A2A 0.3 expects the whole task each time.
    if webhook.legacy {
        let task = fold(&log.info, entries, View::WHOLE);
        return Box::new(iter::once(json::to_vec(&Legacy(&task))));
    }
    let events = match &log.entries[place].record {
        // Chunks are not pushed, so the end of a streamed answer brings it as a whole artifact.
        Record::Close { artifact } => {
            let text = streamed_text(entries, artifact, usize::MAX).unwrap_or_default();
            let whole = Record::Artifact {
                id: artifact.clone(),
                parts: vec![text.into()],
            };
            let entry = LogEntry::new(log.info.created, Default::default(), whole);
            events(&log.info, &[entry.into()])
        }
        _ => events(&log.info, entries),
    };
    Box::new(events.map(|event| json::to_vec(&event)))
}
