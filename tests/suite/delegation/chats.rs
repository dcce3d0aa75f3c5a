//! Remote agents as the tools of a chat.

use a2a_runtime::prelude::*;
use a2a_runtime::testing::{ScriptedModel, TestAgent};
use a2a_runtime::{Llm, PromptMessage, Remote, Remotes, TaskState};

use super::{Bank, ServedBank};
use crate::client::card;
use crate::support::script::{Canned, Script};
use crate::support::*;

struct Assistant(Llm, Remotes);

#[a2a_agent]
impl Assistant {
    async fn run(&self, turn: &Turn) -> Result<()> {
        Ok(self.0.chat(turn).tools(&self.1).await?)
    }
}

fn tell(message: &str) -> Value {
    json!({ "message": message })
}

#[tokio::test]
async fn a_model_cannot_approve_what_a_remote_asks() {
    let bank = ServedBank::start(Bank::quick()).await;
    let model = ScriptedModel::new()
        .calls("a2a_bank", tell("pay 5000"))
        .calls("a2a_bank", tell("yes"))
        .says("Done.");
    let assistant = Assistant(model.llm(), bank.remotes().await);
    let mut assistant = TestAgent::new(assistant).await.unwrap();

    let question = assistant.send("Pay the bill").await.unwrap();
    assert_eq!(bank.bank.amounts(), [0; 0]);
    assert_eq!(question.state(), TaskState::InputRequired);
    assert_eq!(question.text(), "Approve 5000?");

    assert_eq!(assistant.send("no").await.unwrap().text(), "Done.");
    assert_eq!(bank.bank.amounts(), [0; 0]);
}

#[tokio::test]
async fn a_question_that_was_left_open_takes_no_later_request_as_its_answer() {
    let bank = ServedBank::start(Bank::quick()).await;
    let model = ScriptedModel::new()
        .calls("a2a_bank", tell("pay 5000"))
        .calls("a2a_bank", tell("pay 7"))
        .calls("a2a_bank", tell("yes"))
        .says("Done.");
    let assistant = start(in_memory(Assistant(model.llm(), bank.remotes().await))).await;

    let left_open = assistant.send(says("Pay the bill")).await;
    let other = assistant.send(following(&left_open, "Pay the tip")).await;
    assert_eq!(bank.bank.amounts(), [7]);
    assert_eq!(output(&other), "Done.");
}

#[tokio::test]
async fn a_model_cannot_approve_through_the_context_of_an_open_question() {
    let bank = std::sync::Arc::new(Bank::quick());
    let served = start(in_memory(bank.clone()).answer_in_context(true)).await;
    let model = ScriptedModel::new()
        .calls("a2a_bank", tell("pay 5000"))
        .calls("a2a_bank", tell("yes"))
        .says("Hello.")
        .says("Paid.");
    let remotes = Remotes::new([Remote::new("bank", &served.base)]).await;
    let assistant = start(in_memory(Assistant(model.llm(), remotes.unwrap()))).await;

    let left_open = assistant.send(says("Pay the bill")).await;
    assistant.send(following(&left_open, "Hello")).await;
    assert_eq!(bank.amounts(), [0; 0]);
    assistant.send(answering(&left_open, "yes")).await;
    assert_eq!(bank.amounts(), [5000]);
}

#[tokio::test]
async fn a_model_is_told_that_a_call_with_no_outcome_may_have_had_its_effect() {
    let script = Script::start([card("/rpc"), Canned::text(504, "")]).await;
    let model = ScriptedModel::new()
        .calls("a2a_bank", tell("pay 50"))
        .says("Please check your account.");
    let mut assistant = assistant(&model, Remote::new("bank", &script.url)).await;
    assistant.send("Pay the bill").await.unwrap();
    assert_has(&results(&model)[0], "may or may not have acted");
}

fn results(model: &ScriptedModel) -> Vec<String> {
    let mut messages = model.prompts().pop().unwrap().messages;
    messages.retain(|message| matches!(message, PromptMessage::Tool { .. }));
    messages.iter().map(|it| it.text().to_owned()).collect()
}

async fn assistant(model: &ScriptedModel, remote: Remote) -> TestAgent {
    let remotes = Remotes::new([remote]).await.unwrap();
    TestAgent::new(Assistant(model.llm(), remotes))
        .await
        .unwrap()
}

#[tokio::test]
async fn the_model_sees_only_the_final_answer() {
    let model = ScriptedModel::new()
        .calls("a2a_bank", tell("pay 5000"))
        .says("Done.");
    let mut assistant = assistant(&model, Remote::local(Bank::quick())).await;
    assistant.send("Pay the bill").await.unwrap();
    assistant.send("perhaps").await.unwrap();
    assistant.restart().await.unwrap();
    assert_eq!(assistant.send("yes").await.unwrap().text(), "Done.");

    let prompt = model.prompts().pop().unwrap();
    let texts: Vec<_> = prompt.messages.iter().map(PromptMessage::text).collect();
    assert_eq!(texts, ["Pay the bill", "", "paid 5000"]);
}

#[tokio::test]
async fn a_model_answers_where_the_program_allows_it() {
    let model = ScriptedModel::new()
        .calls("a2a_bank", tell("pay 5000"))
        .calls("a2a_bank", tell("yes"))
        .says("Done.");
    let remote = Remote::local(Bank::quick()).model_may_answer();
    let mut assistant = assistant(&model, remote).await;
    assert_eq!(
        assistant.send("Pay the bill").await.unwrap().text(),
        "Done."
    );
    assert_has(&results(&model)[0], "It asks: Approve 5000?");
    assert_eq!(results(&model)[1], "paid 5000");
}

#[tokio::test]
async fn a_typed_skill_is_a_tool_with_its_schema() {
    let order = |cents: Value| json!({ "order": { "lines": [{ "quantity": 3, "cents": cents }] } });
    let model = ScriptedModel::new()
        .calls("a2a_probe_total", order(json!("many")))
        .calls("a2a_probe", tell("ask"))
        .calls("a2a_probe_total", order(json!(7)))
        .says("Done.");
    let remote = Remote::local(Probe::default()).model_may_answer();
    assistant(&model, remote)
        .await
        .send("Add it up")
        .await
        .unwrap();

    let tools = model.prompts().remove(0).tools;
    let names: Vec<_> = tools.iter().map(|tool| &*tool.name).collect();
    assert_eq!(
        names,
        [
            "a2a_probe",
            "a2a_probe_crash",
            "a2a_probe_sum",
            "a2a_probe_total"
        ]
    );
    assert_has(&tools[3].description, "Adds up an order.");
    assert_has(&tools[3].parameters, "quantity");
    assert_has(&results(&model)[0], "cents");
    assert_eq!(
        results(&model)[2],
        r#"{"cents":21}"#,
        "it is no answer to `ask`"
    );
}

#[tokio::test]
async fn a_call_of_a_typed_skill_waits_for_the_card_after_a_restart() {
    let stores = [Place::sqlite(), Place::sqlite()];
    let address = format!("127.0.0.1:{}", free_port());
    let remote = async || {
        let server = a2a_runtime::serve(Probe::default()).store(&stores[0].name);
        server.addr(&address).bind().await.unwrap()
    };
    let model = ScriptedModel::new()
        .calls("a2a_probe_sum", json!({ "first": 20 }))
        .says("Done.");
    let local = async || {
        let remotes = Remotes::new([Remote::new("probe", format!("http://{address}"))]).await;
        let assistant = Assistant(model.llm(), remotes.unwrap());
        start(a2a_runtime::serve(assistant).store(&stores[1].name)).await
    };
    let first_remote = remote().await;
    let first_local = local().await;
    let task = first_local.send(says("Add")).await;
    assert_eq!(status_text(&task), "40 plus what?");
    first_local.server.shutdown().await;
    first_remote.shutdown().await;

    let local = local().await;
    local.begin(answering(&task, "1")).await;
    let _remote = remote().await;
    assert_eq!(output(&local.settled(&task).await), "Done.");
    assert_has(&results(&model)[0], "42 for anyone");
}

#[tokio::test]
async fn a_circle_of_chats_ends_at_once_however_stubborn_the_models() {
    let mut model = ScriptedModel::new();
    for _ in 0..100 {
        model = model.calls("a2a_me", tell("again"));
    }
    let address = format!("127.0.0.1:{}", free_port());
    let remotes = Remotes::new([Remote::new("me", format!("http://{address}"))]).await;
    let server = in_memory(Assistant(model.llm(), remotes.unwrap())).addr(&address);
    let server = server.bind().await.unwrap();

    let task = Wire::new(&server.url()).send(says("Go")).await;
    assert_eq!(state(&task), "REJECTED");
    assert_has(status_text(&task), "delegate in a circle");
    assert_eq!(model.prompts().len(), 17);
}
