//! Makes a doc test of each Rust sample in the README and the manual.

#![cfg(all(
    doctest,
    feature = "client",
    feature = "llm",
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
    client: "docs/client.md",
    delegation: "docs/delegation.md",
    deployment: "docs/deployment.md",
    flows: "docs/flows.md",
    from_dmr_devkit: "docs/from-dmr-devkit.md",
    handlers: "docs/handlers.md",
    hosting: "docs/hosting.md",
    models_and_agents: "docs/models-and-agents.md",
    operating: "docs/operating.md",
    performance: "docs/performance.md",
    postgres: "docs/postgres.md",
    protocol: "docs/protocol.md",
    providers: "docs/providers.md",
    settings: "docs/settings.md",
    storage: "docs/storage.md",
    tapes: "docs/tapes.md",
    traces: "docs/traces.md",
    waits: "docs/waits.md",
}
