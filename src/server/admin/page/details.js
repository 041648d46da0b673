// The pane that tells what happened to the selected request.

/** @import {Details, FileReport, ImageReport, Line, RecoveryStep} from "./api.js" */

import { fileCard, imageCard } from "./attachments.js";
import { button, byId, make, quotation, update } from "./dom.js";
import { bytes, callCounts, contentLabel, count, modelName, number, outcomeLine, tags } from "./labels.js";
import { forgetButton } from "./models.js";

const CARDS_AT_ONCE = 20;

/** The link of the request in the pane, and how many of its cards the user has asked for. */
const shown = { link: "", cards: 0 };

/** @param {Line} line @param {Details} details @param {string} link */
export function showDetails(line, details, link) {
  if (shown.link !== link) Object.assign(shown, { link, cards: CARDS_AT_ONCE });
  /** @param {unknown} source What the part is made from. @param {() => Element} build */
  const part = (source, build) => ({ key: JSON.stringify([link, source]), build });
  const { request } = details;
  const sent = line.outcome === "refused" ? "Sent in a refused request" : "Sent";
  const sentTitle = request.is_unsent ? "Prepared, not sent" : sent;
  const hasRecovery = request.steps.length > 0 || request.learned.length > 0;
  const cards = newestFirst(details).map(({ file, image, index }) => {
    if (!image) return part([file, sentTitle], () => fileCard(/** @type {FileReport} */ (file), sentTitle));
    const url = `requests/${line.id}/images/${index}`;
    return part([image, url, sentTitle], () => imageCard(image, { url, sentTitle, file }));
  });
  const showMore = () => {
    const first = shown.cards;
    shown.cards += CARDS_AT_ONCE;
    showDetails(line, details, link);
    byId("detail").querySelectorAll("article")[first].focus();
  };
  const hidden = cards.length - shown.cards;
  const parts = [
    part([line, details.bytes_out, request.own_calls], () => heading(line, details, link)),
    line.outcome !== "answered" && part([line.outcome, request.cause], () => failure(line, details)),
    hasRecovery && part([request.steps, request.learned], () => recovery(details)),
    ...cards.slice(0, shown.cards),
    hidden > 0 && part([line, hidden], () => button(`Show more (${number(hidden)})`, showMore)),
  ];
  update(byId("detail"), parts.filter((own) => own !== false));
}

/** @param {string} message */
export function showMessage(message) {
  shown.link = "";
  update(byId("detail"), [{ key: `message ${message}`, build: () => make("p", "faint", message) }]);
}

/** The pages and frames of a file follow it, in their own order. @param {Details} details */
function newestFirst({ files = [], images = [] }) {
  /** @type {{position: number, file?: FileReport, image?: ImageReport, index?: number}[]} */
  const entries = [
    ...files.map((file) => ({ position: file.position, file })),
    ...images.map((image, index) => ({ position: image.position, image, index })),
  ];
  /** @type {(typeof entries)[]} */
  const groups = [];
  for (const entry of entries.sort((one, other) => one.position - other.position)) {
    const group = groups.at(-1);
    const source = entry.image?.page?.document ?? entry.image?.frame?.recording;
    if (source !== undefined && group?.[0].file?.handle === source) group.push({ ...entry, file: group[0].file });
    else groups.push([entry]);
  }
  return groups.reverse().flat();
}

/** @param {Line} line @param {Details} details @param {string} link */
function heading(line, details, link) {
  const { dialect, bytes_in = 0, bytes_out = 0, images = [], files = [] } = details;
  const { verdicts = {}, file_verdicts = {}, cut_moved = false } = line.images ?? {};
  const all = [...Object.values(verdicts), ...Object.values(file_verdicts)].reduce((sum, more) => sum + more, 0);
  const kept = images.length + files.length;
  const dropped = verdicts.dropped ?? 0;
  const remarks = [
    !line.images && `${contentLabel(line)}.`,
    line.images && !line.calls_model && "It asks for no answer, so it may lack descriptions and transcripts.",
    dropped > 0 && `${count(dropped, "image")} dropped from the history.`,
    cut_moved && "That is more than on the last turn, which breaks the prompt cache once.",
    all > kept && `The inspector keeps only the newest ${number(kept)} of its ${number(all)} attachments.`,
    ...costs(line, details),
  ].filter(Boolean);
  const anchor = Object.assign(make("a", "faint", `Request ${line.id}`), { href: link });
  return make(
    "header",
    "",
    make("div", "row", make("h2", "", modelName(line.model)), anchor, make("span", "row end", ...tags(line))),
    outcomeLine(line, dialect ? ` · ${dialect} · ${bytes(bytes_in)} → ${bytes(bytes_out)}` : ""),
    remarks.length > 0 && make("p", "", remarks.join(" ")),
  );
}

/** A request that got no answer has saved nothing. @param {Line} line @param {Details} details */
function costs({ outcome }, { request, tokens_saved, tokens_of_stand_ins }) {
  const wasAnswered = outcome === "answered" || outcome === "broke_off";
  const change = `About ${count(Math.abs(tokens_saved), "token")} ${tokens_saved < 0 ? "added" : "saved"} on images.`;
  const standIns = `Descriptions, converted files and notes cost about ${count(tokens_of_stand_ins, "token")}.`;
  const { client_key, configured_key, unbilled } = request.own_calls;
  const calls = Object.entries({
    "Billed to the client's key": client_key,
    "Billed to the key in auxiliary": configured_key,
    "Not billed (refused, unanswered or without a key)": unbilled,
  });
  return [
    wasAnswered && tokens_saved !== 0 && change,
    wasAnswered && tokens_of_stand_ins > 0 && standIns,
    ...calls.map(([payer, counts]) => callCounts(counts) && `${payer}: ${callCounts(counts)}.`),
  ];
}

/** @param {Line} line @param {Details} details */
function failure({ outcome }, { request, upstream_url }) {
  return make(
    "section",
    "",
    make("h3", "", outcome === "waiting" ? "No answer yet" : "What went wrong"),
    request.cause !== null && make("p", "", `Cause: ${request.cause}`),
    upstream_url !== null && make("p", "", `Upstream: ${upstream_url}`),
    request.provider_message !== null && make("p", "", "The provider said:"),
    quotation(request.provider_message),
  );
}

/** @param {Details} details */
function recovery({ request: { steps, learned } }) {
  const lessons = learned.map(({ id, known, owner, evidence }) =>
    make("p", "", make("b", "", `Learned: ${known}. `), `For ${owner}. Shown by: ${evidence}. `, forgetButton(id)),
  );
  return make("section", "recovery", make("h3", "", "Recovery"), make("ol", "", ...steps.map(step)), ...lessons);
}

/**
 * A message is quoted only the first time.
 * @param {RecoveryStep} own @param {number} index @param {RecoveryStep[]} steps
 */
function step({ action, result, provider_message }, index, steps) {
  const isNew = steps.findIndex((other) => other.provider_message === provider_message) === index;
  return make("li", "", `${action}: `, make("b", "", result), isNew && quotation(provider_message));
}
