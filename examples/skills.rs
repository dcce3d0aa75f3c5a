//! Typed skills. Their schemas stand on the card, and input is checked before a handler runs.

use a2a_runtime::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Deserialize, JsonSchema)]
struct Line {
    item: String,
    #[schemars(range(min = 1))]
    quantity: u16,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Shipping {
    Standard,
    Express,
}

#[derive(Serialize, JsonSchema)]
struct Quote {
    cents: u64,
    days: u8,
}

struct Shop {
    prices: [(&'static str, u64); 3],
}

/// Prices and quotes for a small tea shop.
#[a2a_agent(name = "Tea shop")]
impl Shop {
    /// Lists what the shop sells.
    async fn run(&self) -> String {
        let items = self.prices.map(|(item, _)| item);
        format!("We sell {}.", items.join(", "))
    }

    /// The price of one item.
    #[skill(examples = ["sencha"])]
    async fn price(&self, item: &str) -> Result<String> {
        Ok(format!("{item} costs {} cents.", self.cents(item)?))
    }

    /// What an order costs, and how long it takes.
    #[skill(tags = ["orders"])]
    async fn quote(
        &self,
        lines: Vec<Line>,
        /** Standard unless you say so. */
        shipping: Option<Shipping>,
    ) -> Result<Json<Quote>> {
        let (mut cents, days) = match shipping.unwrap_or(Shipping::Standard) {
            Shipping::Standard => (300, 5),
            Shipping::Express => (900, 1),
        };
        for line in lines {
            cents += self.cents(&line.item)? * u64::from(line.quantity);
        }
        Ok(Json(Quote { cents, days }))
    }

    fn cents(&self, item: &str) -> Result<u64, Rejected> {
        for (name, cents) in self.prices {
            if name.eq_ignore_ascii_case(item) {
                return Ok(cents);
            }
        }
        Err(Rejected::new(format!("We do not sell {item}.")))
    }
}

#[tokio::main]
async fn main() -> Result<(), a2a_runtime::Error> {
    let prices = [("sencha", 850), ("assam", 600), ("oolong", 1200)];
    a2a_runtime::serve(Shop { prices }).await
}
