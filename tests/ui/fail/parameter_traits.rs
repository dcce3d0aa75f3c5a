use a2a_runtime::prelude::*;

struct Plain;

#[derive(serde::Deserialize)]
struct NoSchema;

struct Shop;

#[a2a_agent]
impl Shop {
    /// Takes types that lack their derives.
    #[skill]
    async fn order(&self, _count: u32, _plain: Plain, _lines: Vec<NoSchema>) {}
}

fn main() {}
