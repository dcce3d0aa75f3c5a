use a2a_runtime::prelude::*;

struct Echo;

#[a2a_agent]
impl Echo {
    async fn run(&self, input: String, turn: &Turn) -> Result<String> {
        let shared = std::rc::Rc::new(input);
        turn.progress("working").await?;
        Ok(shared.to_string())
    }
}

fn main() {}
