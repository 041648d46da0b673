# Every setting of pixgate. No file is needed. A line such as "#websocket: true" shows a default. Remove the # only from
# those that you change, so that the others follow later releases. The entries of `upstreams` and `models` are samples.
# Each key is also a variable: vision.max_tiles is PIXGATE_VISION_MAX_TILES. Times are seconds, or 90s, 15m, 24h, 7d.
# A running proxy reloads this file when it is saved; see docs/configuration.md for what needs a restart.

# A port alone is on 127.0.0.1.
#listen: 127.0.0.1:7494

# Where requests go: an upstream's name, or the base URL that the provider's SDK would be given. Unset, the request's key
# or a leading /NAME/ picks a built-in provider. Setting it turns the built-in names off.
#upstream: null
# The formats and limits of `upstream`: a provider's name. Unset, its host decides.
#profile: null

# Upstreams reached as /NAME/. An entry with a built-in name overrides that one, and needs no url.
upstreams:
  #local: {url: "http://127.0.0.1:8080/v1", profile: llama.cpp}
  #anthropic: {limits: {max_images: 600}}
  #private: {url: "https://llm.example/v1", enabled: false, websocket: false}

# false answers Responses over WebSocket with 426, so that clients use HTTP.
#websocket: true
# A PEM file of CAs to trust besides the system's and SSL_CERT_FILE.
#ca_file: null

# Settings by model. Names are globs, and for each key the most specific match wins. An entry takes enabled,
# image_input_mode, any key of `vision` or `documents`, and what the model takes: supports_vision, supports_pdf,
# supports_office (every other document), supports_audio and supports_video.
models:
  #"deepseek-v4-pro*": {supports_vision: false}
  #"claude-*": {max_edge_pixels: 2000, embed_target_bytes: 524288}

agent:
  #image_input_mode: auto       # auto, native (always pixels) or text (never pixels)

# The model that describes images for text-only ones, and the server that transcribes sound for those that do not hear.
auxiliary:
  vision:
    #provider: auto             # auto (the request's own upstream and key), or an upstream's name
    #model: null                # unset: the cheapest listed model that sees
    #base_url: null             # beats provider
    #api: null                  # chat, responses, anthropic or gemini; unset: the provider's own
    #api_key: null
    #api_key_env: null          # unset: the named provider's usual variable
    #timeout: 45                # for all of a request's descriptions together
    #max_images: 24             # new descriptions per request, newest first; older images get a lasting note
  transcription:
    #provider: auto             # auto (the request's own upstream and key, on OpenAI, Groq and Mistral), or an upstream's name
    #model: null                # unset: the provider's usual one, if it has one
    #base_url: null             # beats provider; any server with /audio/transcriptions
    #api_key: null
    #api_key_env: null
    #timeout: 45                # for all of a request's transcripts together; a later turn gets those that were late

vision:
  #embed_target_bytes: null     # per image as sent (base64 and its prefix); unset: 256 KiB, and up to 1 MiB where
                                # less would show; a number is a cap (64 KiB..4 MiB)
  #max_calls_per_image: null    # copies of one image in tool results; unset: 3 in subagents, else no limit; 0: no limit
  #replay_recent_images: null   # unset: all that the provider allows; N: the newest N to 2N-1; 0: the current turn only
  #max_edge_pixels: null        # unset: 1568, and more for small text, up to what the model uses; a number is a cap
  #max_tiles: 6                 # for long pages, small text and the pages of a TIFF; 1 turns tiling off
  #tile_dense: true             # also tile an image whose text would be unreadable in one
  #keep_dimensions: []          # further tools whose screenshots are clicked on, as globs; "!GLOB" removes well-known ones
  #lift_tool_strings: true      # base64 of an image or a PDF in a tool's text becomes that attachment
  #keep_originals: 24h          # after last use, for vision_analyze and the inspector; 0 keeps none
  #unsupported_formats: convert # or omit: BMP, TIFF and the like become a note

recovery:
  #probes: true                 # find the cause of a refusal with small requests; an accepted one is billed

# Limits for one document that is converted to text. vision_analyze reads on where it was cut.
documents:
  #max_characters: 200000       # and at most half the model's context, where that is known
  #max_page_images: 20          # for scans, figures and ruled tables; 0 sends none

recordings:
  #max_frames: 12               # of one video or screen recording; vision_analyze shows any other moment

# URLs of images and documents. vision_analyze keeps to the same limits, whether or not this is enabled.
fetch:
  #enabled: false               # fetch them for targets that take none, and for the describer
  #allow_private: false         # allow loopback, private and link-local addresses
  #max_bytes: 20971520
  #max_redirects: 3
  #timeout: 10

analyze:
  #allowed_folders: []          # where vision_analyze may read, besides its working directory

access:
  #token: null                  # once set, the proxy and the inspector need it
  #allowed_hosts: []            # further names in Host, when listening on loopback
  #allowed_origins: []          # web pages that may use the proxy

limits:
  #max_request_bytes: 536870912  # after decompression
  #max_buffered_bytes: 1073741824  # all bodies under way together; further requests wait
  #client_timeout: 120          # for a client that stops sending or reading, and for an idle connection
  #shutdown_timeout: 120        # how long open streams get after SIGTERM
  #workers: null                # codec processes; unset: one per core, at least 4 and at most 8
  #image_time: 6                # processor time for one image
  #image_memory_bytes: 1610612736

#store: null                    # a folder, memory, redis://... or rediss://...; unset: the platform's state folder
quotas:
  #memory_bytes: 134217728      # images held in memory
  #picture_bytes: 2147483648    # renditions and originals in the folder
  #description_bytes: 268435456

#log_format: text               # or json
