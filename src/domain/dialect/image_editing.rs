//! Recognises a request whose images the model is to edit rather than to look at.

use crate::domain::json::Value;

/// The fields are those of OpenAI's `image_generation` tool, OpenRouter's `modalities`, Gemini's `responseModalities`
/// and the `response_format` of its Interactions, which is one format or a list.
pub fn asks_to_edit_images(request: Value<'_>, model: &str) -> bool {
    // Codex declares the tool in every request, so the tool alone shows nothing.
    let is_editing_tool = |tool: Value<'_>| {
        tool.text_of("type") == "image_generation"
            && (tool.get_any(&["input_image_mask", "input_fidelity"]).is_some() || tool.text_of("action") == "edit")
    };
    let gemini_config = request.get_any(&["generationConfig", "generation_config"]).unwrap_or(request);
    let outputs = gemini_config.get_any(&["modalities", "responseModalities", "response_modalities"]);
    let mut formats = request.get("response_format").into_iter().chain(request.items_of("response_format"));
    request.items_of("tools").any(is_editing_tool)
        || formats.any(|format| format.text_of("type") == "image")
        || outputs.into_iter().flat_map(Value::items).any(|output| output.is("image") || output.is("IMAGE"))
        // Gemini's image models answer with an image without being asked to.
        || (model.contains("gemini-") && model.contains("-image"))
        || model.contains("nano-banana")
}
