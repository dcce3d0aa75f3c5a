//! The APIs that a model can be reached through: their names, addresses and headers.

use reqwest::Url;

use crate::error::Error;

const SETTING: &str = "the provider (`provider`, AI_PROVIDER)";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Provider {
    /// Chat completions, through our own client.
    OpenAi,
    Native(Api),
}

/// An API that needs the feature `genai`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Api {
    Anthropic,
    Gemini,
    Responses,
}

impl Provider {
    /// Case, quotes and what stands between the words do not matter.
    pub(super) fn parse(given: &str) -> Result<Self, Error> {
        let mut name = given.to_lowercase();
        name.retain(char::is_alphanumeric);
        let provider = match name.as_str() {
            "" | "openai" | "openaicompatible" => Self::OpenAi,
            "anthropic" | "claude" => Self::Native(Api::Anthropic),
            "gemini" | "google" => Self::Native(Api::Gemini),
            "openairesponses" => Self::Native(Api::Responses),
            _ => {
                let known = "the providers are `anthropic`, `gemini`, `openai-responses`, \
                             and `openai` for any OpenAI-compatible server";
                return Err(Error::setting(SETTING, given, known));
            }
        };
        if provider != Self::OpenAi && !cfg!(feature = "genai") {
            let lack = "that needs the feature `genai` of a2a-runtime";
            return Err(Error::setting(SETTING, given, lack));
        }
        Ok(provider)
    }

    pub(super) fn default_base(self) -> &'static str {
        match self {
            Self::OpenAi | Self::Native(Api::Responses) => "https://api.openai.com/v1",
            Self::Native(Api::Anthropic) => "https://api.anthropic.com",
            Self::Native(Api::Gemini) => "https://generativelanguage.googleapis.com",
        }
    }

    /// Where requests go. People give a base as their SDK takes it, as the whole address, or as it
    /// was for the provider's OpenAI-compatible endpoint.
    pub(super) fn url(self, mut url: Url, model: &str) -> Url {
        let base = url.path().trim_end_matches('/');
        let base = base.trim_end_matches("/chat/completions");
        let path = match self {
            Self::OpenAi => format!("{base}/chat/completions"),
            Self::Native(Api::Responses) => {
                format!("{}/responses", base.trim_end_matches("/responses"))
            }
            Self::Native(Api::Anthropic) => {
                let base = base.trim_end_matches("/messages");
                format!("{}/messages", with_version(base, "v1"))
            }
            Self::Native(Api::Gemini) => {
                let base = base.trim_end_matches("/openai");
                let base = base.split_once("/models").map_or(base, |(start, _)| start);
                let base = with_version(base, "v1beta");
                let model = model.trim().trim_start_matches("models/");
                url.query_pairs_mut().append_pair("alt", "sse");
                format!("{base}/models/{model}:streamGenerateContent")
            }
        };
        url.set_path(&path);
        url
    }

    /// The name and the value of the header that carries a key.
    pub(super) fn key_header(self, key: &str) -> (&'static str, String) {
        match self {
            Self::OpenAi | Self::Native(Api::Responses) => {
                ("authorization", format!("Bearer {key}"))
            }
            Self::Native(Api::Anthropic) => ("x-api-key", key.into()),
            Self::Native(Api::Gemini) => ("x-goog-api-key", key.into()),
        }
    }
}

/// The path, ending in the API's version.
fn with_version(path: &str, version: &str) -> String {
    let last = path.rsplit('/').next().unwrap_or_default();
    if last.starts_with("v1") {
        path.into()
    } else {
        format!("{path}/{version}")
    }
}
