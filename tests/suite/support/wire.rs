//! A2A as plain JSON over HTTP, with none of the product's own types.

use std::time::Duration;

use reqwest::header::HeaderMap;
use reqwest::{Method, RequestBuilder, Response};
use serde_json::{Value, json};

use super::eventually;

/// Keep-alives would otherwise feed a call that never ends for ever.
const LONGEST_CALL: Duration = Duration::from_secs(300);

#[derive(Clone)]
pub struct Wire {
    pub base: String,
    pub invoke: String,
    http: reqwest::Client,
    headers: HeaderMap,
}

pub fn uuid() -> String {
    uuid::Uuid::new_v4().to_string()
}

pub fn says(text: &str) -> Value {
    with_parts(json!([{ "text": text }]))
}

pub fn with_parts(parts: Value) -> Value {
    json!({ "messageId": uuid(), "role": "ROLE_USER", "parts": parts })
}

pub fn with(mut object: Value, key: &str, value: impl Into<Value>) -> Value {
    object[key] = value.into();
    object
}

pub fn for_skill(skill: &str, data: Value) -> Value {
    with(
        with_parts(json!([{ "data": data }])),
        "metadata",
        json!({ "skillId": skill }),
    )
}

pub fn answering(task: &Value, text: &str) -> Value {
    with(says(text), "taskId", task["id"].clone())
}

pub fn following(task: &Value, text: &str) -> Value {
    with(says(text), "contextId", task["contextId"].clone())
}

/// Without the prefix, as in `COMPLETED`.
pub fn state(task: &Value) -> &str {
    task["status"]["state"]
        .as_str()
        .unwrap_or_else(|| panic!("no task: {task}"))
        .trim_start_matches("TASK_STATE_")
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub fn text_of(holder: &Value) -> String {
    items(&holder["parts"])
        .iter()
        .filter_map(|part| part["text"].as_str())
        .collect()
}

pub fn output(task: &Value) -> String {
    items(&task["artifacts"]).iter().map(text_of).collect()
}

pub fn status_text(task: &Value) -> String {
    text_of(&task["status"]["message"])
}

pub fn counted(chunks: usize) -> String {
    (0..chunks).map(|chunk| format!("{chunk},")).collect()
}

/// The text that a client has after these events of one artifact.
pub fn assembled(events: &[Value]) -> String {
    events.iter().fold(String::new(), |text, event| {
        match (event.get("task"), event.get("artifactUpdate")) {
            (Some(task), _) => output(task),
            (_, Some(update)) if update["append"] == true => text + &text_of(&update["artifact"]),
            (_, Some(update)) => text_of(&update["artifact"]),
            _ => text,
        }
    })
}

pub fn last_state(events: &[Value]) -> &str {
    state(&events.last().unwrap()["statusUpdate"])
}

impl Wire {
    pub fn new(base: &str) -> Self {
        Self::trusting(base, &[])
    }

    pub fn trusting(base: &str, roots: &[reqwest::Certificate]) -> Self {
        let http = reqwest::Client::builder()
            .no_proxy()
            .timeout(LONGEST_CALL)
            .tls_certs_only(roots.to_vec())
            .build()
            .unwrap();
        Self {
            base: base.into(),
            invoke: format!("{base}/invoke"),
            http,
            headers: HeaderMap::new(),
        }
    }

    pub fn header(&self, name: &'static str, value: &str) -> Self {
        let mut wire = self.clone();
        wire.headers.insert(name, value.parse().unwrap());
        wire
    }

    pub fn bearer(&self, token: &str) -> Self {
        self.header("authorization", &format!("Bearer {token}"))
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http
            .request(method, format!("{}{path}", self.base))
            .headers(self.headers.clone())
    }

    pub async fn fetch(&self, path: &str) -> Response {
        self.request(Method::GET, path).send().await.unwrap()
    }

    pub async fn card(&self) -> Value {
        self.header("a2a-version", "1.0")
            .fetch("/.well-known/agent-card.json")
            .await
            .json()
            .await
            .unwrap()
    }

    pub async fn try_post(&self, body: impl Into<reqwest::Body>) -> reqwest::Result<Response> {
        let request = self
            .http
            .post(&self.invoke)
            .header("content-type", "application/json");
        request
            .headers(self.headers.clone())
            .body(body)
            .send()
            .await
    }

    pub async fn post(&self, body: impl Into<reqwest::Body>) -> Value {
        self.try_post(body).await.unwrap().json().await.unwrap()
    }

    pub async fn try_call(&self, method: &str, params: Value) -> reqwest::Result<Response> {
        self.try_post(
            json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params }).to_string(),
        )
        .await
    }

    /// The whole JSON-RPC response.
    pub async fn rpc(&self, method: &str, params: Value) -> Value {
        self.try_call(method, params)
            .await
            .unwrap()
            .json()
            .await
            .unwrap()
    }

    pub async fn call(&self, method: &str, params: Value) -> Value {
        let mut reply = self.rpc(method, params).await;
        assert!(reply.get("error").is_none(), "{method} failed: {reply}");
        reply["result"].take()
    }

    pub async fn code(&self, method: &str, params: Value) -> Value {
        self.rpc(method, params).await["error"]["code"].take()
    }

    pub async fn send(&self, message: Value) -> Value {
        self.call("SendMessage", json!({ "message": message }))
            .await["task"]
            .take()
    }

    pub async fn say(&self, text: &str) -> Value {
        self.send(says(text)).await
    }

    pub async fn refused(&self, message: Value) -> Value {
        let mut reply = self.rpc("SendMessage", json!({ "message": message })).await;
        assert!(reply.get("result").is_none(), "not refused: {reply}");
        reply["error"].take()
    }

    pub async fn begin(&self, message: Value) -> Value {
        let params = json!({ "message": message, "configuration": { "returnImmediately": true } });
        self.call("SendMessage", params).await["task"].take()
    }

    pub async fn get(&self, task: &Value) -> Value {
        self.call("GetTask", json!({ "id": task["id"] })).await
    }

    pub async fn cancel(&self, task: &Value) -> Value {
        self.rpc("CancelTask", json!({ "id": task["id"] })).await
    }

    pub async fn settled(&self, task: &Value) -> Value {
        eventually("the task settles", async || {
            Some(self.get(task).await).filter(|task| state(task) != "WORKING")
        })
        .await
    }

    pub async fn stream(&self, message: Value) -> Sse {
        Sse::new(
            self.try_call("SendStreamingMessage", json!({ "message": message }))
                .await
                .unwrap(),
        )
    }

    pub async fn subscribe(&self, task: &Value) -> Sse {
        Sse::new(
            self.try_call("SubscribeToTask", json!({ "id": task["id"] }))
                .await
                .unwrap(),
        )
    }
}

pub struct Sse {
    response: Response,
    buffer: Vec<u8>,
    pub is_stream: bool,
    pub comments: usize,
    pub largest: usize,
}

impl Sse {
    pub fn new(response: Response) -> Self {
        let is_stream = response.headers()["content-type"] == "text/event-stream";
        Self {
            response,
            buffer: Vec::new(),
            is_stream,
            comments: 0,
            largest: 0,
        }
    }

    /// The next event's result, or all of it if it has none. A broken stream simply ends.
    pub async fn next(&mut self) -> Option<Value> {
        let mut searched = 0;
        loop {
            let Some(end) = self.buffer[searched..]
                .windows(2)
                .position(|pair| pair == b"\n\n")
            else {
                searched = self.buffer.len().saturating_sub(1);
                match self.response.chunk().await {
                    Err(error) if error.is_timeout() => panic!("the stream never ended"),
                    chunk => self.buffer.extend(chunk.ok()??),
                }
                continue;
            };
            let event =
                String::from_utf8(self.buffer.drain(..searched + end + 2).collect()).unwrap();
            searched = 0;
            self.largest = self.largest.max(event.len());
            match event.split_once("data: ") {
                Some((_, data)) => {
                    let mut value: Value = serde_json::from_str(data).unwrap();
                    return Some(value.get_mut("result").map(Value::take).unwrap_or(value));
                }
                None => self.comments += 1,
            }
        }
    }

    pub async fn rest(&mut self) -> Vec<Value> {
        let mut events = Vec::new();
        while let Some(event) = self.next().await {
            events.push(event);
        }
        events
    }
}
