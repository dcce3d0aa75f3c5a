use a2a_runtime::prelude::*;

struct NoDefault;

#[a2a_agent(register)]
impl NoDefault {
    async fn run(&self) {}
}

struct Other;

#[a2a_agent(register = String::new)]
impl Other {
    async fn run(&self) {}
}

fn main() {}
