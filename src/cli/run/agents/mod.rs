//! Points each agent at pixgate, with one file for each. All follow one rule: a request ends up where it would have
//! gone without pixgate, unless `upstream` says otherwise. If we cannot tell where that is, the setting is left alone,
//! because a wrong guess would send a key to the wrong host.

mod claude;
mod codex;
mod gemini;
mod hermes;
mod openclaw;
mod opencode;
mod pi;
mod qwen;
mod sdk;

use std::{ffi::OsStr, path::Path};

use super::{context::Context, plan::Plan, routes::Routes};

/// Fails if the agent must not start.
pub fn plan(program: &OsStr, context: &Context, routes: Routes) -> anyhow::Result<Plan> {
    let name = Path::new(program).file_stem().unwrap_or_default().to_ascii_lowercase();
    let plan_agent = name.to_str().and_then(planner).unwrap_or(sdk::plan);
    let mut plan = Plan::new(context, routes);
    plan_agent(context, &mut plan)?;
    Ok(plan)
}

pub fn is_agent(name: &str) -> bool {
    planner(name).is_some()
}

fn planner(name: &str) -> Option<fn(&Context, &mut Plan) -> anyhow::Result<()>> {
    Some(match name {
        "claude" => claude::plan,
        "codex" => codex::plan,
        "gemini" => gemini::plan,
        "hermes" => hermes::plan,
        "kilo" | "kilocode" => opencode::plan_kilo,
        "openclaw" => openclaw::plan,
        "opencode" => opencode::plan,
        "pi" => pi::plan,
        "qwen" => qwen::plan,
        _ => return None,
    })
}

/// Returns the notice for a base URL in a project's own file. The project may be untrusted, so we neither follow nor
/// override that URL.
fn set_by_project(variable: &str, file: &Path) -> String {
    format!("{} sets {variable}, so those requests go direct; export it to put pixgate in between", file.display())
}

#[cfg(test)]
mod tests;
