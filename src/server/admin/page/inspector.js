// Polls pixgate, lists its requests, and keeps track of which one is selected.

/** @import {Details, Line, Overview, Totals} from "./api.js" */

import { read } from "./api.js";
import { showDetails, showMessage } from "./details.js";
import { byId, fill, make, setText } from "./dom.js";
import { bytes, contentLabel, modelName, number, outcomeLine, tags } from "./labels.js";
import { refreshModels } from "./models.js";
import { isViewerOpen } from "./viewer.js";

const POLL_MS = 1000;

/** A user who has scrolled further than this is taken to be reading. */
const READING_SCROLL = 40;

const GONE = "This request is no longer kept. The list is only in memory, and a restart empties it.";
const DENIED = "pixgate refuses this address, as it does after its access token has changed. Open the new address.";

/** @type {Line[]} Newest first. */
let lines = [];
/** The rows by `linkOf`. They are kept between polls, and with them the focus and the scroll position. */
let rows = /** @type {Map<string, {link: HTMLAnchorElement, json: string}>} */ (new Map());
/** @type {Line | undefined} The request in the details pane. It may have left the list. */
let selected;
/** What the details pane was last filled from. A request that has an outcome is read again only when this changes. */
let shown = "";
/** @type {number | undefined} When the process that the page first saw was started. */
let firstStarted;

start();

function start() {
  const base = new URL("..", location.href).href.replace(/\/$/, "");
  const variables = [`OPENAI_BASE_URL=${base}/v1`, `ANTHROPIC_BASE_URL=${base}`, `GOOGLE_GEMINI_BASE_URL=${base}`];
  byId("variables").textContent = variables.map((variable) => `export ${variable}`).join("\n");
  byId("requests").addEventListener("keydown", moveByKey);
  byId("follow").addEventListener("click", followNewest);
  addEventListener("hashchange", showSelection);
  void poll();
}

async function poll() {
  if (!document.hidden) {
    const overview = /** @type {Overview | string} */ (await read("requests"));
    const isLive = typeof overview !== "string";
    const trouble = overview === "denied" ? DENIED : "pixgate does not answer; trying again";
    setText(byId("connection"), isLive ? "Live" : trouble);
    byId("connection").classList.toggle("live", isLive);
    if (overview === "denied") return;
    if (isLive) {
      showOverview(overview);
      void refreshModels(overview.totals.recoveries);
    }
  }
  setTimeout(poll, POLL_MS);
}

/** @param {Overview} overview */
function showOverview({ version, started, totals, requests }) {
  firstStarted ??= started;
  const since = `${started === firstStarted ? "started" : "restarted"} at ${new Date(started * 1000).toLocaleString()}`;
  setText(byId("version"), version);
  setText(byId("welcome-title"), `No request to a model since pixgate ${since}`);
  setText(byId("totals-title"), `Since pixgate ${since}`);
  byId("welcome").hidden = requests.some((line) => line.calls_model);
  byId("traffic").hidden = requests.length === 0 && !location.hash && !isReading();
  lines = requests;
  showTotals(totals);
  showRows();
  void showSelection();
}

/** @param {Totals} totals */
function showTotals(totals) {
  const { requests, failed_requests, changed_attachments, bytes_saved, tokens_saved, recoveries } = totals;
  const billed = [totals.own_calls.client_key, totals.own_calls.configured_key].flatMap(Object.values);
  const figures = [
    ["Requests", number(requests)],
    ["Failed", number(failed_requests)],
    ["Refusals healed", number(recoveries)],
    ["Attachments changed", number(changed_attachments)],
    ["Attachments with a loss", number(totals.lost_attachments)],
    ["Own requests billed", number(billed.reduce((sum, more) => sum + more, 0))],
    [bytes_saved < 0 ? "Bytes added" : "Bytes saved", bytes(Math.abs(bytes_saved))],
    [`Image tokens ${tokens_saved < 0 ? "added" : "saved"}`, `~${number(Math.abs(tokens_saved))}`],
  ];
  if (byId("totals").textContent === figures.flat().join("")) return;
  const cards = figures.map(([name, value]) => make("div", "card", make("dt", "faint", name), make("dd", "", value)));
  fill(byId("totals"), ...cards);
}

function showRows() {
  const current = new Map(lines.map((line) => [linkOf(line), updatedRow(line)]));
  rows.forEach(({ link }, key) => current.has(key) || link.parentElement?.remove());
  // Only new rows are inserted, because moving an element takes the focus from it.
  let next = /** @type {Element | null} */ (null);
  for (const { link } of [...current.values()].reverse()) {
    if (!link.isConnected) byId("requests").insertBefore(make("li", "", link), next);
    next = link.parentElement;
  }
  rows = current;
}

/** @param {Line} line */
function updatedRow(line) {
  const json = JSON.stringify(line);
  const row = rows.get(linkOf(line)) ?? { link: Object.assign(make("a", ""), { href: linkOf(line) }), json: "" };
  if (row.json === json) return row;
  const time = make("span", "faint end", new Date(line.time).toLocaleTimeString());
  const title = line.images ? modelName(line.model) : make("span", "faint", contentLabel(line));
  const words = make("span", "words", make("span", "row", title, time), outcomeLine(line));
  if (line.images) words.append(make("span", "row", ...tags(line)));
  fill(row.link, thumbnail(line), words);
  return { link: row.link, json };
}

/** @param {Line} line */
function thumbnail({ id, images }) {
  if (!images?.thumbnail) return null;
  const [index, handle] = images.thumbnail;
  const src = `requests/${id}/images/${index}/thumbnail?digest=${handle}`;
  const image = Object.assign(make("img", "thumbnail"), { loading: "lazy", alt: "", src });
  image.addEventListener("error", () => image.remove());
  return image;
}

/** @param {KeyboardEvent} event */
function moveByKey(event) {
  const at = lines.findIndex((line) => line.id === selected?.id);
  /** @type {Record<string, number>} */
  const targets = { ArrowUp: at - 1, ArrowDown: at + 1, Home: 0, End: lines.length - 1 };
  if (!(event.key in targets)) return;
  event.preventDefault();
  const line = lines[targets[event.key]];
  if (!line) return;
  location.replace(linkOf(line));
  rows.get(linkOf(line))?.link.focus();
  void showSelection();
}

function followNewest() {
  selected = undefined;
  getSelection()?.removeAllRanges();
  // The link changes the hash only if there was one.
  if (!location.hash) void showSelection();
}

async function showSelection() {
  const previous = selected;
  const line = lineToSelect();
  const isKept = line !== undefined && lines.includes(line);
  selected = line;
  byId("follow").hidden = !location.hash && line === newest();
  rows.forEach(({ link }, key) => {
    link.ariaCurrent = String(line !== undefined && key === linkOf(line));
    link.tabIndex = key === linkOf(isKept ? line : lines[0]) ? 0 : -1;
  });
  // The details stay when their row leaves the list, since the user may be reading them.
  byId("gone").hidden = line === undefined || isKept;
  if (!line) {
    shown = "";
    return showMessage(location.hash ? GONE : "");
  }
  const wanted = JSON.stringify(line);
  if (!isKept || (shown === wanted && line.outcome !== "waiting")) return;
  shown = wanted;
  const details = /** @type {Details | string} */ (await read(`requests/${line.id}`));
  if (shown !== wanted) return;
  // After a restart, the id is another request's.
  if (typeof details === "string" || details.request.time !== line.time) {
    shown = "";
    return showMessage(details === "failed" ? "It could not be loaded; trying again." : GONE);
  }
  showDetails(line, details, linkOf(line));
  if (previous && linkOf(previous) !== linkOf(line)) showTop();
}

/** On a narrow page the details are below the list, and are brought into view unless the keyboard is in the list. */
function showTop() {
  const { top } = byId("detail").getBoundingClientRect();
  const isBelowList = top > byId("requests").getBoundingClientRect().top;
  const hasKeyboard = byId("requests").querySelector(":focus-visible") !== null;
  if (isBelowList && location.hash && !hasKeyboard) byId("detail").scrollIntoView();
  else if (top < 0) scrollTo(0, 0);
}

/** A request stays selected while the URL names it or the user reads it. Otherwise the page follows the newest. */
function lineToSelect() {
  const link = location.hash || (selected && isReading() && linkOf(selected));
  if (!link) return newest();
  const [id, time] = link.slice(1).split("-").map(Number);
  // A request without attachments may have joined the group of the one before it.
  const isInGroup = (/** @type {Line} */ line) => line.id < id && id < line.id + line.requests && line.time <= time;
  const listed = lines.find((line) => linkOf(line) === link || isInGroup(line));
  return listed ?? (selected && linkOf(selected) === link ? selected : undefined);
}

function newest() {
  const isOfInterest = (/** @type {Line} */ line) =>
    line.images || (line.calls_model && line.cause !== null) || (line.stage !== null && line.content === "attachments");
  return lines.find(isOfInterest) ?? lines.at(0);
}

function isReading() {
  const detail = byId("detail");
  const selection = getSelection();
  const hasSelection = selection !== null && !selection.isCollapsed && detail.contains(selection.anchorNode);
  const texts = [...detail.querySelectorAll("pre")];
  const hasScrolled = scrollY > READING_SCROLL || texts.some((text) => text.scrollTop > 0);
  return isViewerOpen() || detail.matches(":focus-within") || hasSelection || hasScrolled;
}

/** The time is part of the link, because ids start again when pixgate restarts. @param {Line} line */
function linkOf(line) {
  return `#${line.id}-${line.time}`;
}
