//! The settings of an OpenAI-compatible model, from code or from the environment.

use std::fmt;
use std::time::Duration;

use reqwest::Url;
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use serde_json::{Map, Value};

use super::endpoint::Endpoint;
use super::model::{DEFAULT_RETRIES, Llm};
use super::openai::OpenAi;
use crate::environment::variable;
use crate::error::{Error, FailureKind};
use crate::outbound;
use crate::protocol::{json, media};

const OPENAI: &str = "https://api.openai.com/v1";
/// A model may reason for minutes and send nothing. OpenAI's own SDK waits as long.
const DEFAULT_IDLE_TIMEOUT: Duration = Duration::from_secs(600);
/// A shorter header value, such as a version, is no secret, and hiding it would garble messages.
const SHORTEST_SECRET: usize = 8;

impl Llm {
    /// An OpenAI-compatible model from `AI_API_KEY` and `AI_MODEL`, and from the optional
    /// `AI_API_BASE` and `AI_OPTIONS`. The last is a JSON object of [options](LlmBuilder::option).
    ///
    /// # Errors
    ///
    /// Fails if a variable is missing or not valid. It does not call the model.
    pub fn from_env() -> Result<Self, Error> {
        let mut builder = match (variable("AI_API_KEY")?, variable("AI_MODEL")?) {
            (Some(key), Some(model)) => Self::builder(model).api_key(key),
            (None, Some(_)) => return Err(missing("AI_API_KEY")),
            (Some(_), None) => return Err(missing("AI_MODEL")),
            (None, None) => return Err(missing("AI_API_KEY and AI_MODEL")),
        };
        if let Some(base) = variable("AI_API_BASE")? {
            builder = builder.api_base(base);
        }
        if let Some(options) = variable("AI_OPTIONS")? {
            builder.options.extend(parse_options(&options)?);
        }
        builder.build()
    }

    /// An OpenAI-compatible model with this name.
    pub fn builder(model: impl Into<String>) -> LlmBuilder {
        let builder = LlmBuilder {
            api_key: String::new(),
            api_base: OPENAI.into(),
            headers: Vec::new(),
            options: Map::new(),
            idle_timeout: DEFAULT_IDLE_TIMEOUT,
            retries: DEFAULT_RETRIES,
        };
        builder.option("model", model.into())
    }
}

fn missing(names: &str) -> Error {
    let message = format!("the model needs {names} to be set; AI_API_BASE is optional");
    Error::new(FailureKind::Setting, message)
}

/// The messages do not quote the value, because an option can be a secret.
fn parse_options(text: &str) -> Result<Map<String, Value>, Error> {
    let expected = r#"AI_OPTIONS must be a JSON object, such as {"temperature": 0.2}"#;
    // A shell needs quotes round JSON, and `docker run --env-file` passes them on.
    match json::value_in(text.trim_matches('\'')) {
        Ok(Value::Object(options)) => Ok(options),
        Ok(_) => Err(Error::new(FailureKind::Setting, expected)),
        Err(error) => Err(Error::caused(FailureKind::Setting, expected, error)),
    }
}

/// The settings of an OpenAI-compatible model.
#[derive(Clone)]
#[must_use = "nothing happens until `build`"]
pub struct LlmBuilder {
    api_key: String,
    api_base: String,
    headers: Vec<(String, String)>,
    options: Map<String, Value>,
    idle_timeout: Duration,
    retries: usize,
}

impl LlmBuilder {
    /// The bearer token. By default none is sent.
    pub fn api_key(mut self, key: impl AsRef<str>) -> Self {
        self.api_key = key.as_ref().trim().into();
        self
    }

    /// What stands before `/chat/completions`: OpenAI's by default.
    pub fn api_base(mut self, url: impl Into<String>) -> Self {
        self.api_base = url.into();
        self
    }

    /// A header for each request, such as Azure's `api-key`. It replaces one of the same name.
    pub fn header(mut self, name: impl AsRef<str>, value: impl AsRef<str>) -> Self {
        let name = name.as_ref().trim().into();
        let value = value.as_ref().trim().into();
        self.headers.push((name, value));
        self
    }

    /// Any other field of the request, such as `temperature`. A null removes a field.
    pub fn option(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.options.insert(name.into(), value.into());
        self
    }

    /// How long the server may be silent: 10 minutes.
    pub fn idle_timeout(mut self, idle_timeout: Duration) -> Self {
        self.idle_timeout = idle_timeout;
        self
    }

    /// How often a request is tried again, as long as no text has gone to the caller: 4.
    pub fn retries(mut self, retries: usize) -> Self {
        self.retries = retries;
        self
    }

    /// Checks the settings. It does not call the model.
    ///
    /// # Errors
    ///
    /// Fails if the API base is no URL, or if the key or a header cannot be sent.
    pub fn build(self) -> Result<Llm, Error> {
        let url = self.url()?;
        let endpoint = Endpoint {
            http: outbound::client(&url)?,
            name: self.name(&url),
            headers: self.header_map()?,
            secrets: self.secrets(),
            url,
            options: self.options,
            idle_timeout: self.idle_timeout,
        };
        Ok(Llm::new(OpenAi::new(endpoint)).retries(self.retries))
    }

    fn url(&self) -> Result<Url, Error> {
        let setting = "the API base (`api_base`, AI_API_BASE)";
        let mut url = outbound::parse_url(setting, &self.api_base)?;
        let base = url.path().trim_end_matches('/');
        let base = base.trim_end_matches("/chat/completions");
        url.set_path(&format!("{base}/chat/completions"));
        Ok(url)
    }

    /// The name is stored with replies, so it leaves out the path and query, which may hold a key.
    fn name(&self, url: &Url) -> String {
        let model = self.options.get("model").and_then(Value::as_str);
        format!("{}@{}", model.unwrap_or_default(), url.authority())
    }

    fn header_map(&self) -> Result<HeaderMap, Error> {
        let mut headers = HeaderMap::new();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(media::JSON));
        if !self.api_key.is_empty() {
            let bearer = format!("Bearer {}", self.api_key);
            let value = header_value("the API key (`api_key`, AI_API_KEY)", &bearer)?;
            headers.insert(AUTHORIZATION, value);
        }
        for (name, value) in &self.headers {
            // The name is not quoted, because a whole `Name: secret` may have been passed as one.
            let name = HeaderName::try_from(name).map_err(|error| {
                let message = "the name of a `header` of the model is not valid";
                Error::caused(FailureKind::Setting, message, error)
            })?;
            let value = header_value(&format!("the model's header `{name}`"), value)?;
            headers.insert(name, value);
        }
        Ok(headers)
    }

    fn secrets(&self) -> Vec<String> {
        let mut secrets = Vec::new();
        if !self.api_key.is_empty() {
            secrets.push(self.api_key.clone());
        }
        for (_, value) in &self.headers {
            // A server quotes a token without the scheme before it.
            let token = value.rsplit(' ').next().unwrap_or_default();
            if token.len() >= SHORTEST_SECRET {
                secrets.push(token.to_owned());
            }
        }
        secrets
    }
}

fn header_value(setting: &str, text: &str) -> Result<HeaderValue, Error> {
    let mut value = HeaderValue::try_from(text).map_err(|_| {
        let message = format!("{setting} has a character that a header cannot hold");
        Error::new(FailureKind::Setting, message)
    })?;
    value.set_sensitive(true);
    Ok(value)
}

impl fmt::Debug for LlmBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LlmBuilder")
            .field("model", &self.options.get("model"))
            .finish_non_exhaustive()
    }
}
