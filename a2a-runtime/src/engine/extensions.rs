//! Which protocol extensions a request has to name, and which ones it turns on.

use super::{CallContext, Engine};
use crate::protocol::error::{ErrorKind, ProtocolError};

impl Engine {
    /// The requested extensions that the agent declares. A binding names them in its response.
    pub(crate) fn activated_extensions(&self, context: &CallContext) -> Vec<&str> {
        let declared = self.catalog.extensions.iter().map(|(uri, _)| uri);
        declared
            .filter(|uri| context.extensions.contains(uri))
            .map(String::as_str)
            .collect()
    }

    pub(super) fn check_required_extensions(
        &self,
        context: &CallContext,
    ) -> Result<(), ProtocolError> {
        for (uri, required) in &self.catalog.extensions {
            if *required && !context.extensions.contains(uri) {
                return Err(ErrorKind::ExtensionRequired.with_message(format!(
                    "the extension {uri} is required; name it in the A2A-Extensions header"
                )));
            }
        }
        Ok(())
    }
}
