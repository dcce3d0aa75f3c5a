use a2a_runtime::prelude::*;

struct Weather;

#[a2a_agent]
impl Weather {
    /// Today.
    #[skill]
    async fn forecast(&self) {}

    /// Tomorrow.
    #[skill(id = "forecast")]
    async fn tomorrow(&self) {}
}

mod elsewhere {
    use super::*;

    #[a2a_skills]
    impl Weather {
        /// Next week.
        #[skill(id = "forecast")]
        async fn week(&self) {}
    }
}

fn main() {}
