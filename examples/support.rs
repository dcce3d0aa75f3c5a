//! A model with a tool that moves money. Kill it at any moment and start it again: the chat goes on
//! where it was, you are asked once, and the bank sees one key.
//!
//! ```sh
//! cargo run --example support --features llm,client
//! ```
//!
//! Open the console that it prints, and say "Refund 250 for order 7". With `AI_API_KEY` and
//! `AI_MODEL` set it uses a real model, and else a scripted one.

use a2a_runtime::prelude::*;
use a2a_runtime::{Completion, Llm, Model, Prompt, PromptMessage, Remotes, Tokens, ToolCall};
use serde::{Deserialize, Serialize};
use serde_json::json;

struct Support {
    llm: Llm,
    remotes: Remotes,
    bank: Bank,
}

#[a2a_agent(name = "support", description = "Helps with orders")]
impl Support {
    async fn run(&self, flow: &mut Flow) -> Result<()> {
        let chat = self.llm.chat(flow).system("Be brief.");
        Ok(chat.tools(self).tools(&self.remotes).await?)
    }

    /// Refunds an order.
    #[tool]
    async fn refund(&self, flow: &mut Flow, order: u64, amount: u32) -> Result<Receipt> {
        let question = format!("Refund {amount}?");
        if amount > 100 && !flow.ask::<bool>("approve", question).await? {
            return Err(Rejected::new("The caller said no.").into());
        }
        let pay = async |key: String| self.bank.pay(&key, order, amount).await;
        Ok(flow.step("pay", pay).await?)
    }
}

#[derive(Serialize, Deserialize)]
struct Receipt {
    order: u64,
    refunded: u32,
}

struct Bank;

impl Bank {
    /// A real bank would know a repeated payment by its key.
    async fn pay(&self, key: &str, order: u64, amount: u32) -> Result<Receipt> {
        eprintln!("bank: paid {amount} for order {order}, key {key}");
        Ok(Receipt {
            order,
            refunded: amount,
        })
    }
}

/// Stands in for a model: it takes two numbers for an amount and an order.
struct Scripted;

impl Model for Scripted {
    async fn complete(&self, prompt: &Prompt, _: &mut Tokens<'_>) -> Result<Completion> {
        let last = prompt.messages.last().ok_or("the prompt is empty")?;
        if let PromptMessage::Tool { output, .. } = last {
            return Ok(Completion::from_text(format!("The result: {output}")));
        }
        let words = last.text().split(|letter: char| !letter.is_ascii_digit());
        let numbers: Vec<u64> = words.filter_map(|word| word.parse().ok()).collect();
        let [amount, order] = numbers[..] else {
            return Ok(Completion::from_text("Say: Refund 250 for order 7."));
        };
        let arguments = json!({ "order": order, "amount": amount });
        let call = ToolCall::new("", "refund", arguments.to_string());
        Ok(Completion::from_calls([call]))
    }
}

#[tokio::main]
async fn main() -> Result<(), a2a_runtime::Error> {
    let has_key = std::env::var("AI_API_KEY").is_ok_and(|key| !key.trim().is_empty());
    let llm = if has_key {
        Llm::from_env()?
    } else {
        eprintln!("AI_API_KEY is not set, so the model is a scripted one.");
        Llm::new(Scripted)
    };
    let support = Support {
        llm,
        remotes: Remotes::default(),
        bank: Bank,
    };
    a2a_runtime::serve(support).await
}
