//! Several agents on one port, each under `/<id>/`. <http://127.0.0.1:8080/> lists them.

use a2a_runtime::prelude::*;

#[derive(Default)]
struct Mirror;

/// Says it backwards.
#[a2a_agent(register)]
impl Mirror {
    async fn run(&self, input: &str) -> String {
        let words: Vec<&str> = input.split_whitespace().rev().collect();
        words.join(" ")
    }
}

/// Greets and counts.
#[a2a_agent(name = "Front desk", register = Desk::from_env)]
struct Desk {
    greeting: String,
}

impl Desk {
    fn from_env() -> Self {
        Self {
            greeting: std::env::var("GREETING").unwrap_or_else(|_| "Hello".into()),
        }
    }
}

mod greeting {
    use super::*;

    #[a2a_skills]
    impl Desk {
        /// Greets someone.
        async fn run(&self, name: &str) -> String {
            format!("{}, {name}!", self.greeting)
        }
    }
}

mod counting {
    use super::*;

    #[a2a_skills]
    impl Desk {
        /// Counts the words of a text.
        #[skill]
        async fn count(&self, text: &str) -> Json<usize> {
            Json(text.split_whitespace().count())
        }
    }
}

#[tokio::main]
async fn main() -> Result<(), a2a_runtime::Error> {
    a2a_runtime::serve_all().await
}
