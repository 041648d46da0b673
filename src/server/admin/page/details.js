// The pane that tells what happened to the selected request.

/** @import {Details, Line, RecoveryStep} from "./api.js" */

import { fileCard, imageCard } from "./attachments.js";
import { button, byId, fill, make, quotation } from "./dom.js";
import { bytes, contentLabel, count, modelName, number, outcomeLine, tags } from "./labels.js";
import { forgetButton } from "./models.js";

const IMAGES_AT_ONCE = 20;

/** @param {Line} line @param {Details} details @param {string} link */
export function showDetails(line, details, link) {
  const files = (details.files ?? []).map(fileCard).reverse();
  fill(byId("detail"), heading(line, details, link), failure(line, details), recovery(details), ...files);
  showImages(line, details, details.images?.length ?? 0);
}

/** @param {string} message */
export function showMessage(message) {
  fill(byId("detail"), make("p", "faint", message));
}

/** @param {Line} line @param {Details} details @param {string} link */
function heading(line, { dialect, bytes_in = 0, bytes_out = 0, images = [] }, link) {
  const { verdicts = {}, cut_moved = false } = line.images ?? {};
  const all = Object.values(verdicts).reduce((sum, more) => sum + more, 0);
  const kept = images.length;
  const dropped = verdicts.dropped ?? 0;
  const remarks = [
    !line.images && `${contentLabel(line)}.`,
    dropped > 0 && `${count(dropped, "image")} dropped from the history.`,
    cut_moved && "That is more than on the last turn, which breaks the prompt cache once.",
    all > kept && `Only the newest ${number(kept)} of ${number(all)} images are kept.`,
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

/** @param {Line} line @param {Details} details */
function failure({ outcome }, { request, upstream_url }) {
  if (outcome === "answered") return null;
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
  if (steps.length === 0 && learned.length === 0) return null;
  const lessons = learned.map(({ id, known, evidence }) =>
    make("p", "row", make("b", "", `Learned: ${known}.`), `Shown by: ${evidence}.`, forgetButton(id)),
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

/**
 * Appends the images that come before `end`, newest first, and a button for any that remain.
 * @param {Line} line @param {Details} details @param {number} end
 */
function showImages(line, details, end) {
  const begin = Math.max(0, end - IMAGES_AT_ONCE);
  const images = (details.images ?? []).slice(begin, end);
  const cards = images.map((image, at) => imageCard(image, `requests/${line.id}/images/${begin + at}`)).reverse();
  byId("detail").append(...cards);
  if (begin > 0) {
    const more = button(`Show earlier images (${number(begin)})`, () => {
      more.remove();
      showImages(line, details, begin).focus();
    });
    byId("detail").append(more);
  }
  return cards[0];
}
