//! Making a large entry small, so that one upload does not slow all later turns.

use super::compose::{cut, is_for_model};
use crate::handler::file::File;
use crate::llm::wording::mention;
use crate::log::record::{Received, Record, Status};
use crate::protocol::message::Message;
use crate::protocol::part::Part;

/// A store is asked to leave out entries whose JSON is larger.
pub(super) const LARGE_ENTRY: usize = 1 << 20;
/// Later turns still see this much of an entry's images and PDFs. It is Claude's limit for one.
const KEPT_FILES: usize = 5 << 20;
/// Text is kept whole up to the first size, and beyond that cut to the second.
const LONGEST_WHOLE_TEXT: usize = 2 << 20;
const KEPT_TEXT: usize = 256 << 10;

/// Whether a store may leave it out. Base64 makes a file a third larger.
pub(super) fn is_large(record: &Record) -> bool {
    record.weight() > LARGE_ENTRY / 4 * 3
}

/// Whether later turns would gain by reading this outline in place of its entry.
pub(super) fn is_worth_keeping(outline: &Record) -> bool {
    outline.weight() < LARGE_ENTRY / 2
}

/// What the prompts of later turns have of a record.
pub(super) fn outline_of(record: &Record) -> Record {
    match record {
        Record::Message(received) => Record::Message(Box::new(Received {
            message: Message::new(shrink(&received.message.parts)),
            ..Received::default()
        })),
        Record::Status(status) => Record::Status(Status {
            question: status.question.clone(),
            refuses: status.refuses,
            ..Status::new(status.state, shrink(status.parts()))
        }),
        Record::Artifact { id, parts } => Record::Artifact {
            id: id.clone(),
            parts: shrink_with(parts, 0),
        },
        Record::ToolResult {
            id,
            output,
            files,
            is_error,
        } => {
            let mut output = cut(output, KEPT_TEXT).into_owned();
            let mut files = shrink(files);
            for named in files.extract_if(.., |part| !part.is_file()) {
                output.push('\n');
                output.push_str(named.as_text().unwrap_or_default());
            }
            Record::ToolResult {
                id: id.clone(),
                output,
                files,
                is_error: *is_error,
            }
        }
        Record::Step { .. } | Record::Note(_) | Record::Signal(_) | Record::RemoteCall(_) => {
            Record::Note(().into())
        }
        other => other.clone(),
    }
}

fn shrink(parts: &[Part]) -> Vec<Part> {
    shrink_with(parts, KEPT_FILES)
}

fn shrink_with(parts: &[Part], mut room_for_files: usize) -> Vec<Part> {
    let mut kept = Vec::new();
    for part in parts {
        if let Some(text) = part.readable() {
            let is_too_long = text.len() > LONGEST_WHOLE_TEXT;
            kept.push(Part::text(if is_too_long {
                cut(&text, KEPT_TEXT)
            } else {
                text
            }));
        } else if let Some(file) = File::all_in(std::slice::from_ref(part)).next() {
            let bytes = file.bytes().map_or(0, <[u8]>::len);
            if is_for_model(&file) && bytes <= room_for_files {
                room_for_files -= bytes;
                kept.push(part.clone());
            } else {
                kept.push(Part::text(mention(&file)));
            }
        }
    }
    kept
}
