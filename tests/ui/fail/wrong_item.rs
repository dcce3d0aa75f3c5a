use a2a_runtime::prelude::*;

#[a2a_agent]
async fn run(input: String) -> String {
    input
}

struct Echo;

#[a2a_agent]
impl Clone for Echo {
    fn clone(&self) -> Self {
        Echo
    }
}

#[a2a_skills]
struct Skills;

fn main() {
    let _ = (run(String::new()), Skills, a2a_runtime::serve(Echo.clone()));
}
