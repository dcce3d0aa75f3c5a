use a2a_runtime::prelude::*;

struct Counter(u32);

#[a2a_agent]
impl Counter {
    async fn run(&mut self) {
        self.0 += 1;
    }

    /// Takes the agent.
    #[skill]
    async fn consume(self) {}

    /// Has no agent.
    #[skill]
    async fn free(input: String) -> String {
        input
    }
}

fn main() {
    let _ = a2a_runtime::serve(Counter(0));
}
