//! The arguments, variables and files with which an agent is started.

use std::{collections::BTreeMap, ffi::OsString, path::PathBuf};

use super::{context::Context, routes::Routes};
use crate::domain::provider::Provider;

pub struct Plan {
    /// All of the agent's arguments, the user's included.
    pub args: Vec<OsString>,
    /// Variables to set on top of the inherited ones.
    pub env: BTreeMap<String, String>,
    /// The files to write before the agent starts. All are in the scratch folder.
    pub files: Vec<(PathBuf, String)>,
    /// Messages that tell the user which requests will bypass pixgate, and what to do about it.
    pub notices: Vec<String>,
    pub routes: Routes,
}

impl Plan {
    /// Starts a plan that only adds loopback to `NO_PROXY`, so that the user's HTTP proxy does not get the requests
    /// meant for pixgate.
    pub fn new(context: &Context, routes: Routes) -> Self {
        let mut plan =
            Self { args: context.args.to_vec(), env: BTreeMap::new(), files: vec![], notices: vec![], routes };
        // Clients disagree on which spelling wins, so both are set. One that was unset starts from the other's value.
        for (name, other) in [("NO_PROXY", "no_proxy"), ("no_proxy", "NO_PROXY")] {
            plan.set(name, with_loopback(context.var(name).or(context.var(other))));
        }
        plan
    }

    pub fn set(&mut self, name: &str, value: impl Into<String>) {
        self.env.insert(name.to_owned(), value.into());
    }

    pub fn insert_args(&mut self, at: usize, args: impl IntoIterator<Item = String>) {
        self.args.splice(at..at, args.into_iter().map(OsString::from));
    }

    /// Adds a file, and returns the path to give the agent.
    pub fn add_file(&mut self, context: &Context, name: &str, text: String) -> String {
        let path = context.scratch.join(name);
        let shown = path.display().to_string();
        self.files.push((path, text));
        shown
    }

    /// Returns a pixgate URL that forwards to the user's `base_url`. If there can be none, it adds a notice, and the
    /// caller must leave the setting unchanged.
    pub fn reroute(&mut self, setting: &str, base_url: &str) -> Option<String> {
        let rerouted = self.routes.base_url(base_url);
        if rerouted.is_none() {
            // The value is not shown, since it may hold a password.
            self.notices.push(format!("{setting} is no URL that pixgate can forward to, so its requests go direct"));
        }
        rerouted
    }

    /// Leaves the agent as it is, with a notice. It fails after `--upstream`, since the requests would go elsewhere.
    pub fn go_direct(&mut self, agent: &str, cause: &str) -> anyhow::Result<()> {
        anyhow::ensure!(!self.routes.has_flag(), "{agent} cannot be pointed at the upstream: {cause}");
        self.notices.push(format!("{agent} goes direct: {cause}"));
        Ok(())
    }

    /// Returns the model to ask the chosen provider for, if the user has named none of its own. If there is no usual one,
    /// it adds a notice that tells of `flag`.
    pub fn usual_model(&mut self, flag: &str) -> Option<&'static str> {
        let Provider { name, model, .. } = self.routes.chosen()?;
        self.notices.push(match model {
            Some(model) => format!("the model is {model}; {flag} chooses another"),
            None => format!("no model of {name}'s is named, so the agent keeps its usual one; choose one with {flag}"),
        });
        model.as_deref()
    }

    /// Like [`Self::usual_model`], for an agent whose model decides which provider it calls. After `--upstream` it fails
    /// without a model, since the requests would go elsewhere.
    pub fn selecting_model(&mut self, flag: &str) -> anyhow::Result<Option<&'static str>> {
        let model = self.usual_model(flag);
        anyhow::ensure!(model.is_some() || !self.routes.has_flag(), "name one of the upstream's models with {flag}");
        Ok(model)
    }

    /// Adds a notice if `--mcp` was given, for an agent that cannot register an MCP server for one run.
    pub fn decline_mcp(&mut self, context: &Context, hint: &str) {
        if context.mcp.is_some() {
            self.notices.push(format!("--mcp cannot register a server with this agent for one run; {hint}"));
        }
    }
}

fn with_loopback(no_proxy: Option<&str>) -> String {
    let mut hosts: Vec<_> = no_proxy.into_iter().flat_map(|list| list.split(',')).map(str::trim).collect();
    // Some clients honour the wildcard only when it stands alone.
    if hosts != ["*"] {
        for loopback in ["127.0.0.1", "localhost"] {
            if !hosts.contains(&loopback) {
                hosts.push(loopback);
            }
        }
    }
    hosts.join(",")
}
