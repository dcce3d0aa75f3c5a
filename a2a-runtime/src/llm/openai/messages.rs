//! A prompt's messages as a request has them.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};

use serde::{Serialize, Serializer};
use serde_json::{Map, Value, json};

use super::quirks::Quirk;
use crate::handler::file::File;
use crate::llm::model::CALL_ID_LENGTH;
use crate::llm::wording::{self, FILES_OF_TOOLS, NO_SIGNATURE};
use crate::llm::{PromptMessage, ProviderData, ToolCall, ToolSpec};
use crate::protocol::json::{self, LongText};
use crate::protocol::part::to_base64;

/// What a model sent beside the standard fields, and takes back.
type OwnFields = Map<String, Value>;

#[derive(Default, Serialize)]
pub(super) struct Message<'a> {
    role: &'static str,
    /// Null beside calls with no text, as OpenAI itself sends it.
    content: Option<Content<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<Call<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_call_id: Option<Cow<'a, str>>,
    #[serde(flatten)]
    own: OwnFields,
}

enum Content<'a> {
    Text(Cow<'a, str>),
    Pieces(Vec<Value>),
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Call<'a> {
    id: Cow<'a, str>,
    function: CalledFunction<'a>,
    #[serde(flatten)]
    own: OwnFields,
}

#[derive(Serialize)]
struct CalledFunction<'a> {
    name: Cow<'a, str>,
    arguments: &'a str,
    #[serde(flatten)]
    own: OwnFields,
}

impl Serialize for Content<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Text(text) => LongText(text).serialize(serializer),
            Self::Pieces(pieces) => pieces.serialize(serializer),
        }
    }
}

impl<'a> Message<'a> {
    fn new(role: &'static str, content: Content<'a>) -> Self {
        Self {
            role,
            content: Some(content),
            ..Self::default()
        }
    }
}

pub(super) struct Encoder<'a> {
    /// The name under which the model's own provider data is kept.
    pub(super) model: &'a str,
    pub(super) quirks: &'a BTreeSet<Quirk>,
    pub(super) tools: &'a [ToolSpec],
}

impl<'a> Encoder<'a> {
    pub(super) fn messages(&self, messages: &'a [PromptMessage]) -> Vec<Message<'a>> {
        let is_result = |message: &PromptMessage| matches!(message, PromptMessage::Tool { .. });
        let mut encoded = Vec::with_capacity(messages.len());
        for group in messages.chunk_by(|a, b| is_result(a) && is_result(b)) {
            encoded.extend(group.iter().map(|message| self.message(message)));
            if is_result(&group[0]) {
                encoded.extend(self.files_of_results(group));
            }
        }
        if self.quirks.contains(&Quirk::RefusesSystemRole) {
            move_system_to_user(&mut encoded);
        }
        if self.quirks.contains(&Quirk::NeedsPlainCallIds) {
            number_calls(&mut encoded);
        }
        encoded
    }

    fn message(&self, message: &'a PromptMessage) -> Message<'a> {
        match message {
            PromptMessage::System(text) => Message::new("system", Content::Text(text.into())),
            PromptMessage::User { text, files } => user(text, files),
            PromptMessage::Assistant {
                text,
                calls,
                provider_data,
            } => self.assistant(text, calls, provider_data.as_ref()),
            PromptMessage::Tool {
                call_id,
                output,
                is_error,
                ..
            } => {
                let content = Content::Text(wording::labelled_output(output, *is_error));
                Message {
                    tool_call_id: Some(call_id.into()),
                    ..Message::new("tool", content)
                }
            }
        }
    }

    /// Only a user's message can hold files, and Mistral takes none straight after a tool's.
    fn files_of_results(&self, results: &[PromptMessage]) -> Vec<Message<'a>> {
        let files = results.iter().flat_map(PromptMessage::files);
        let files: Vec<File> = files.cloned().collect();
        if files.is_empty() {
            return Vec::new();
        }
        let bridge = self.assistant("The results come with files.", &[], None);
        vec![bridge, user(FILES_OF_TOOLS, &files)]
    }

    fn assistant(
        &self,
        text: &'a str,
        calls: &'a [ToolCall],
        data: Option<&ProviderData>,
    ) -> Message<'a> {
        let mut own = self.own_fields(data);
        let content = match own.remove("content") {
            // The reply's thinking came as pieces of its content.
            Some(Value::Array(mut pieces)) => {
                pieces.extend(text_piece(text));
                Some(Content::Pieces(pieces))
            }
            _ if text.is_empty() && !calls.is_empty() => None,
            _ => Some(Content::Text(text.into())),
        };
        if self.quirks.contains(&Quirk::NeedsReasoningContent)
            && own.get("reasoning_content").is_none_or(Value::is_null)
        {
            // Some servers take an empty string for a missing one.
            own.insert("reasoning_content".into(), " ".into());
        }
        let mut tool_calls: Vec<_> = calls.iter().map(|call| self.call(call)).collect();
        // Gemini signs only the first call of a reply.
        if self.quirks.contains(&Quirk::NeedsThoughtSignature)
            && let Some(first) = tool_calls.first_mut()
        {
            let unsigned = json!({ "google": { "thought_signature": NO_SIGNATURE } });
            first.own.entry("extra_content").or_insert(unsigned);
        }
        Message {
            role: "assistant",
            content,
            tool_calls,
            tool_call_id: None,
            own: without(own, &["role", "tool_calls"]),
        }
    }

    fn call(&self, call: &'a ToolCall) -> Call<'a> {
        let mut own = self.own_fields(call.provider_data.as_ref());
        let of_function = match own.remove("function") {
            Some(Value::Object(fields)) => fields,
            _ => OwnFields::new(),
        };
        let function = CalledFunction {
            name: wording::tool_name(&call.name, self.tools),
            arguments: object_or_empty(&call.arguments),
            own: without(of_function, &["name", "arguments"]),
        };
        Call {
            id: call.id.as_str().into(),
            function,
            own: without(own, &["id", "type"]),
        }
    }

    fn own_fields(&self, data: Option<&ProviderData>) -> OwnFields {
        let own = data.and_then(|data| data.for_model(self.model)?.as_object());
        let mut fields = own.cloned().unwrap_or_default();
        fields.retain(|name, _| !self.quirks.contains(&Quirk::RefusesEcho(name.clone())));
        fields
    }
}

/// A model that wraps ours can make up provider data, and no field may go out twice.
fn without(mut fields: OwnFields, ours: &[&str]) -> OwnFields {
    fields.retain(|name, _| !ours.contains(&name.as_str()));
    fields
}

/// Some servers parse the arguments again, and refuse the whole prompt if they cannot.
fn object_or_empty(arguments: &str) -> &str {
    if json::value_in(arguments).is_ok_and(|it| it.is_object()) {
        arguments
    } else {
        "{}"
    }
}

fn user<'a>(text: &'a str, files: &[File]) -> Message<'a> {
    let text = wording::text_with_files(text, files);
    let mut pieces: Vec<Value> = files.iter().filter_map(file_piece).collect();
    // A server without vision takes only a string.
    if pieces.is_empty() {
        return Message::new("user", Content::Text(text));
    }
    pieces.splice(..0, text_piece(&text));
    Message::new("user", Content::Pieces(pieces))
}

/// Claude refuses a piece with no text.
fn text_piece(text: &str) -> Option<Value> {
    (!text.is_empty()).then(|| json!({ "type": "text", "text": text }))
}

/// The API takes images, inline or by address, and inline PDFs.
fn file_piece(file: &File) -> Option<Value> {
    let data_url = || {
        let media_type = file.media_type().to_ascii_lowercase();
        let encoded = to_base64(file.bytes()?);
        Some(format!("data:{media_type};base64,{encoded}"))
    };
    if wording::is_image(file) {
        let url = file.url().map(String::from).or_else(data_url)?;
        return Some(json!({ "type": "image_url", "image_url": { "url": url } }));
    }
    if wording::is_pdf(file) {
        let name = file.name().unwrap_or("document.pdf");
        let file = json!({ "filename": name, "file_data": data_url()? });
        return Some(json!({ "type": "file", "file": file }));
    }
    None
}

/// Puts the instructions at the start of the first user's message.
fn move_system_to_user(messages: &mut Vec<Message<'_>>) {
    let [system, next, ..] = &mut messages[..] else {
        return;
    };
    let ("system", Some(Content::Text(instructions)), "user") =
        (system.role, &system.content, next.role)
    else {
        return;
    };
    match &mut next.content {
        Some(Content::Text(text)) => *text = format!("{instructions}\n\n{text}").into(),
        Some(Content::Pieces(pieces)) => drop(pieces.splice(..0, text_piece(instructions))),
        None => {}
    }
    messages.remove(0);
}

/// Names each call by its place, so that a prompt that grows keeps its cached start.
fn number_calls(messages: &mut [Message<'_>]) {
    let mut count = 0;
    let mut new_ids = HashMap::new();
    for message in messages {
        if let Some(id) = &mut message.tool_call_id
            && let Some(new_id) = new_ids.get(id)
        {
            id.clone_from(new_id);
        }
        for call in &mut message.tool_calls {
            count += 1;
            let new_id = Cow::from(format!("{count:0CALL_ID_LENGTH$}"));
            let old_id = std::mem::replace(&mut call.id, new_id.clone());
            new_ids.insert(old_id, new_id);
        }
    }
}
