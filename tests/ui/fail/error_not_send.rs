use a2a_runtime::prelude::*;

struct Echo;

#[a2a_agent]
impl Echo {
    async fn run(&self, input: String) -> Result<String, Box<dyn std::error::Error>> {
        Ok(input)
    }
}

fn main() {}
