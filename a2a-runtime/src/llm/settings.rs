//! The settings of a model at a server, from code or from the environment.

use std::fmt;
use std::time::Duration;

use reqwest::Url;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use serde_json::{Map, Value};

use super::endpoint::Endpoint;
use super::model::{DEFAULT_RETRIES, Llm};
#[cfg(feature = "genai")]
use super::native::Native;
use super::openai::OpenAi;
use super::provider::Provider;
use crate::environment::variable;
use crate::error::{Error, FailureKind};
use crate::outbound;
use crate::protocol::{json, media};

/// A model may reason for minutes and send nothing. OpenAI's own SDK waits as long.
const DEFAULT_IDLE_TIMEOUT: Duration = Duration::from_secs(600);
/// A shorter header value, such as a version, is no secret, and hiding it would garble messages.
const SHORTEST_SECRET: usize = 8;

impl Llm {
    /// A model from `AI_API_KEY` and `AI_MODEL`, and from the optional `AI_API_BASE`, `AI_PROVIDER`
    /// (a [provider](LlmBuilder::provider)) and `AI_OPTIONS` (a JSON object of
    /// [options](LlmBuilder::option)).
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
        if let Some(provider) = variable("AI_PROVIDER")? {
            builder = builder.provider(provider);
        }
        if let Some(base) = variable("AI_API_BASE")? {
            builder = builder.api_base(base);
        }
        if let Some(options) = variable("AI_OPTIONS")? {
            builder.options.extend(parse_options(&options)?);
        }
        builder.build()
    }

    /// The model with this name.
    pub fn builder(model: impl Into<String>) -> LlmBuilder {
        let builder = LlmBuilder {
            provider: String::new(),
            api_key: String::new(),
            api_base: None,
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

/// The settings of a model at a server.
#[derive(Clone)]
#[must_use = "nothing happens until `build`"]
pub struct LlmBuilder {
    provider: String,
    api_key: String,
    api_base: Option<String>,
    headers: Vec<(String, String)>,
    options: Map<String, Value>,
    idle_timeout: Duration,
    retries: usize,
}

impl LlmBuilder {
    /// The API to speak. The default is `openai`: chat completions, at any server that offers them.
    /// With the feature `genai` there are also `anthropic`, `gemini` and `openai-responses`.
    pub fn provider(mut self, name: impl Into<String>) -> Self {
        self.provider = name.into();
        self
    }

    /// The key. By default none is sent.
    pub fn api_key(mut self, key: impl AsRef<str>) -> Self {
        self.api_key = key.as_ref().trim().into();
        self
    }

    /// What stands before the API's own path, such as `/chat/completions`. The default is the
    /// provider's.
    pub fn api_base(mut self, url: impl Into<String>) -> Self {
        self.api_base = Some(url.into());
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
    /// Fails if the provider is unknown or needs a feature, if the API base is no URL, or if the
    /// key, a header or an option cannot be sent.
    pub fn build(self) -> Result<Llm, Error> {
        let provider = Provider::parse(&self.provider)?;
        let url = self.url(provider)?;
        let endpoint = Endpoint {
            http: outbound::client(&url)?,
            name: self.name(&url),
            headers: self.header_map(provider)?,
            secrets: self.secrets(),
            url,
            options: self.options,
            idle_timeout: self.idle_timeout,
        };
        let llm = match provider {
            #[cfg(feature = "genai")]
            Provider::Native(api) => Llm::new(Native::new(api, endpoint)?),
            _ => Llm::new(OpenAi::new(endpoint)),
        };
        Ok(llm.retries(self.retries))
    }

    fn model(&self) -> &str {
        let model = self.options.get("model").and_then(Value::as_str);
        model.unwrap_or_default()
    }

    fn url(&self, provider: Provider) -> Result<Url, Error> {
        let setting = "the API base (`api_base`, AI_API_BASE)";
        let base = self.api_base.as_deref().unwrap_or(provider.default_base());
        Ok(provider.url(outbound::parse_url(setting, base)?, self.model()))
    }

    /// The name is stored with replies, so it leaves out the path and query, which may hold a key.
    fn name(&self, url: &Url) -> String {
        format!("{}@{}", self.model(), url.authority())
    }

    fn header_map(&self, provider: Provider) -> Result<HeaderMap, Error> {
        let mut headers = HeaderMap::new();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(media::JSON));
        if !self.api_key.is_empty() {
            let (name, text) = provider.key_header(&self.api_key);
            let value = header_value("the API key (`api_key`, AI_API_KEY)", &text)?;
            headers.insert(name, value);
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
