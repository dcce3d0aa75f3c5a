//! Reading settings from the environment.

use std::env::{self, VarError};

use crate::error::{Error, FailureKind};

/// An empty variable is an unset one.
pub(crate) fn variable(name: &str) -> Result<Option<String>, Error> {
    match env::var(name) {
        Ok(value) if value.trim().is_empty() => Ok(None),
        Ok(value) => Ok(Some(value.trim().to_owned())),
        Err(VarError::NotPresent) => Ok(None),
        Err(VarError::NotUnicode(_)) => Err(Error::new(
            FailureKind::Setting,
            format!("{name} is not valid UTF-8"),
        )),
    }
}

/// A variable that is on or off.
pub(crate) fn switch(name: &str) -> Result<Option<bool>, Error> {
    let Some(given) = variable(name)? else {
        return Ok(None);
    };
    match given.to_ascii_lowercase().as_str() {
        "true" | "1" | "yes" | "on" => Ok(Some(true)),
        "false" | "0" | "no" | "off" => Ok(Some(false)),
        _ => Err(Error::setting(name, &given, "a switch is true or false")),
    }
}
