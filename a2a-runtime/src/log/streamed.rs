//! The text of a streamed answer, from chunks of which a rerun may have taken some back.

use std::sync::Arc;

use super::entry::LogEntry;
use super::record::Record;

/// What is left of one chunk.
pub(crate) struct StandingChunk<'a> {
    /// Its place among the entries.
    pub(crate) number: usize,
    pub(crate) artifact: &'a str,
    pub(crate) text: &'a str,
    /// It replaced all chunks before it, which is how format 1 took text back.
    pub(crate) is_rewrite: bool,
}

/// The chunks that have text which was not taken back, oldest first.
pub(crate) fn standing_chunks(entries: &[Arc<LogEntry>]) -> Vec<StandingChunk<'_>> {
    let mut chunks: Vec<StandingChunk<'_>> = Vec::new();
    for (number, entry) in entries.iter().enumerate() {
        let Record::Chunk {
            artifact,
            text,
            append,
            retracts,
        } = &entry.record
        else {
            continue;
        };
        for retraction in retracts {
            let target = number.checked_sub(retraction.back);
            if let Ok(place) = chunks.binary_search_by_key(&target, |chunk| Some(chunk.number)) {
                let cut = &mut chunks[place].text;
                *cut = &cut[..cut.floor_char_boundary(retraction.keep)];
            }
        }
        if !retracts.is_empty() {
            continue;
        }
        let mut is_rewrite = false;
        while !append && chunks.pop_if(|last| last.artifact == artifact).is_some() {
            is_rewrite = true;
        }
        chunks.push(StandingChunk {
            number,
            artifact,
            text,
            is_rewrite,
        });
    }
    chunks.retain(|chunk| !chunk.text.is_empty());
    chunks
}

/// The text streamed into an artifact so far, unless it is longer than `limit`.
pub(crate) fn streamed_text(entries: &[Arc<LogEntry>], id: &str, limit: usize) -> Option<String> {
    let mut chunks = Vec::new();
    let mut bytes = 0;
    for entry in entries.iter().rev() {
        if let Record::Chunk {
            artifact,
            text,
            append,
            ..
        } = &entry.record
            && artifact == id
        {
            bytes += text.len();
            if bytes > limit {
                return None;
            }
            chunks.push(text.as_str());
            if !append {
                break;
            }
        }
    }
    chunks.reverse();
    Some(chunks.concat())
}
