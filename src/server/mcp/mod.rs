//! The MCP server. Its one tool, `vision_analyze`, lets a model open an image or a document, or zoom into one.

mod analyze;
mod arguments;
mod document;
mod error;
mod folders;
mod recording;

pub use analyze::Analyzer;
pub use folders::AllowedFolders;
use rmcp::{
    ErrorData, RoleServer, ServerHandler, ServiceExt,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult,
        PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool, ToolAnnotations,
    },
    service::{RequestContext, ServerInitializeError},
    transport::stdio,
};
use tokio::sync::Semaphore;

use self::arguments::Arguments;

pub const TOOL: &str = "vision_analyze";

const DESCRIPTION: &str = "\
Look at an image, or zoom into a part of it. Use it to read what is too small or blurred in an image that was shrunk, \
to see again one that was dropped from the history, or to open an image file or URL. A region is cut from the \
full-size original, so it shows detail that the whole image lost. If you cannot see images, you get a description \
that answers your question. It also reads documents (PDF, Word, Excel, PowerPoint, OpenDocument, RTF, CSV): give a path \
or a doc_ handle, and `pages` to read on where a document was cut or to see a page of a PDF. Of a video or a screen \
recording it shows the frames in which something changed, or the moment that `time` names.";

/// At most this many calls run at once, because each holds a whole file in memory.
const MAX_CALLS: usize = 4;

/// Serves on standard input and output until the client leaves.
pub async fn serve(analyzer: Analyzer) -> anyhow::Result<()> {
    let server = Server { analyzer, calls: Semaphore::new(MAX_CALLS) };
    match server.serve(stdio()).await {
        Ok(running) => _ = running.waiting().await?,
        Err(ServerInitializeError::ConnectionClosed(_)) => {}
        // The library's error would quote the client's message, which may be private.
        Err(ServerInitializeError::ExpectedInitializeRequest(_)) => {
            anyhow::bail!("the client did not begin with MCP's initialize request")
        }
        Err(error) => return Err(error.into()),
    }
    Ok(())
}

struct Server {
    analyzer: Analyzer,
    calls: Semaphore,
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("pixgate", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let annotations =
            ToolAnnotations::with_title("Look at an image or document").read_only(true).destructive(false);
        let tool = Tool::new(TOOL, DESCRIPTION, Arguments::schema()).with_annotations(annotations);
        Ok(ListToolsResult::with_all_items(vec![tool]))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        if request.name != TOOL {
            return Err(ErrorData::invalid_params(format!("the only tool is {TOOL}"), None));
        }
        let call = async {
            let _permit = self.calls.acquire().await;
            self.analyzer.analyze(Arguments::parse(request.arguments.unwrap_or_default())?).await
        };
        // A failed call is returned as a result, because a protocol error would not reach the model.
        match context.ct.run_until_cancelled(call).await {
            Some(Ok(content)) => Ok(CallToolResult::success(content).into()),
            Some(Err(error)) => Ok(CallToolResult::error(vec![ContentBlock::text(error.to_string())]).into()),
            None => Err(ErrorData::internal_error("the call was cancelled", None)),
        }
    }
}
