# What each provider takes, from its documentation and from its users' reports as of December 2026; none of it was
# checked against a live service. Where sources disagree, prefer the higher figure: a refusal corrects a high limit,
# and nothing corrects a low one. A limit that depends on the number of images applies from the first, so that a long
# conversation never changes its earlier images. The limits on one image are part of a stored rendition's key.
#
# name      the value for `profile`, and the route /NAME/ if there is a url
# fallback_url  where /NAME/ goes while nothing listens at url
# hosts     globs on host or host:port that choose the profile
# serves    the dialects that it serves (default: unknown)
# routes    the path of the base URL for each dialect that it does not serve under url
# model     what `pixgate run` has an agent ask for, if the agent's own choice is another provider's model
# transcription_model  what its /audio/transcriptions is asked for (default: it is not known to transcribe)
# keys      globs on credentials that can only be this provider's
# logins    the same for credentials that do not tell which of the company's hosts they are for
# takes_keys_of  the rows of the same company, whose credentials may go to its hosts
# key_env   where `pixgate run` and the describer look for a key
# speaks    the dialect that the describer uses (default: chat)
# variant   openai or codex, where the parameters of pixgate's own requests must differ (see `ApiVariant`)
# listing   how to ask which models see (default: it cannot be asked)
# catalogue the provider's id at models.dev (default: its name)
# local     it runs on the user's machine, where a second model would push out the first, and it ignores EXIF
#           rotation and transparency
# limits    max_image_bytes counts characters of base64
# files     what it does with documents, sound and video; the first entry for the dialect applies, and file_rules.rs
#           explains the keys (default: unknown, so files are left alone until one is refused)
# aliases   pairs of a glob on a requested model, and the model that answers in its place; the first match applies
# limits_in these replace `limits` in one dialect, as on a host that serves Claude beside other models
# lists_at_root  it lists its models only outside /anthropic, and there only for a bearer key

- name: generic
  listing: guess

- name: openai
  url: https://api.openai.com/v1
  hosts: [api.openai.com, "*.api.openai.com"]
  serves: [chat, responses]
  keys: ["sk-proj-*", "sk-svcacct-*", "sk-admin-*", "sk-*T3BlbkFJ*"]
  key_env: [OPENAI_API_KEY]
  # whisper-1 and the gpt-4o transcription models shut down in February 2027.
  transcription_model: gpt-transcribe
  variant: openai
  limits:
    animation: false
    # The limit is 30,000 patches of 32 px; these two keep within it at any shape.
    max_edge: 16000
    max_pixels: 30000000
    max_images: 1500
    max_request_bytes: 512000000
    user_images_only: [chat]
  files:
    - dialects: [chat]
      documents: [pdf]
      video: false
      only_wav_and_mp3: true
      max_file_bytes: 52428800
      max_total_bytes: 52428800
    - documents: [pdf, docx, doc, xlsx, xls, pptx, ppt, odt, rtf, html, text]
      max_file_bytes: 52428800
      max_total_bytes: 52428800

- name: codex
  url: https://chatgpt.com/backend-api/codex
  hosts: [chatgpt.com, "*.chatgpt.com"]
  serves: [responses]
  takes_keys_of: [openai]
  speaks: responses
  variant: codex
  listing: codex
  catalogue: openai
  limits:
    animation: false
    max_edge: 16000
    max_pixels: 30000000
    max_message_bytes: 16777216

- name: azure
  hosts: ["*.openai.azure.com", "*.cognitiveservices.azure.com", "*.services.ai.azure.com"]
  key_env: [AZURE_OPENAI_API_KEY]
  variant: openai
  limits:
    animation: false
    max_image_bytes: 20971520
    max_edge: 16000
    max_pixels: 30000000
    max_images: 50
    user_images_only: [chat]
  limits_in:
    anthropic: {max_image_bytes: 10485760, max_edge: 3000, max_images: 600, max_request_bytes: 128000000}
  files:
    - {dialects: [anthropic], documents: [pdf], refuses_locked: true, max_total_pages: 600, pages_count_as_images: true}
    - dialects: [chat]
      documents: [pdf]
      video: false
      only_wav_and_mp3: true
      max_file_bytes: 52428800
      max_total_bytes: 52428800
    - documents: [pdf, docx, doc, xlsx, xls, pptx, ppt, odt, rtf, html, text]
      max_file_bytes: 52428800
      max_total_bytes: 52428800

- name: anthropic
  url: https://api.anthropic.com
  hosts: [api.anthropic.com]
  serves: [anthropic, chat]
  keys: ["sk-ant-*"]
  key_env: [ANTHROPIC_API_KEY]
  speaks: anthropic
  listing: anthropic
  # Claude takes 8000 px, but only 3000 in a request with over 20 images. That was 2000 until October 2026.
  # A model with a context of 200,000 tokens takes only 100 images, which a refusal teaches.
  limits:
    max_image_bytes: 10485760
    max_edge: 3000
    max_images: 600
    max_request_bytes: 128000000
    strict_messages: true
  files:
    # Its imitation of Chat ignores `file` parts without an error.
    - {dialects: [chat], documents: [], audio: false, video: false}
    - {documents: [pdf], refuses_locked: true, max_total_pages: 600, pages_count_as_images: true}

# This is Anthropic's own API, billed through AWS or Google Cloud. Its keys are not Anthropic's.
- name: claude-platform
  hosts: ["aws-external-anthropic.*.api.aws", claude.googleapis.com]
  serves: [anthropic]
  takes_keys_of: [anthropic, bedrock, gemini]
  speaks: anthropic
  catalogue: anthropic
  limits: {max_image_bytes: 10485760, max_edge: 3000, max_images: 600, max_request_bytes: 128000000}
  files: [{documents: [pdf], refuses_locked: true, max_total_pages: 600, pages_count_as_images: true}]

- name: bedrock
  hosts: ["bedrock-runtime*.amazonaws.com", "bedrock-mantle.*.api.aws"]
  logins: ["ABSK*", "bedrock-api-key-*"]
  key_env: [AWS_BEARER_TOKEN_BEDROCK]
  speaks: converse
  catalogue: amazon-bedrock
  limits:
    strict_messages: true
    max_image_bytes: 5000000
    max_edge: 3000
    # This is Claude's figure. Converse's limit of 20 is for one message, not for the request.
    max_images: 600
    max_request_bytes: 25000000
    remote_urls: false
  files:
    - {dialects: [anthropic], documents: [pdf], refuses_locked: true, max_total_pages: 600}
    # Users have measured PDFs of 22 MB on Claude 4 and later, whose names have the family before the version.
    - dialects: [converse]
      models: ["*claude-sonnet-*", "*claude-opus-*", "*claude-haiku-*", "*claude-fable*", "*claude-mythos*"]
      documents: [pdf, docx, doc, xlsx, xls, html, text]
      max_file_bytes: 4718592
      of_any_size: [pdf]
      max_documents: 5
    - dialects: [converse]
      models: ["*amazon.nova*"]
      documents: [pdf, docx, doc, xlsx, xls, html, text]
      max_file_bytes: 4718592
      of_any_size: [pdf, docx]
      max_documents: 5
    - dialects: [converse]
      documents: [pdf, docx, doc, xlsx, xls, html, text]
      max_file_bytes: 4718592
      max_documents: 5

- name: vertex
  hosts: ["*aiplatform.googleapis.com", "aiplatform.*.rep.googleapis.com"]
  takes_keys_of: [gemini]
  speaks: gemini
  catalogue: google-vertex
  limits: {formats: [png, jpeg, webp], max_image_bytes: 7000000, max_images: 3600, max_request_bytes: 100000000}
  limits_in:
    anthropic:
      formats: [png, jpeg, webp]
      max_image_bytes: 10485760
      max_edge: 3000
      max_images: 600
      max_request_bytes: 30000000
  files:
    - {dialects: [anthropic], documents: [pdf], refuses_locked: true, max_total_pages: 600}
    # Its imitation of Chat has no part for video.
    - dialects: [chat]
      documents: [pdf, docx, doc, xlsx, xls, pptx, ppt, odt, ods, odp, rtf, html, text]
      audio: true
      in_image_parts: true
      max_file_bytes: 52428800
      max_file_pages: 3000
    - documents: [pdf, docx, doc, xlsx, xls, pptx, ppt, odt, ods, odp, rtf, html, text]
      audio: true
      video: true
      in_image_parts: true
      max_file_bytes: 52428800
      max_file_pages: 3000

- name: gemini
  url: https://generativelanguage.googleapis.com
  hosts: [generativelanguage.googleapis.com]
  serves: [gemini, interactions, chat]
  routes: {chat: /v1beta/openai}
  keys: ["AIza*", "AQ.*"]
  logins: ["ya29.*"]
  key_env: [GEMINI_API_KEY, GOOGLE_API_KEY]
  speaks: gemini
  catalogue: google
  limits: {formats: [png, jpeg, webp], max_images: 3600, max_request_bytes: 100000000}
  files:
    # Its imitation of Chat has no part for video.
    - dialects: [chat]
      documents: [pdf, docx, doc, xlsx, xls, pptx, ppt, odt, ods, odp, rtf, html, text]
      audio: true
      in_image_parts: true
      max_file_bytes: 52428800
      max_file_pages: 1000
    - documents: [pdf, docx, doc, xlsx, xls, pptx, ppt, odt, ods, odp, rtf, html, text]
      audio: true
      video: true
      in_image_parts: true
      max_file_bytes: 52428800
      max_file_pages: 1000

- name: code-assist
  url: https://cloudcode-pa.googleapis.com
  hosts: [cloudcode-pa.googleapis.com]
  serves: [gemini]
  takes_keys_of: [gemini]
  speaks: gemini
  catalogue: google
  limits: {formats: [png, jpeg, webp], max_image_bytes: 7000000, max_images: 3600, max_request_bytes: 100000000}
  files:
    - documents: [pdf, docx, doc, xlsx, xls, pptx, ppt, odt, ods, odp, rtf, html, text]
      audio: true
      video: true
      in_image_parts: true
      max_file_bytes: 52428800
      max_file_pages: 3000

# The limits are those of whichever provider it picks, and are learned from refusals.
- name: openrouter
  url: https://openrouter.ai/api/v1
  hosts: [openrouter.ai]
  serves: [chat, responses, anthropic]
  keys: ["sk-or-*"]
  key_env: [OPENROUTER_API_KEY]
  listing: models
  limits: {max_image_bytes: 30000000}
  # It converts a PDF itself for a model that takes none. Other types depend on the model.
  files: [{converts_pdf: true}]

- name: deepseek
  url: https://api.deepseek.com
  hosts: [api.deepseek.com]
  serves: [chat, responses, anthropic]
  routes: {anthropic: /anthropic}
  model: deepseek-flash
  key_env: [DEEPSEEK_API_KEY]
  # The source is api-docs.deepseek.com/guides/anthropic_api.
  aliases: [["claude-opus*", deepseek-v4-pro], ["claude-*", deepseek-flash]]
  lists_at_root: true
  limits:
    max_image_bytes: 33554432
    max_edge: 4096
    max_images: 600
    max_request_bytes: 50331648
    user_images_only: [chat]
  files: [{documents: []}]

- name: xai
  url: https://api.x.ai/v1
  hosts: [api.x.ai, "*.api.x.ai"]
  # Its reference still lists Messages, as deprecated.
  serves: [chat, responses, anthropic]
  keys: ["xai-*"]
  key_env: [XAI_API_KEY]
  listing: xai
  limits: {formats: [png, jpeg], max_image_bytes: 25000000, min_edge: 8, min_pixels: 512}
  files: [{dialects: [chat], documents: []}]

- name: groq
  url: https://api.groq.com/openai/v1
  hosts: [api.groq.com]
  serves: [chat, responses]
  keys: ["gsk_*"]
  key_env: [GROQ_API_KEY]
  transcription_model: whisper-large-v3-turbo
  limits: {formats: [png, jpeg], max_pixels: 33177600, max_images: 5, max_request_bytes: 4000000}
  files: [{documents: []}]

- name: mistral
  url: https://api.mistral.ai/v1
  hosts: ["*.mistral.ai"]
  serves: [chat]
  key_env: [MISTRAL_API_KEY]
  transcription_model: voxtral-mini-latest
  listing: models
  limits: {animation: false, max_image_bytes: 20000000, max_edge: 10000, max_images: 8}

- name: moonshot
  url: https://api.moonshot.ai/v1
  hosts: [api.moonshot.ai, api.moonshot.cn]
  serves: [chat, responses, anthropic]
  routes: {anthropic: /anthropic}
  key_env: [MOONSHOT_API_KEY]
  catalogue: moonshotai
  # An animation may be billed as video.
  limits: {animation: false, max_edge: 4096, max_request_bytes: 100000000, remote_urls: false}

- name: zai
  url: https://api.z.ai/api/paas/v4
  hosts: [api.z.ai, open.bigmodel.cn]
  serves: [chat, responses, anthropic]
  routes: {responses: /api/v1, anthropic: /api/anthropic}
  key_env: [ZAI_API_KEY, ZHIPU_API_KEY]
  limits: {formats: [png, jpeg], max_image_bytes: 5000000, max_edge: 6000, max_images: 150}

- name: dashscope
  url: https://dashscope-intl.aliyuncs.com/compatible-mode/v1
  hosts: ["dashscope*.aliyuncs.com"]
  serves: [chat, responses, anthropic]
  routes: {anthropic: /apps/anthropic}
  key_env: [DASHSCOPE_API_KEY]
  catalogue: alibaba
  limits: {min_edge: 11, max_aspect: 199}

# Qwen's vision models, which local servers often run, fail on a side under 32 px and on a ratio of 200.
- name: ollama
  url: http://127.0.0.1:11434
  hosts: ["*:11434"]
  serves: [ollama, chat, responses, anthropic]
  listing: ollama
  local: true
  # With 0.24.0, a WebP crashes the process that runs SmolVLM.
  limits: {formats: [png, jpeg], min_edge: 32, max_aspect: 199, remote_urls: false}
  # On its Anthropic route it drops a document without an error, and so does llama.cpp.
  files: [{documents: [], video: false, only_wav_and_mp3: true}]

- name: llama.cpp
  url: http://127.0.0.1:8080
  # This is the default port of newer builds (ggml-org/llama.cpp#26508).
  fallback_url: http://127.0.0.1:9931
  serves: [chat, responses, anthropic]
  listing: llama.cpp
  local: true
  # Build 9222 refuses a tool's image on Responses, and drops it without an error on its Anthropic route.
  limits: {formats: [png, jpeg, gif], min_edge: 32, max_aspect: 199, user_images_only: [responses, anthropic]}
  files: [{documents: []}]

- name: lmstudio
  url: http://127.0.0.1:1234/v1
  hosts: ["localhost:1234", "127.0.0.1:1234", "host.docker.internal:1234"]
  serves: [chat, responses, anthropic]
  listing: lmstudio
  local: true
  # It refuses an image in a tool message (QwenLM/qwen-code#3616).
  limits: {formats: [png, jpeg], min_edge: 32, max_aspect: 199, user_images_only: [chat]}
  files: [{documents: []}]

- name: vllm
  local: true
  limits: {min_edge: 32, max_aspect: 199}
  files: [{documents: []}]
