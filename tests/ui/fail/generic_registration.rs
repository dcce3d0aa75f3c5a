use a2a_runtime::prelude::*;

#[derive(Default)]
struct Wrapper<T>(T);

#[a2a_agent(register)]
impl<T> Wrapper<T> {
    async fn run(&self) {}
}

#[a2a_skills]
impl<T> Wrapper<T> {
    /// One more.
    #[skill]
    async fn more(&self) {}
}

fn main() {
    let _ = a2a_runtime::serve(Wrapper(1));
}
