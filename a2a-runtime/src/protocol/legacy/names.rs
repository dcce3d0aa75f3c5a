//! What 0.3 calls the methods, states, roles, paths and headers.

use crate::protocol::message::Role;
use crate::protocol::operation::Operation;
use crate::protocol::task::TaskState;

/// Where the card was served before 0.3, and where some of its clients still look.
pub(crate) const CARD_PATH: &str = "/.well-known/agent.json";
pub(crate) const EXTENSIONS_HEADER: &str = "x-a2a-extensions";

pub(crate) fn method_name(operation: Operation) -> Option<&'static str> {
    Some(match operation {
        Operation::Send => "message/send",
        Operation::Stream => "message/stream",
        Operation::Get => "tasks/get",
        Operation::List => return None,
        Operation::Cancel => "tasks/cancel",
        Operation::Subscribe => "tasks/resubscribe",
        Operation::SetPush => "tasks/pushNotificationConfig/set",
        Operation::GetPush => "tasks/pushNotificationConfig/get",
        Operation::ListPush => "tasks/pushNotificationConfig/list",
        Operation::DeletePush => "tasks/pushNotificationConfig/delete",
        Operation::ExtendedCard => "agent/getAuthenticatedExtendedCard",
    })
}

/// The stores keep these names too, so they must never change.
pub(crate) fn state_name(state: TaskState) -> &'static str {
    match state {
        TaskState::Unspecified => "unknown",
        TaskState::Submitted => "submitted",
        TaskState::Working => "working",
        TaskState::Completed => "completed",
        TaskState::Failed => "failed",
        TaskState::Canceled => "canceled",
        TaskState::InputRequired => "input-required",
        TaskState::Rejected => "rejected",
        TaskState::AuthRequired => "auth-required",
    }
}

/// 0.3 has no name for an unstated role, so that is written as the caller's.
pub(crate) fn role_name(role: Role) -> &'static str {
    match role {
        Role::Unspecified | Role::User => "user",
        Role::Agent => "agent",
    }
}

pub(crate) fn role_named(name: &str) -> Option<Role> {
    match name {
        "" => Some(Role::Unspecified),
        "user" => Some(Role::User),
        "agent" => Some(Role::Agent),
        _ => None,
    }
}

pub(crate) fn state_named(name: &str) -> Option<TaskState> {
    let mut states = TaskState::NAMES.into_iter().map(|(state, _)| state);
    states.find(|state| state_name(*state) == name)
}
