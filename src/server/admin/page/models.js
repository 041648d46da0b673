// The table of what is known of each model, and the button that forgets a lesson.

/** @import {ModelRow} from "./api.js" */

import { forgetLesson, read } from "./api.js";
import { button, byId, fill, make } from "./dom.js";
import { modelName } from "./labels.js";

/** Models are polled less often than requests, because listing a shared store is slow. */
const POLL_MS = 10_000;

/** When the models were last read, the number of recoveries at that time, and what was read. */
const last = { at: -Infinity, recoveries: 0, json: "" };

/** @param {number} recoveries */
export async function refreshModels(recoveries) {
  if (recoveries === last.recoveries && performance.now() - last.at < POLL_MS) return;
  Object.assign(last, { at: performance.now(), recoveries });
  const buttons = [...document.querySelectorAll("button")].filter((own) => own.dataset.lesson !== undefined);
  const models = /** @type {ModelRow[] | string} */ (await read("models"));
  if (typeof models === "string") return;
  // A request's details name a lesson after it has been forgotten, here or by `pixgate models forget`.
  buttons.forEach((own) => showKept(own, models.some(({ id }) => id === own.dataset.lesson)));
  // An unchanged table is left alone, so that its buttons keep the focus.
  if (JSON.stringify(models) === last.json) return;
  last.json = JSON.stringify(models);
  fill(byId("models"), ...models.map(modelRow));
  byId("learned").hidden = models.length === 0;
}

/** @param {string} id */
export function forgetButton(id) {
  const forget = button("Forget", async () => {
    if (await forgetLesson(id)) {
      document.querySelectorAll("button").forEach((own) => own.dataset.lesson === id && showKept(own, false));
    } else {
      forget.textContent = "That failed. Try again";
    }
    last.at = -Infinity;
  });
  forget.dataset.lesson = id;
  last.at = -Infinity;
  return forget;
}

/** @param {HTMLButtonElement} forget @param {boolean} isKept */
function showKept(forget, isKept) {
  if (forget.disabled !== isKept) return;
  forget.disabled = !isKept;
  forget.textContent = isKept ? "Forget" : "Forgotten";
}

/** @param {ModelRow} row */
function modelRow({ id, model, upstream, known, owner, evidence, expires, checked_again }) {
  const time = expires === null ? "" : new Date(expires * 1000).toLocaleString();
  const until = checked_again ? `${time}, then checked again` : time;
  const cells = {
    Model: modelName(model),
    Upstream: upstream,
    Known: known,
    For: owner,
    "Shown by": evidence,
    Until: until,
  };
  const labelled = Object.entries(cells).map(([label, content]) => {
    const cell = make("td", "", content || null);
    // A narrow page has no room for columns, and shows this beside the value.
    cell.dataset.label = label;
    return cell;
  });
  return make("tr", "", ...labelled, make("td", "", id !== null && forgetButton(id)));
}
