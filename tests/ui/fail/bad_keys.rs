use a2a_runtime::prelude::*;

struct Echo;

#[a2a_agent(
    name,
    version = "",
    descripton = "Repeats",
    colour = "red",
    id = "one",
    id = "two",
    tape_prefix = echo,
    input_modes = "text/plain",
    provider = "Example Ltd",
    "echo"
)]
impl Echo {
    #[skill(descriptoin = "Repeats", tags = [], private = true, id = 7)]
    async fn echo(&self, input: String) -> String {
        input
    }
}

fn main() {
    let _ = a2a_runtime::serve(Echo);
}
