//! Chooses the server that transcribes a request's sound, and calls its `/audio/transcriptions`.

use std::{fmt, time::Duration};

use bytes::Bytes;
use http::{HeaderValue, Method, StatusCode, header};
use http_body_util::{BodyExt, Limited};
use serde::Deserialize;
use tokio::time::timeout;

use crate::{
    domain::{activity::Payer, dialect::Dialect, digest::Digest, json::Chunks},
    services::http::{Client, Credentials, locate, own_request},
};

/// A call goes on after the request has stopped waiting for it, since a local server may be slower than speech.
const CALL_TIMEOUT: Duration = Duration::from_secs(600);

const MAX_ANSWER_BYTES: usize = 4 << 20;

/// The config's `auxiliary.transcription` section, with its upstream and key resolved.
#[derive(Clone)]
pub struct TranscriberSettings {
    /// If this is `None`, each request uses its own upstream and key.
    pub credentials: Option<Credentials>,
    pub model: Option<String>,
    /// How long a request waits for all its transcripts.
    pub timeout: Duration,
}

#[derive(Clone)]
pub struct Transcriber {
    credentials: Credentials,
    /// A server with one model, as whisper.cpp is, needs no name.
    model: Option<String>,
    pub(super) timeout: Duration,
    /// Whether pixgate chose the client's upstream by itself, which the log has to announce.
    pub(super) is_automatic: bool,
    pub(super) payer: Payer,
}

/// Sound in a format that transcribers take. They go by the extension of its name.
#[derive(Clone)]
pub(super) struct SoundFile {
    pub bytes: Bytes,
    pub mime: &'static str,
    pub extension: &'static str,
}

/// The messages quote nothing of the answer, which may repeat the key.
#[derive(Debug)]
pub enum CallError {
    Status(StatusCode),
    /// whisper.cpp gives its errors the status 200.
    NoText,
    NoAnswer(String),
}

impl TranscriberSettings {
    /// Returns the configured transcriber, or else the client's upstream if that is known to transcribe.
    ///
    /// What the config names has no fallback, because it may have been chosen to keep sound from everyone else.
    pub fn choose(&self, client: Option<&Credentials>) -> Option<Transcriber> {
        let client = client.filter(|client| !client.dry_run);
        let credentials = match &self.credentials {
            Some(configured) => configured.on_terms_of(client, false),
            None => client?.clone(),
        };
        let model = self.model.clone().or_else(|| credentials.upstream.provider.transcription_model.clone());
        let is_automatic = self.credentials.is_none();
        (model.is_some() || !is_automatic).then_some(Transcriber {
            payer: credentials.payer(client),
            credentials,
            model,
            timeout: self.timeout,
            is_automatic,
        })
    }
}

impl Transcriber {
    /// Tells transcribers apart, so that one key's failures do not pause another.
    pub(super) fn identity(&self) -> Digest {
        let name = format!("{} {self}", self.credentials.upstream.url);
        Digest::of_parts(&[name.as_bytes()].into_iter().chain(self.credentials.keys()).collect::<Vec<_>>())
    }

    pub(super) async fn transcribe(&self, client: &Client, file: &SoundFile) -> Result<String, CallError> {
        #[derive(Deserialize)]
        struct Answer {
            text: String,
        }
        let no_answer = |cause: &dyn fmt::Display| CallError::NoAnswer(cause.to_string());
        let mut credentials = self.credentials.clone();
        credentials.upstream = locate(credentials.upstream).await;
        credentials.dialect = Dialect::Chat;
        let uri = credentials.route_uri(self.model.as_deref().unwrap_or_default(), "/v1/audio/transcriptions");
        let mut request =
            own_request(uri.ok_or_else(|| no_answer(&"its URL is not valid"))?, &credentials.headers, None);
        let boundary = format!("pixgate-{:016x}", getrandom::u64().map_err(|error| no_answer(&error))?);
        let content_type = HeaderValue::try_from(format!("multipart/form-data; boundary={boundary}"));
        request.headers_mut().insert(header::CONTENT_TYPE, content_type.map_err(|error| no_answer(&error))?);
        *request.method_mut() = Method::POST;
        *request.body_mut() = self.form(&boundary, file).into();

        let exchange = async {
            let response = client.send(request).await.map_err(|error| no_answer(&error))?;
            if !response.status().is_success() {
                return Err(CallError::Status(response.status()));
            }
            let body = Limited::new(response.into_body(), MAX_ANSWER_BYTES).collect().await;
            let answer = serde_json::from_slice::<Answer>(&body.map_err(|error| no_answer(&error))?.to_bytes());
            Ok(spoken_words(&answer.map_err(|_| CallError::NoText)?.text))
        };
        timeout(CALL_TIMEOUT, exchange).await.map_err(|_| no_answer(&"it took too long"))?
    }

    /// `file` and `model` are all the fields that every server takes.
    fn form(&self, boundary: &str, file: &SoundFile) -> Chunks {
        let field = |name| format!("--{boundary}\r\nContent-Disposition: form-data; name=\"{name}\"");
        let model =
            self.model.as_ref().map(|model| format!("{}\r\n\r\n{model}\r\n", field("model"))).unwrap_or_default();
        let SoundFile { bytes, mime, extension } = file;
        let head = format!("{model}{}; filename=\"sound.{extension}\"\r\nContent-Type: {mime}\r\n\r\n", field("file"));
        Chunks::from(head).then(bytes.clone()).then(format!("\r\n--{boundary}--\r\n"))
    }
}

/// whisper.cpp breaks its lines anywhere, and writes a marker for silence.
fn spoken_words(text: &str) -> String {
    text.split_whitespace().filter(|word| *word != "[BLANK_AUDIO]").collect::<Vec<_>>().join(" ")
}

impl fmt::Display for Transcriber {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let model = self.model.as_deref().unwrap_or("the transcriber").escape_debug();
        write!(f, "{model} on {}", self.credentials.upstream.name)
    }
}

impl fmt::Display for CallError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Status(status) => write!(f, "it answered {status}"),
            Self::NoText => f.write_str("its answer holds no text"),
            Self::NoAnswer(cause) => write!(f, "it gave no answer ({cause})"),
        }
    }
}
