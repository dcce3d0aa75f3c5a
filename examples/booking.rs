//! A dialogue that outlives the process. Name a city, then `kill -9` the server at any point,
//! even while it is buying, start it again, and go on.

use std::time::Duration;

use a2a_runtime::prelude::*;

/// Stands for another company's service.
struct Airline;

impl Airline {
    async fn quote(&self, to: &str, date: &str) -> Result<u32> {
        println!("Quoting {to} on {date}");
        Ok(120)
    }

    /// A real service would sell once for each key, however often it is asked.
    async fn buy(&self, key: &str, to: &str, date: &str, price: u32) -> Result<String> {
        println!("Buying with the key {key}");
        tokio::time::sleep(Duration::from_secs(3)).await;
        Ok(format!("Booked {to} on {date} for {price}."))
    }
}

struct Booking {
    api: Airline,
}

/// Books flights.
#[a2a_agent]
impl Booking {
    /// Books a ticket once the price is confirmed.
    #[skill(examples = ["Oslo"])]
    async fn book(&self, flow: &mut Flow, to: &str) -> Result<String> {
        let date: String = flow.ask("date", "Which date?").await?;

        // Each answer runs this method again from the top, where a step returns what it recorded.
        let quote = async |_key| self.api.quote(to, &date).await;
        let price: u32 = flow.step("quote", quote).await?;

        let is_confirmed: bool = flow.ask("confirm", format!("Pay {price}?")).await?;
        if !is_confirmed {
            return Ok("Not booked.".into());
        }
        let buy = async |key: String| self.api.buy(&key, to, &date, price).await;
        Ok(flow.step("buy", buy).await?)
    }
}

#[tokio::main]
async fn main() -> Result<(), a2a_runtime::Error> {
    a2a_runtime::serve(Booking { api: Airline }).await
}
