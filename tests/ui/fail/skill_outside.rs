use a2a_runtime::prelude::*;

struct Weather;

impl Weather {
    /// Forecast for a city.
    #[skill]
    async fn forecast(&self, /** Its name. */ _city: &str) {}
}

fn main() {
    let _ = Weather.forecast("Oslo");
}
