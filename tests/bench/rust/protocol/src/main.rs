//! The echo agent on `a2a-protocol-server`.

use std::error::Error;
use std::future::pending;
use std::sync::Arc;

use a2a_protocol_server::{
    EventEmitter, HandlerLimits, JsonRpcDispatcher, RequestHandlerBuilder, Server, TaskStoreConfig,
    agent_executor,
};
use a2a_protocol_types::{
    AgentCapabilities, AgentCard, AgentInterface, AgentSkill, Part, TaskState,
};
use contract::{Command, token};

struct Echo;

agent_executor!(Echo, |ctx, queue| async {
    let emit = EventEmitter::new(ctx, queue);
    let text = ctx.message.text().unwrap_or_default();
    match Command::parse(text) {
        Command::Echo => {
            emit.artifact("answer", vec![Part::text(text)], None, Some(true))
                .await?
        }
        Command::Idle => {
            emit.status(TaskState::Working).await?;
            pending::<()>().await;
        }
        Command::Stream(count) => {
            emit.status(TaskState::Working).await?;
            for index in 0..count {
                tokio::task::yield_now().await;
                let parts = vec![Part::text(contract::chunk(index))];
                emit.artifact("answer", parts, Some(index > 0), Some(index + 1 == count))
                    .await?;
            }
        }
        Command::Paced(count) => {
            emit.status(TaskState::Working).await?;
            for index in 0..count {
                tokio::time::sleep(token::PAUSE).await;
                let parts = vec![Part::text(token::new(index))];
                emit.artifact("answer", parts, Some(index > 0), Some(index + 1 == count))
                    .await?;
            }
        }
    }
    emit.status(TaskState::Completed).await
});

fn card() -> AgentCard {
    AgentCard::new("echo", "1.0.0", AgentInterface::jsonrpc(contract::url()))
        .with_description("Repeats what it hears")
        .with_capabilities(AgentCapabilities::none().with_streaming(true))
        .with_skill(AgentSkill::new("echo", "Echo", "Repeats what it hears").with_tags(["echo"]))
}

/// Raises only the limits that the job would otherwise hit.
fn with_limits(mut builder: RequestHandlerBuilder) -> RequestHandlerBuilder {
    if let Some(chunks) = contract::stream_chunks() {
        // A reader that falls behind both the queue and the task's bounded log loses chunks.
        builder = builder
            .with_event_queue_capacity(chunks + 16)
            .with_handler_limits(HandlerLimits::default().with_max_parts_per_artifact(chunks));
    }
    if let Some(streams) = contract::open_streams() {
        builder = builder.with_max_concurrent_streams(streams);
    }
    builder
}

async fn with_store(
    builder: RequestHandlerBuilder,
) -> Result<RequestHandlerBuilder, Box<dyn Error>> {
    Ok(match contract::store().as_str() {
        "memory" => match contract::task_capacity() {
            Some(tasks) => builder
                .with_task_store_config(TaskStoreConfig::default().with_max_capacity(Some(tasks))),
            None => builder,
        },
        #[cfg(feature = "postgres")]
        url if url.starts_with("postgres://") => builder
            .with_task_store(a2a_protocol_server::PostgresTaskStore::with_migrations(url).await?),
        #[cfg(feature = "sqlite")]
        path if !path.contains("://") => {
            let url = format!("sqlite:{path}");
            builder
                .with_task_store(a2a_protocol_server::SqliteTaskStore::with_migrations(&url).await?)
        }
        other => return Err(format!("this build cannot open the store {other}").into()),
    })
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let builder = with_limits(RequestHandlerBuilder::new(Echo).with_agent_card(card()));
    let dispatcher = JsonRpcDispatcher::new(Arc::new(with_store(builder).await?.build()?));
    let _report = Server::bind(contract::addr())
        .await?
        .serve_with_shutdown(dispatcher, pending())
        .await;
    Ok(())
}
