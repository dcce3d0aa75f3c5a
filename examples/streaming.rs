//! Streams its answer word by word. A handler can also call `turn.write(..)` as it goes.

use std::time::Duration;

use a2a_runtime::prelude::*;
use futures_util::{Stream, StreamExt, stream};

struct Typewriter;

/// Types your message back, one word at a time.
#[a2a_agent]
impl Typewriter {
    async fn run(&self, input: &str) -> impl Stream<Item = String> {
        let words: Vec<String> = input.split_inclusive(' ').map(String::from).collect();
        stream::iter(words).then(|word| async {
            tokio::time::sleep(Duration::from_millis(200)).await;
            word
        })
    }
}

#[tokio::main]
async fn main() -> Result<(), a2a_runtime::Error> {
    a2a_runtime::serve(Typewriter).await
}
