//! Tests through the public API, with real sockets, processes and databases.

#[path = "../probe/agent.rs"]
mod probe;
#[macro_use]
mod support;

mod admin;
mod admission;
mod answer_in_context;
mod auth;
mod bindings;
mod card;
#[cfg(feature = "llm")]
mod chat;
#[cfg(feature = "client")]
mod client;
#[cfg(feature = "client")]
mod client_answers;
#[cfg(feature = "client")]
mod client_cards;
#[cfg(feature = "client")]
mod client_rest;
#[cfg(all(feature = "client", feature = "llm"))]
mod client_start;
mod clocks;
mod connections;
mod crashes;
#[cfg(feature = "client")]
mod delegation;
#[cfg(feature = "postgres")]
mod deploys;
mod errors;
mod flows;
mod formats;
mod forms;
#[cfg(feature = "grpc")]
mod grpc;
mod handlers;
mod heavy_callers;
mod heavy_flows;
mod hosts;
#[cfg(feature = "http2")]
mod http2;
mod interop;
mod journal;
#[cfg(feature = "jwt")]
mod jwt;
mod key_order;
mod limits;
#[cfg(feature = "llm")]
mod llm;
mod long_flows;
#[cfg(feature = "mcp")]
mod mcp;
mod migration;
#[cfg(feature = "llm")]
mod model_wire;
#[cfg(feature = "llm")]
mod models;
#[cfg(all(feature = "client", feature = "genai"))]
mod native;
mod operations;
#[cfg(feature = "postgres")]
mod postgres_hosting;
#[cfg(feature = "postgres")]
mod postgres_plans;
#[cfg(feature = "postgres")]
mod postgres_tls;
mod programs;
mod properties;
mod protocol;
#[cfg(feature = "llm")]
mod providers;
#[cfg(feature = "push")]
mod push;
#[cfg(all(feature = "client", feature = "llm"))]
mod remotes;
#[cfg(feature = "postgres")]
mod replicas;
#[cfg(feature = "postgres")]
mod rollout;
mod schemas;
mod serving;
mod settings;
#[cfg(all(feature = "client", feature = "signing"))]
mod signed_cards;
mod skills;
mod store_contract;
mod store_faults;
mod store_wakeups;
mod streams;
mod tapes;
mod tasks;
#[cfg(feature = "jwt")]
mod tokens;
#[cfg(feature = "llm")]
mod tool_schemas;
#[cfg(all(feature = "client", feature = "llm", feature = "otel"))]
mod traces;
#[cfg(all(feature = "client", feature = "llm"))]
mod two_agents;
mod upkeep;
mod waits;
