use a2a_runtime::prelude::*;

struct Echo;

#[a2a_agent]
impl Echo {
    async fn run<T: ToString>(&self, input: T) -> String {
        input.to_string()
    }

    /// Has a const generic.
    #[skill]
    async fn sized<const N: usize>(&self) {}

    /// Takes anything.
    #[skill]
    async fn any(&self, input: impl ToString) -> String {
        input.to_string()
    }
}

fn main() {}
