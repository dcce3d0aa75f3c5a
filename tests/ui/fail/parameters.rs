use a2a_runtime::prelude::*;

struct Maths;

#[a2a_agent]
impl Maths {
    /// Takes a pattern.
    #[skill]
    async fn add(&self, (a, b): (u32, u32)) -> Json<u32> {
        Json(a + b)
    }

    /// Borrows its data.
    #[skill]
    async fn borrow(&self, _numbers: &[u32], _label: &String, _words: Vec<&str>) {}

    /// Borrows what is no context.
    #[skill]
    async fn other(&self, _number: &u32, _sink: &mut String) {}

    /// Takes its context by value.
    #[skill]
    async fn own(&self, _turn: Turn) {}

    /// Has an attribute of a derive.
    #[skill]
    async fn ranged(&self, #[schemars(range(min = 1))] _count: u32) {}

    /// Has a parameter that comes and goes.
    #[skill]
    async fn maybe(&self, #[cfg(unix)] _path: String) {}
}

fn main() {}
