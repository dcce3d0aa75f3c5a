//! The providers' own APIs: dialogues with strict stand-ins, scripted faults, and settings.

mod blocks;
mod dialogues;
mod faults;
mod settings;

use a2a_runtime::prelude::*;
use a2a_runtime::testing::TestAgent;
use a2a_runtime::{Llm, Prompt, ToolSpec};

use crate::models::go;
use crate::support::native::Api;
use crate::support::providers::Say;
use crate::support::script::Canned;
use crate::support::*;

struct Hotel(Llm);

#[a2a_agent]
impl Hotel {
    async fn run(&self, flow: &mut Flow) -> Result<()> {
        Ok(self.0.chat(flow).system("Be brief.").tools(self).await?)
    }

    /// Prices a stay.
    #[tool]
    fn price(&self, nights: u32) -> u32 {
        nights * 80
    }

    /// Books a room.
    #[tool(confirm)]
    fn book(&self) -> &'static str {
        "booked"
    }

    /// Has the name that two providers give a tool of their own.
    #[tool]
    fn web_search(&self) -> &'static str {
        "nothing"
    }
}

async fn hotel(llm: Llm) -> TestAgent {
    TestAgent::new(Hotel(llm)).await.unwrap()
}

async fn assert_answers(agent: &mut TestAgent, request: &str, expected: &str) {
    let answer = agent.send(request).await.unwrap();
    assert_eq!(agent.failure().await.unwrap(), None);
    assert_eq!(answer.text(), expected);
}

fn prices(nights: &[u32]) -> Say {
    let call = |nights| ("price".into(), json!({ "nights": nights }));
    Say::Calls(nights.iter().map(call).collect())
}

fn prompt_with_tool() -> Prompt {
    let mut prompt = go();
    prompt.tools = vec![ToolSpec::new("price", "Prices a stay.", &json!({}))];
    prompt
}

fn events(api: Api, say: &Say) -> Vec<Value> {
    api.events(say, &json!({}), "seal")
}

fn saying(api: Api, text: &str) -> Canned {
    api.stream(&events(api, &Say::text(text)))
}
