use a2a_runtime::prelude::*;

#[derive(serde::Serialize)]
struct Forecast;

struct Weather;

#[a2a_agent]
impl Weather {
    async fn run(&self) -> Forecast {
        Forecast
    }

    /// Returns numbers.
    #[skill]
    async fn degrees(&self) -> Result<Vec<i32>> {
        Ok(Vec::new())
    }

    /// Returns data that has no schema.
    #[skill]
    fn wrapped(&self) -> Json<Forecast> {
        Json(Forecast)
    }

    /// Returns what cannot be encoded.
    #[tool]
    fn clock(&self) -> std::time::Instant {
        std::time::Instant::now()
    }
}

fn main() {}
