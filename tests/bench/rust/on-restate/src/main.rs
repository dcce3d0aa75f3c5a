//! The flow of ten steps as a Restate service. Callers reach it through Restate's own server.

use std::error::Error;

use restate_sdk::prelude::*;

struct Flow;

#[service]
impl Flow {
    #[handler]
    async fn steps(&self, context: Context<'_>) -> HandlerResult<String> {
        let mut total = 0;
        for number in 1..=contract::STEPS {
            let step = context.run(move || async move { Ok(total + number) });
            total = step.name("add").await?;
        }
        Ok(contract::flow_answer(total))
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    // The SDK leaves Nagle's algorithm on, which would delay its small frames. A connection
    // inherits this option from its listener.
    let socket = tokio::net::TcpSocket::new_v4()?;
    socket.set_nodelay(true)?;
    socket.bind(contract::addr().parse()?)?;
    let server = HttpServer::new(Endpoint::builder().bind(Flow).build());
    server.serve(socket.listen(1024)?).await;
    Ok(())
}
