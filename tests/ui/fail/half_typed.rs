use a2a_runtime::prelude::*;

struct Echo;

#[a2a_agent(name = )]
impl Echo {
    /// Still being written.
    #[skill]
    async fn echo(&self, /** What to say. */ input: String) -> String {
        input.
    }

    fn helper(&self) {}
}

fn main() {
    Echo.helper();
    let _ = a2a_runtime::serve(Echo);
}
