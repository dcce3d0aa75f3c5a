use a2a_runtime::prelude::*;

use futures_util::{Stream, stream};

struct Booking;

#[a2a_agent]
impl Booking {
    async fn run(&self, _flow: &Flow) {}

    /// Returns a stream.
    #[skill]
    async fn streams(&self, _flow: &mut Flow) -> impl Stream<Item = String> + use<> {
        stream::empty()
    }

    /// Cannot await.
    #[skill]
    fn blocks(&self, _flow: &mut Flow) {}

    /// Cannot await either.
    #[tool]
    fn book(&self, _flow: &mut Flow) {}
}

fn main() {}
