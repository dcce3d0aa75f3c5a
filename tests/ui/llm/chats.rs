use a2a_runtime::Llm;
use a2a_runtime::prelude::*;

struct Support(Llm);

#[a2a_agent]
impl Support {
    async fn run(&self, flow: &mut Flow) -> Result<()> {
        Ok(self.0.chat(flow).tools(&self.0).await?)
    }

    /// Is called by its caller anyway.
    #[skill(confirm)]
    async fn close(&self) {}

    /// Gives `confirm` a value.
    #[tool(confirm = true)]
    async fn refund(&self) {}

    /// Has two flows.
    #[tool]
    async fn book(&self, _hotel: &mut Flow, _flight: &mut Flow) {}
}

fn main() {}
