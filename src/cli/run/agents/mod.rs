//! One recipe for each agent. All follow one rule: a request ends up where it would have gone without pixgate, unless
//! `upstream` says otherwise. Where that cannot be known the setting is left alone, since a wrong guess moves a key.

mod claude;
mod codex;
mod gemini;
mod hermes;
mod opencode;
mod pi;
mod sdk;

use std::{ffi::OsStr, path::Path};

use super::{context::Context, plan::Plan, routes::Routes};

pub fn plan(program: &OsStr, context: &Context, routes: Routes) -> Plan {
    let name = Path::new(program).file_stem().unwrap_or_default().to_ascii_lowercase();
    let recipe = match name.to_str() {
        Some("claude") => claude::plan,
        Some("codex") => codex::plan,
        Some("gemini") => gemini::plan,
        Some("hermes") => hermes::plan,
        Some("opencode") => opencode::plan,
        Some("pi") => pi::plan,
        _ => sdk::plan,
    };
    let mut plan = Plan::new(context, routes);
    recipe(context, &mut plan);
    plan
}

/// The notice for a base URL in a project's own file, which is not ours to trust or to overrule.
fn set_by_project(variable: &str, file: &Path) -> String {
    format!("{} sets {variable}, so those requests go direct; export it to put pixgate in between", file.display())
}

#[cfg(test)]
mod tests;
