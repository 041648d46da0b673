// The cards that show each attachment beside what the model got.

/** @import {FileReport, ImageReport, RecordingReport} from "./api.js" */

import { make, quotation } from "./dom.js";
import { bytes, clock, count, imageFacts, number } from "./labels.js";
import { openViewer } from "./viewer.js";

/** An original in any other format is shown as a scaled-down preview. */
const BROWSER_FORMATS = ["png", "jpeg", "gif", "webp"];

/** @type {Record<string, string>} */
const MEANINGS = {
  untouched: "sent as it came",
  mended: "its label, base64 or position was corrected",
  inlined: "a token, URL or serialized block became the attachment",
  rasterized: "providers take no SVG, so it was drawn",
  converted: "encoded as PNG or JPEG",
  refitted: "fitted to the budget and the provider's limits",
  tiled: "cut into tiles, so that its text stays readable",
  described: "the model gets a description instead",
  transcribed: "replaced by the text in it",
};

/** @param {ImageReport} image @param {string} url */
export function imageCard(image, url) {
  const { handle, page, frame, verdict, warnings, original, sent, text } = image;
  const frameName = frame && `Frame at ${clock(frame.seconds)} of ${frame.recording}`;
  const name = page ? `Page ${page.number} of ${page.document}` : (frameName ?? handle);
  const isLink = original.bytes === 0 && !page;
  const isPreview = !isLink && !BROWSER_FORMATS.includes(original.format ?? "");
  const weight = sent.reduce((sum, tile) => sum + tile.bytes, 0);
  const sentFacts = sent.length > 1 ? `${sent.length} tiles · ${bytes(weight)}` : sent.map(imageFacts).join();

  const before = {
    caption: caption(isPreview ? "Original (preview)" : "Original", imageFacts(original), image.tokens_before),
    urls: isLink ? [] : [`${url}/original`],
    text: null,
  };
  const after = {
    caption: caption("Sent", sentFacts || (text === null ? "the same link" : "text"), image.tokens_after),
    urls: sent.map((_, tile) => `${url}/sent/${tile}`),
    text,
  };
  const enlarge = () => openViewer(name, before, after);
  const shown = isLink ? make("p", "faint", "A URL or file id") : previews(before.urls, "The original", enlarge);
  const pair = make(
    "div",
    "pair",
    figure(before.caption, shown),
    figure(after.caption, sent.length > 0 && previews(after.urls, "What was sent", enlarge), quotation(text)),
  );
  const made = page ? "the page was drawn for the model" : frame && "the frame was taken from a recording";
  const meaning = made && sent.length > 0 ? made : MEANINGS[verdict];
  return card(verdict, titleRow(image, meaning, name), ...warnings.map((text) => make("p", "caution", text)), pair);
}

/** @param {FileReport} file */
export function fileCard(file) {
  const { handle, kind, verdict, media_type, pages, pages_sent, recording, text } = file;
  const length = recording?.seconds && clock(recording.seconds);
  const facts = [media_type ?? kind, file.bytes > 0 && bytes(file.bytes), length, pages !== null && count(pages, "page")];
  const sent = pages_sent !== null ? `the text of ${count(pages_sent, "page")}` : text === null ? "the file" : "a note";
  const pair = make(
    "div",
    "pair",
    figure(caption("Original", facts.filter(Boolean).join(" · "), 0)),
    figure(caption("Sent", recording ? recordingFacts(recording) : sent, file.tokens_after), quotation(text)),
  );
  const textOrSound = text === null ? "an MP3" : "its text";
  const substitute = recording?.frames ? "the frames in which something changed" : textOrSound;
  const meaning = verdict === "converted" ? `the model gets ${substitute} instead` : MEANINGS[verdict];
  const missing = typeof recording?.transcript === "object" ? [recording.transcript.missing] : [];
  const cautions = missing.map((reason) => make("p", "caution", `It has no transcript: ${reason}.`));
  return card(verdict, titleRow(file, meaning, handle), ...cautions, pair);
}

/** @param {RecordingReport} recording */
function recordingFacts({ frames, transcript }) {
  const speech = transcript === "sent" ? "a transcript" : transcript === "no_speech" && "no speech";
  return [frames > 0 && count(frames, "frame"), speech].filter(Boolean).join(" · ");
}

/** @param {string} verdict @param {...Node} children */
function card(verdict, ...children) {
  return Object.assign(make("article", verdict, ...children), { tabIndex: -1 });
}

/** @param {ImageReport | FileReport} attachment @param {string | undefined} meaning @param {string} name */
function titleRow({ verdict, reason, moved }, meaning, name) {
  const why = `${reason ?? meaning ?? ""}${moved ? "; moved to user content" : ""}`;
  return make("div", "row", make("span", `tag ${verdict}`, verdict), why, make("h3", "faint end", name));
}

/** @param {string} title @param {...(Node | false)} children */
function figure(title, ...children) {
  return make("figure", "", make("figcaption", "faint", title), ...children);
}

/** @param {string} name @param {string} facts @param {number} tokens */
function caption(name, facts, tokens) {
  return [name, facts, tokens > 0 && `~${number(tokens)} tokens`].filter(Boolean).join(" · ");
}

/** @param {string[]} urls @param {string} name @param {() => void} enlarge */
function previews(urls, name, enlarge) {
  const buttons = urls.map((url, index) => {
    const tile = urls.length > 1 && String(index + 1);
    const alt = `${name}${tile ? `, tile ${tile}` : ""}; opens the large view`;
    const image = Object.assign(make("img", ""), { loading: "lazy", alt, src: url });
    const opener = make("button", "", image, tile && make("span", "tile-number", tile));
    opener.addEventListener("click", enlarge);
    image.addEventListener("error", () => opener.replaceWith(make("p", "faint", "Not kept, or not an image")));
    return opener;
  });
  return make("div", "previews", ...buttons);
}
