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
