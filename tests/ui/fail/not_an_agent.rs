use a2a_runtime::prelude::*;

struct Echo;

impl Echo {
    async fn run(&self, turn: &Turn) -> String {
        turn.text()
    }
}

fn main() {
    let _ = a2a_runtime::serve(Echo);
}
