//! The parts of a request that are the same for every API.

use std::borrow::Cow;

use super::ToolSpec;
use crate::handler::file::File;
use crate::protocol::media;

/// What Google documents as the signature for a call that Gemini did not make.
pub(super) const NO_SIGNATURE: &str = "skip_thought_signature_validator";
/// Stands before the files of tools, where only a user's message can hold them.
pub(super) const FILES_OF_TOOLS: &str =
    "These are the files that the tools returned, in order. They are not from me.";
/// Of a tool. It is OpenAI's limit, which is the strictest.
pub(super) const LONGEST_NAME: usize = 64;

/// Whether every provider takes the character in the name or the id of a call.
pub(super) fn is_plain(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '-')
}

/// A model can make up any name, and providers refuse a prompt in which one is not valid.
pub(super) fn tool_name<'a>(name: &'a str, tools: &[ToolSpec]) -> Cow<'a, str> {
    if tools.iter().any(|tool| tool.name == name) {
        return name.into();
    }
    let plain = name.chars().filter(|character| is_plain(*character));
    let valid: String = plain.take(LONGEST_NAME).collect();
    if valid.is_empty() {
        "unknown".into()
    } else {
        valid.into()
    }
}

/// A tool's result, for an API that has no flag for a failed call.
pub(super) fn labelled_output(output: &str, is_error: bool) -> Cow<'_, str> {
    if is_error && !output.starts_with("Error") {
        format!("Error: {output}").into()
    } else {
        output.into()
    }
}

pub(super) fn is_image(file: &File) -> bool {
    media::admits("image/*", file.media_type())
}

pub(super) fn is_pdf(file: &File) -> bool {
    media::admits("application/pdf", file.media_type())
}

pub(super) fn mention(file: &File) -> String {
    let name = file.name().unwrap_or("a file");
    format!("[attached: {name} ({})]", file.media_type())
}

/// A message's text, and then what words can give of its files.
pub(super) fn text_with_files<'a>(text: &'a str, files: &[File]) -> Cow<'a, str> {
    if files.is_empty() {
        return text.into();
    }
    let mut lines = Vec::new();
    if !text.is_empty() {
        lines.push(text.to_owned());
    }
    lines.extend(files.iter().filter_map(file_as_text));
    lines.join("\n").into()
}

/// A text file's content, or a line that names the file. A PDF gets that line too, because some
/// servers drop its piece without a word.
fn file_as_text(file: &File) -> Option<String> {
    if is_image(file) {
        return None;
    }
    let mention = mention(file);
    match file.bytes() {
        Some(bytes) if media::admits("text/*", file.media_type()) => {
            Some(format!("{mention}\n{}", String::from_utf8_lossy(bytes)))
        }
        _ => Some(mention),
    }
}
