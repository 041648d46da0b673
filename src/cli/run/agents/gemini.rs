//! Gemini CLI has a variable for each way to sign in, and fills in unset ones from a `.env` file.

use std::path::{Path, PathBuf};

use super::{Context, Plan, set_by_project};
use crate::domain::dialect::Dialect;

const API: &str = "GOOGLE_GEMINI_BASE_URL";

/// Each variable, with the provider that is used if it is unset. Vertex has none, because its host depends on the
/// project's region.
const ENDPOINTS: [(&str, Option<&str>); 3] =
    [(API, Some("gemini")), ("CODE_ASSIST_ENDPOINT", Some("code-assist")), ("GOOGLE_VERTEX_BASE_URL", None)];

pub fn plan(context: &Context, plan: &mut Plan) -> anyhow::Result<()> {
    plan.routes.require_dialect("Gemini CLI", Dialect::Gemini)?;
    let home = context.folder("GEMINI_CLI_HOME", "");
    let dotenv = nearest_dotenv(context, &home);
    for (variable, provider) in ENDPOINTS {
        let in_file = dotenv.as_ref().and_then(|file| Some((file, context.dotenv(file, variable)?)));
        let url = match (context.var(variable), in_file) {
            (Some(base_url), _) => plan.reroute(variable, base_url),
            (None, Some((file, base_url))) if dotenv_files(&home).contains(file) => plan.reroute(variable, &base_url),
            (None, Some((file, _))) => {
                plan.notices.push(set_by_project(variable, file));
                None
            }
            // Each way to sign in has a host of its own, and only a gateway or a cloud can stand in for both.
            (None, None) if plan.routes.chosen().is_some_and(|chosen| chosen.url.is_some()) => {
                provider.and_then(|name| plan.routes.provider(name))
            }
            (None, None) => provider.and_then(|name| plan.routes.sole_provider(name)),
        };
        if let Some(url) = url {
            plan.set(variable, url);
        }
    }

    if !has_chosen_sign_in(context, &home) {
        plan.notices.push(format!(
            "without a chosen way to sign in, Gemini CLI refuses a base URL (\"Invalid auth method\"); choose one with \
             /auth, or set security.auth.selectedType to \"gemini-api-key\" in {}",
            home.join(".gemini/settings.json").display()
        ));
    }
    plan.decline_mcp(context, "use `gemini mcp add pixgate pixgate mcp`");
    Ok(())
}

/// Gemini CLI loads only the first `.env` file that it finds.
fn nearest_dotenv(context: &Context, home: &Path) -> Option<PathBuf> {
    context.cwd.ancestors().chain([home]).flat_map(dotenv_files).find(|file| context.text(file).is_some())
}

fn dotenv_files(folder: &Path) -> [PathBuf; 2] {
    [folder.join(".gemini/.env"), folder.join(".env")]
}

fn has_chosen_sign_in(context: &Context, home: &Path) -> bool {
    let settings = [home, &context.cwd].map(|folder| context.json(folder.join(".gemini/settings.json")));
    settings.iter().any(|settings| settings["security"]["auth"]["selectedType"].is_string())
        || ["GOOGLE_GENAI_USE_GCA", "GOOGLE_GENAI_USE_VERTEXAI"].iter().any(|name| context.var(name) == Some("true"))
}
