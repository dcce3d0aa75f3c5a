//! The smallest agent. Run it with `cargo run --example echo`.

use a2a_runtime::prelude::*;

struct Echo;

#[a2a_agent(name = "echo", description = "Repeats what it hears")]
impl Echo {
    async fn run(&self, input: String) -> String {
        input
    }
}

#[tokio::main]
async fn main() -> Result<(), a2a_runtime::Error> {
    a2a_runtime::serve(Echo).await
}
