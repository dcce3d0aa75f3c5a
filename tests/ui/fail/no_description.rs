use a2a_runtime::prelude::*;

struct Weather;

#[a2a_agent]
impl Weather {
    #[skill]
    async fn forecast(&self) {}

    #[tool]
    fn today(&self) {}
}

fn main() {}
