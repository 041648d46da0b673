// The cards that show each attachment beside what the model got.

/** @import {FileReport, ImageReport, RecordingReport} from "./api.js" */

import { make, quotation } from "./dom.js";
import { bytes, clock, count, dimensions, imageFacts, number } from "./labels.js";
import { openViewer } from "./viewer.js";

/** An original in any other format is shown as a preview. */
const BROWSER_FORMATS = ["png", "jpeg", "gif", "webp"];

/** @type {Record<string, string>} */
const MEANINGS = {
  untouched: "left as it came",
  mended: "its label, base64 or position was corrected",
  inlined: "a token, URL or serialized block became the attachment",
  rasterized: "providers take no SVG, so it was drawn",
  converted: "encoded as PNG or JPEG",
  refitted: "fitted to the budget and the provider's limits",
  tiled: "cut into tiles, so that its text stays readable",
  described: "the model gets a description instead",
  transcribed: "replaced by the text in it",
};

/**
 * @param {ImageReport} image
 * @param {{url: string, sentTitle: string, file: FileReport | undefined}} context The image may be taken from `file`.
 */
export function imageCard(image, { url, sentTitle, file }) {
  const { page, frame, verdict, warnings, original, sent, rendition, text } = image;
  const isLink = original.bytes === 0 && !page;
  const isPreview = !isLink && ((page ?? frame) !== undefined || !BROWSER_FORMATS.includes(original.format ?? ""));
  const weight = sent.reduce((sum, tile) => sum + tile.bytes, 0);
  const pieces = `${count(sent.length, verdict === "tiled" ? "tile" : "page")} · ${bytes(weight)}`;
  const sentFacts = sent.length > 1 ? pieces : sent.map(imageFacts).join();
  const name = imageName(image, file);
  const showsPreviewOfSent = sent.some(({ format }) => !BROWSER_FORMATS.includes(format ?? ""));
  const afterTitle = showsPreviewOfSent ? `${sentTitle} (preview)` : sentTitle;
  const originalCaption = (/** @type {string} */ title) =>
    caption(title, page ? "" : imageFacts(original), image.tokens_before);

  // Ids start again at a restart, and a retry changes what was sent. The digest keeps the browser from mixing them up.
  const before = {
    caption: originalCaption(isPreview ? "Original (preview)" : "Original"),
    urls: isLink ? [] : [`${url}/original?digest=${image.handle}`],
  };
  const after = {
    caption: caption(afterTitle, sentFacts || (text === null ? asItCame(isLink) : "text"), image.tokens_after),
    urls: sent.map((_, tile) => `${url}/sent/${tile}?digest=${rendition}`),
  };
  const enlarge = () => openViewer(name, image, before, after);
  const shown = isLink ? make("p", "faint", "A URL or file id") : previews(before.urls, "The original", enlarge);
  const left = figure(before.caption, shown);
  const picture = shown.querySelector("img");
  picture?.addEventListener("load", () => {
    const size = { width: picture.naturalWidth, height: picture.naturalHeight };
    if (!original.size || page || size.width >= original.size.width) return;
    before.caption = originalCaption(`Original (preview, reduced to ${dimensions(size)})`);
    left.firstElementChild?.replaceChildren(before.caption);
  });
  const right = figure(after.caption, sent.length > 0 && previews(after.urls, "What was sent", enlarge), reading(text));
  const made = page ? "taken from the document" : frame && "taken from the recording";
  const meaning = made && sent.length > 0 ? made : MEANINGS[verdict];
  const pair = make("div", "pair", left, right);
  const element = card(verdict, titleRow(image, meaning, name), ...cautions(warnings), pair);
  element.classList.toggle("part", file !== undefined);
  return element;
}

/** @param {ImageReport} image @param {FileReport | undefined} file */
function imageName({ handle, page, frame }, file) {
  if (frame) return `Frame at ${clock(frame.seconds)} of ${file?.name ?? frame.recording}`;
  const noun = !file ? "Image" : file.media_type === "application/pdf" ? "Page" : "Picture";
  return page ? `${noun} ${page.number} of ${file?.name ?? page.document}` : handle;
}

/** @param {boolean} isLink */
function asItCame(isLink) {
  return isLink ? "the same link" : "as it came";
}

/** @param {FileReport} file @param {string} sentTitle */
export function fileCard(file, sentTitle) {
  const { handle, name, kind, verdict, warnings, media_type, pages, recording, text } = file;
  const length = recording?.seconds && clock(recording.seconds);
  const extent = pages !== null && unit(file) !== "part" && count(pages, unit(file));
  const facts = [media_type ?? kind, file.bytes > 0 && bytes(file.bytes), length, extent, name !== null && handle];
  const textOrSound = recording === undefined && file.pages_sent === null ? "an MP3" : "its text";
  const substitute = recording?.frames ? "the frames in which something changed" : textOrSound;
  const meaning = verdict === "converted" ? `the model gets ${substitute} instead` : MEANINGS[verdict];
  return card(
    `${verdict} file`,
    titleRow(file, meaning, name || handle),
    ...cautions(warnings),
    make("p", "faint", caption("Original", facts.filter(Boolean).join(" · "), 0)),
    figure(caption(sentTitle, sentOfFile(file), file.tokens_after), reading(text)),
  );
}

/** A file without pages of its own has been cut into parts. @param {FileReport} file */
function unit({ media_type }) {
  if (media_type === "application/pdf") return "page";
  return /presentation|powerpoint/.test(media_type ?? "") ? "slide" : "part";
}

/** @param {FileReport} file */
function sentOfFile(file) {
  const { verdict, pages, pages_sent, recording } = file;
  if (recording) return recordingFacts(recording);
  if (pages_sent === null || pages === null) return ["omitted", "dropped"].includes(verdict) ? "a note" : "the file";
  if (unit(file) === "part" && pages_sent === pages) return "its text";
  return `the text of ${pages_sent < pages ? `${number(pages_sent)} of ` : ""}${count(pages, unit(file))}`;
}

/** @param {string[]} warnings */
function cautions(warnings) {
  return warnings.map((text) => make("p", "caution", text));
}

/** A long text scrolls, so the keyboard has to reach it. @param {string | null} text */
function reading(text) {
  const element = quotation(text);
  return element && text !== null && text.length > 500 ? Object.assign(element, { tabIndex: 0 }) : element;
}

/** @param {RecordingReport} recording */
function recordingFacts({ frames, transcript }) {
  const speech = transcript === "sent" ? "a transcript" : transcript === "no_speech" && "no speech";
  return [frames > 0 && count(frames, "frame"), speech].filter(Boolean).join(" · ");
}

/** @param {string} className @param {...Node} children */
function card(className, ...children) {
  return Object.assign(make("article", className, ...children), { tabIndex: -1 });
}

/** @param {ImageReport | FileReport} attachment @param {string | undefined} meaning @param {string} name */
function titleRow({ verdict, reason, moved }, meaning, name) {
  const why = `${reason ?? meaning ?? ""}${moved ? "; moved to user content" : ""}`;
  return make("div", "row", make("h3", "", make("bdi", "", name)), make("span", `tag ${verdict}`, verdict), why);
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
