//! The agent of a model turn. Its chat is in a flow, so it would outlive a crash.

use a2a_runtime::Llm;
use a2a_runtime::prelude::*;
use contract::turn;

pub struct Assistant(Llm);

impl Assistant {
    pub fn new(model_url: &str) -> Result<Self, a2a_runtime::Error> {
        Ok(Self(Llm::builder("stand-in").api_base(model_url).build()?))
    }
}

#[a2a_agent(name = "assistant", description = "Finds free rooms")]
impl Assistant {
    async fn run(&self, flow: &mut Flow) -> Result<()> {
        Ok(self.0.chat(flow).system(turn::SYSTEM).tools(self).await?)
    }

    /// Lists the rooms that are free on a night.
    #[tool]
    async fn free_rooms(&self, night: String) -> String {
        turn::free_rooms(&night)
    }
}
