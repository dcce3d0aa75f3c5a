//! OpenAI's Responses API, for an organization that may not see summaries of reasoning.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::{Reply, Verdict, demand, fields, is_identifier, list, text};

const OPTIONAL: &str = "include instructions max_output_tokens metadata parallel_tool_calls \
                        prompt_cache_key reasoning service_tier store temperature text tool_choice \
                        tools top_p truncation";
const IMAGES: [&str; 4] = ["jpeg", "png", "gif", "webp"];

pub fn error(status: u16, message: &str) -> Value {
    let kind = match status {
        429 => "tokens",
        500.. => "server_error",
        _ => "invalid_request_error",
    };
    json!({ "error": { "message": message, "type": kind, "param": null, "code": null } })
}

fn response(status: &str, output: &[Value]) -> Value {
    json!({ "id": "resp_1", "model": "any", "status": status, "output": output, "error": null })
}

pub fn failed(code: &str, message: &str) -> Value {
    let mut response = response("failed", &[]);
    response["error"] = json!({ "code": code, "message": message });
    json!({ "type": "response.failed", "response": response })
}

pub fn events(reply: &Reply<'_>, request: &Value) -> Vec<Value> {
    // Each item with its deltas.
    let mut items = Vec::new();
    let mut reasoning = json!({ "type": "reasoning", "id": "rs_1", "summary": [] });
    if list(&request["include"]).contains(&json!("reasoning.encrypted_content")) {
        reasoning["encrypted_content"] = format!("{}-whole", reply.seal).into();
    }
    items.push((reasoning, Vec::new()));
    if !reply.words.is_empty() {
        let content = json!([{ "type": "output_text", "text": reply.words.concat() }]);
        let delta = |word| json!({ "type": "response.output_text.delta", "delta": word });
        let message = json!({ "type": "message", "role": "assistant", "content": content });
        items.push((message, reply.words.iter().map(delta).collect()));
    }
    for (place, (name, arguments)) in reply.calls.iter().enumerate() {
        let arguments = arguments.to_string();
        let call = json!({
            "type": "function_call",
            "id": format!("fc_{place}"),
            "call_id": format!("call_{}_{place}", reply.number),
            "name": name,
            "arguments": arguments,
        });
        let delta = json!({ "type": "response.function_call_arguments.delta", "delta": arguments });
        items.push((call, vec![delta]));
    }

    let created = response("in_progress", &[]);
    let mut events = vec![json!({ "type": "response.created", "response": created })];
    let mut output = Vec::new();
    for (index, (item, mut steps)) in items.into_iter().enumerate() {
        // An item's content is whole only once it is done.
        let mut begun = item.clone();
        for field in ["encrypted_content", "arguments"] {
            if let Some(content) = begun.get_mut(field) {
                *content = "".into();
            }
        }
        steps.insert(
            0,
            json!({ "type": "response.output_item.added", "item": begun }),
        );
        steps.push(json!({ "type": "response.output_item.done", "item": item }));
        for mut step in steps {
            step["output_index"] = index.into();
            events.push(step);
        }
        output.push(item);
    }
    let mut completed = response("completed", &output);
    completed["usage"] = json!({
        "input_tokens": 100,
        "input_tokens_details": { "cached_tokens": 60, "cache_write_tokens": 30 },
        "output_tokens": 30,
        "output_tokens_details": { "reasoning_tokens": 20 },
        "total_tokens": 130,
    });
    events.push(json!({ "type": "response.completed", "response": completed }));
    events
}

pub fn check(request: &Value, seal: &str) -> Verdict {
    fields(request, "model input stream", OPTIONAL)?;
    demand(request["model"] == "any", "The model does not exist.")?;
    let unverified = "Your organization must be verified to generate reasoning summaries.";
    demand(request["reasoning"]["summary"].is_null(), unverified)?;
    for tool in list(&request["tools"]) {
        fields(tool, "type name parameters strict", "description")?;
        demand(is_identifier(text(&tool["name"])), "Invalid 'tools.name'")?;
        check_strictness(tool, &tool["parameters"])?;
    }
    let has_tools = !list(&request["tools"]).is_empty();
    let has_choice = request.get("tool_choice").is_some();
    demand(has_tools || !has_choice, "'tool_choice' needs 'tools'")?;
    if let Some(format) = request["text"].get("format") {
        fields(format, "type name schema", "strict description")?;
        check_strictness(format, &format["schema"])?;
    }
    check_input(list(&request["input"]), seal)
}

fn check_strictness(holder: &Value, schema: &Value) -> Verdict {
    let is_closed = schema["additionalProperties"] == false;
    let message = "Invalid schema: 'additionalProperties' is required to be false.";
    demand(holder["strict"] != true || is_closed, message)
}

fn check_input(input: &[Value], seal: &str) -> Verdict {
    let mut all_ids = HashSet::new();
    let mut open = HashSet::new();
    for item in input {
        let id = text(&item["call_id"]);
        match item["type"].as_str().unwrap_or("message") {
            "message" => {
                demand(open.is_empty(), "No tool output found for function call.")?;
                fields(item, "role content", "type phase")?;
                for piece in list(&item["content"]) {
                    check_piece(piece, text(&item["role"]))?;
                }
            }
            // The SDK's type demands an id, which the server needs only to look an item up.
            "reasoning" => {
                fields(item, "type summary encrypted_content", "id")?;
                let is_valid = item["encrypted_content"] == format!("{seal}-whole");
                demand(is_valid, "The encrypted content could not be verified.")?;
            }
            "function_call" => {
                fields(item, "type call_id name arguments", "")?;
                demand((1..=64).contains(&id.len()), "Invalid 'call_id': length")?;
                demand(is_identifier(text(&item["name"])), "Invalid 'name'")?;
                demand(
                    item["arguments"].is_string(),
                    "Invalid type for 'arguments'",
                )?;
                demand(all_ids.insert(id), "Duplicate item found with this id.")?;
                open.insert(id);
            }
            "function_call_output" => {
                fields(item, "type call_id output", "")?;
                demand(
                    open.remove(id),
                    "No tool call found for function call output.",
                )?;
            }
            other => return Err(format!("Invalid value: '{other}'.")),
        }
    }
    demand(open.is_empty(), "No tool output found for function call.")
}

fn check_piece(piece: &Value, role: &str) -> Verdict {
    match (role, text(&piece["type"])) {
        ("assistant", "output_text") | ("user", "input_text") => fields(piece, "type text", ""),
        ("user", "input_image") => {
            let url = text(&piece["image_url"]);
            let is_inline = |kind: &&str| url.starts_with(&format!("data:image/{kind};base64,"));
            let is_valid = url.starts_with("https://") || IMAGES.iter().any(is_inline);
            demand(is_valid, "The image data does not represent a valid image.")?;
            fields(piece, "type image_url detail", "")
        }
        ("user", "input_file") => {
            let is_pdf = text(&piece["file_data"]).starts_with("data:application/pdf;base64,");
            demand(is_pdf, "Invalid file data: unsupported MIME type.")?;
            fields(piece, "type filename file_data", "")
        }
        (_, other) => Err(format!("Invalid value: '{other}'.")),
    }
}
