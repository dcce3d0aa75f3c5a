use a2a_runtime::prelude::*;

struct Echo;

#[a2a_agent]
impl Echo {
    async fn handle(&self, input: String) -> String {
        input
    }
}

fn main() {
    let _ = (Echo.handle(String::new()), a2a_runtime::serve(Echo));
}
