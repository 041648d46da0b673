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
  const models = /** @type {ModelRow[] | string} */ (await read("models"));
  // An unchanged table is left alone, so that its buttons keep the focus.
  if (typeof models === "string" || JSON.stringify(models) === last.json) return;
  last.json = JSON.stringify(models);
  fill(byId("models"), ...models.map(modelRow));
  byId("learned").hidden = models.length === 0;
}

/** @param {string} id */
export function forgetButton(id) {
  const forget = button("Forget", async () => {
    const isGone = await forgetLesson(id);
    forget.textContent = isGone ? "Forgotten" : "That failed. Try again";
    forget.disabled = isGone;
    last.at = -Infinity;
  });
  return forget;
}

/** @param {ModelRow} row */
function modelRow({ id, model, upstream, known, owner, evidence, expires, checked_again }) {
  const time = expires === null ? "" : new Date(expires * 1000).toLocaleString();
  const until = checked_again ? `${time}, then checked again` : time;
  const cells = [modelName(model), upstream, known, owner, evidence, until, id !== null && forgetButton(id)];
  return make("tr", "", ...cells.map((cell) => make("td", "", cell)));
}
