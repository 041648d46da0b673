// The words and figures that the list and the details both show.

/** @import {CallCounts, ImageFacts, Line, Size} from "./api.js" */

import { make } from "./dom.js";

/** @type {Record<string, string>} */
const CONTENTS = {
  not_read: "passed through",
  unscanned: "not inspected",
  attachments: "with attachments",
  no_attachments: "without attachments",
  turned_off: "not inspected (x-pixgate: off)",
  disabled: "not inspected (enabled: false)",
  signed: "not inspected (signed with SigV4)",
  unreadable: "not inspected (the body is not readable JSON)",
};

/** @type {Record<string, string>} */
const STAGES = {
  receiving: "receiving the request",
  asking_about_model: "asking the upstream about the model",
  preparing: "preparing the request",
  transcribing: "waiting for a transcript",
  describing: "waiting for descriptions",
  probing: "probing for the cause of a refusal",
  sending: "waiting for the provider",
};

/** @type {Record<string, string>} */
const OUTCOMES = {
  refused: "refused",
  broke_off: "broke off",
  no_answer: "no answer",
  proxy_error: "failed",
  client_left: "the client left",
};

/** Says what a request without a report was. @param {Line} line */
export function contentLabel({ requests, upstream, content, stage }) {
  if (stage === "receiving" || (stage !== null && content === "unscanned")) return "1 request being read";
  return `${count(requests, "request")} ${upstream ? (CONTENTS[content] ?? "") : "sent nowhere"}`;
}

/** @param {Line} line */
export function outcomeLine({ upstream, status, outcome, stage, added_ms }, more = "") {
  const code = status === 101 ? "WebSocket" : status > 0 && String(status);
  const words = [code, stage === null ? OUTCOMES[outcome] : STAGES[stage]].filter(Boolean).join(" ");
  const tone = outcome === "answered" ? "" : outcome === "waiting" || outcome === "client_left" ? "caution" : "failed";
  const [amount, unit] = added_ms < 1000 ? [added_ms, "ms"] : [added_ms / 1000, "s"];
  const added = outcome === "waiting" && amount === 0 ? "" : ` · +${amount.toFixed(amount < 10 ? 1 : 0)} ${unit}`;
  return make("span", "faint", `${upstream || "pixgate"} · `, make("span", tone, words), added + more);
}

/** @param {Line} line */
export function tags({ images, calls_model, outcome }) {
  if (!images) return [];
  return [
    calls_model && images.lost > 0 && make("span", "tag lost", `${images.lost} with a loss`),
    calls_model && images.reduced > 0 && make("span", "tag notice", `${images.reduced} with a warning`),
    ...Object.entries(images.verdicts).map(([name, amount]) => make("span", `tag ${name}`, `${amount} ${name}`)),
    ...Object.entries(images.file_verdicts).map(([name, amount]) =>
      make("span", `tag ${name}`, `${count(amount, "file")} ${name}`),
    ),
    outcome === "answered" && images.recovered > 0 && make("span", "tag notice", "refusal healed"),
    images.cut_moved && make("span", "tag notice", "older images dropped"),
  ];
}

/** A <bdi> keeps direction marks in the name from reordering the text around it. @param {string | null} model */
export function modelName(model) {
  return make("bdi", "", model || "(no model)");
}

/** @param {ImageFacts} facts */
export function imageFacts({ format, size, bytes: length }) {
  const shape = [format?.toUpperCase(), size && dimensions(size)].filter(Boolean).join(" ");
  return [shape, length > 0 && bytes(length)].filter(Boolean).join(" · ");
}

/** @param {Size} size */
export function dimensions({ width, height }) {
  return `${width}×${height}`;
}

/** It is empty if there was no call. @param {CallCounts} calls */
export function callCounts({ descriptions, transcripts, probes }) {
  const counts = Object.entries({ description: descriptions, transcript: transcripts, probe: probes });
  return counts.flatMap(([noun, amount]) => (amount > 0 ? [count(amount, noun)] : [])).join(", ");
}

/** @param {number} length */
export function bytes(length) {
  const power = [1e3, 999_950, 999_950_000].filter((bound) => length >= bound).length;
  return power === 0 ? `${length} B` : `${(length / 1000 ** power).toFixed(1)} ${["kB", "MB", "GB"][power - 1]}`;
}

/** @param {number} seconds */
export function clock(seconds) {
  const tenths = Math.floor(seconds * 10);
  return `${Math.floor(tenths / 600)}:${((tenths % 600) / 10).toFixed(1).padStart(4, "0")}`;
}

/** @param {number} amount @param {string} noun */
export function count(amount, noun) {
  return `${number(amount)} ${noun}${amount === 1 ? "" : "s"}`;
}

/** @param {number} amount */
export function number(amount) {
  return amount.toLocaleString("en");
}
