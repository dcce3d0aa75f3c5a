//! Makes a doc test of each Rust sample in the README and the manual.

#![cfg(all(
    doctest,
    feature = "client",
    feature = "llm",
    feature = "mcp",
    feature = "jwt",
    feature = "signing"
))]

macro_rules! pages {
    ($($name:ident: $path:literal,)*) => {$(
        #[doc = include_str!(concat!("../../", $path))]
        mod $name {}
    )*};
}

pages! {
    readme: "README.md",
    architecture: "docs/architecture.md",
    authentication: "docs/authentication.md",
    chats: "docs/chats.md",
    client: "docs/client.md",
    compatibility: "docs/compatibility.md",
    concepts: "docs/concepts.md",
    console: "docs/console.md",
    delegation: "docs/delegation.md",
    deployment: "docs/deployment.md",
    flows: "docs/flows.md",
    from_dmr_devkit: "docs/from-dmr-devkit.md",
    grpc: "docs/grpc.md",
    handlers: "docs/handlers.md",
    hosting: "docs/hosting.md",
    mcp: "docs/mcp.md",
    monitoring: "docs/monitoring.md",
    native_providers: "docs/native-providers.md",
    operating: "docs/operating.md",
    performance: "docs/performance.md",
    postgres: "docs/postgres.md",
    protocol: "docs/protocol.md",
    providers: "docs/providers.md",
    replicas: "docs/replicas.md",
    serving: "docs/serving.md",
    settings: "docs/settings.md",
    signed_cards: "docs/signed-cards.md",
    storage: "docs/storage.md",
    tapes: "docs/tapes.md",
    testing: "docs/testing.md",
    tools: "docs/tools.md",
    traces: "docs/traces.md",
    waits: "docs/waits.md",
    webhooks: "docs/webhooks.md",
}
