//! A question whose answer is an object with a schema that is known only at run time.

use serde_json::{Map, Value, json};

use super::wire::{self, Refusal};
use crate::agent::check::Checker;
use crate::error::Error;
use crate::protocol::message::Message;
use crate::task::action::Action;

/// What a person can answer in place of the whole object.
enum Shorthand {
    YesOrNo(Checker),
    OnlyField(String, Checker),
    Nothing,
}

/// Returns the form as the caller has filled it in, or `None` if the caller declines.
pub(crate) async fn ask_form(
    action: Action,
    wording: String,
    schema: Value,
) -> Result<Option<Value>, Error> {
    let shorthand = shorthand_for(&schema)?;
    let form = Checker::new(schema)?;
    let asking =
        |question, id: &str, refusal| wire::asking(question, id, form.root.clone(), refusal);
    let decode = |answer: &Message| decode(&form, &shorthand, answer);
    let answer = super::ask_with(action, wording, None, asking, decode).await?;
    Ok(answer.flatten())
}

fn shorthand_for(schema: &Value) -> Result<Shorthand, Error> {
    let mut fields = schema["properties"].as_object().into_iter().flatten();
    let Some((name, field)) = fields.next() else {
        let yes_or_no = Checker::new(json!({ "type": "boolean" }))?;
        return Ok(Shorthand::YesOrNo(yes_or_no));
    };
    // A field that refers to another part of the schema cannot be checked by itself.
    if fields.next().is_none()
        && let Ok(checker) = Checker::new(field.clone())
    {
        return Ok(Shorthand::OnlyField(name.clone(), checker));
    }
    Ok(Shorthand::Nothing)
}

fn decode(
    form: &Checker,
    shorthand: &Shorthand,
    answer: &Message,
) -> Result<Option<Value>, Refusal> {
    let text = answer.text();
    let word = text.trim().trim_matches(['"', '.', '!']);
    if word.eq_ignore_ascii_case("decline") {
        return Ok(None);
    }
    let refusal = match wire::decode::<Map<String, Value>>(form, answer) {
        Ok(object) => return Ok(Some(object.into())),
        Err(refusal) => refusal,
    };
    // An object that does not fit must not pass as the text of the only field.
    if word.starts_with('{') {
        return Err(refusal);
    }
    match shorthand {
        Shorthand::YesOrNo(checker) => {
            let agrees: bool = wire::decode(checker, answer)
                .map_err(|_| Refusal::Other("Please answer yes or no."))?;
            Ok(agrees.then(|| json!({})))
        }
        Shorthand::OnlyField(name, checker) => {
            let value: Value = wire::decode(checker, answer)?;
            let object = form.decode(&form.root, json!({ name: value }));
            object.map(Some).map_err(Refusal::Misfit)
        }
        Shorthand::Nothing => Err(refusal),
    }
}
