//! The agent at the bottom of these tests.

use std::sync::Mutex;
use std::time::Duration;

use a2a_runtime::prelude::*;
use tokio::sync::Semaphore;

/// Asks before it pays more than 100. A payment takes until the test lets it `finish`.
pub struct Bank {
    /// The key and the amount of each payment that was begun.
    pub payments: Mutex<Vec<(String, u32)>>,
    pub finish: Semaphore,
}

impl Bank {
    pub fn slow() -> Self {
        Self {
            payments: Mutex::default(),
            finish: Semaphore::new(0),
        }
    }

    pub fn quick() -> Self {
        let bank = Self::slow();
        bank.finish.add_permits(1);
        bank
    }

    pub fn amounts(&self) -> Vec<u32> {
        let payments = self.payments.lock().unwrap();
        payments.iter().map(|(_, amount)| *amount).collect()
    }
}

/// Pays bills.
#[a2a_agent(name = "bank")]
impl Bank {
    async fn run(&self, flow: &mut Flow, request: String) -> Result<String> {
        let Some(amount) = request.strip_prefix("pay ") else {
            return Err(Rejected::new(format!("`{request}` is no payment")).into());
        };
        let amount: u32 = amount.parse()?;
        if amount > 100 {
            let question = flow.ask::<bool>("approve", format!("Approve {amount}?"));
            if question.within(Duration::from_secs(600)).await? != Some(true) {
                return Ok("not paid".into());
            }
        }
        let pay = async |key| {
            self.payments.lock().unwrap().push((key, amount));
            drop(self.finish.acquire().await?);
            Ok(())
        };
        flow.step("pay", pay).await?;
        Ok(format!("paid {amount}"))
    }
}
