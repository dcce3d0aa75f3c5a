//! The mistakes in an agent that the compiler could not find. Each stops start-up.

use std::collections::HashSet;

use super::catalog::{Catalog, Handler};
use super::defaults::media_type_token;
use crate::error::{Error, FailureKind};
use crate::syntax;

impl Catalog {
    pub(crate) fn validate(&self) -> Result<(), Error> {
        if self.skills.is_empty() {
            return Err(self.mistake(
                "has no handler; give it a `run` or `#[skill]` method, in its `#[a2a_agent]` \
                 impl block or in an `#[a2a_skills]` one",
            ));
        }
        self.validate_handlers(&self.skills)?;
        self.validate_handlers(&self.tools)?;
        syntax::check("`id`", &self.id, syntax::id)?;
        self.validate_modes()?;
        self.validate_urls()
    }

    fn validate_handlers(&self, handlers: &[Handler]) -> Result<(), Error> {
        let mut seen = HashSet::new();
        for Handler { id, signature, .. } in handlers {
            // Ids that differ only in case would share a media type.
            if !seen.insert(media_type_token(id)) {
                return Err(self.mistake(&format!("has two handlers with the id `{id}`")));
            }
            if let Err(error) = signature.checker() {
                return Err(self.mistake(&format!("cannot check the input of `{id}`: {error}")));
            }
        }
        Ok(())
    }

    fn validate_modes(&self) -> Result<(), Error> {
        let about = &self.about;
        let mut lists = vec![&about.default_input_modes, &about.default_output_modes];
        for skill in &self.skills {
            lists.push(&skill.declared.card.input_modes);
            lists.push(&skill.declared.card.output_modes);
        }
        for mode in lists.into_iter().flatten() {
            let name = "one of `input_modes` and `output_modes`";
            syntax::check(name, mode, syntax::media_type)?;
        }
        Ok(())
    }

    fn validate_urls(&self) -> Result<(), Error> {
        if let Some(url) = &self.about.documentation_url {
            syntax::check("`documentation_url`", url, syntax::url)?;
        }
        if let Some(url) = &self.about.icon_url {
            syntax::check("`icon_url`", url, syntax::url)?;
        }
        if let Some(provider) = &self.about.provider {
            syntax::check("the URL of `provider`", &provider.url, syntax::url)?;
        }
        Ok(())
    }

    fn mistake(&self, what: &str) -> Error {
        let message = format!("the agent `{}` {what}", self.id);
        Error::new(FailureKind::Setting, message)
    }
}
