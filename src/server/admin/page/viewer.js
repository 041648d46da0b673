// The large view of an original beside what was sent. Both sides show the same spot at the same scale.

/** @import {ImageReport, Place, Size} from "./api.js" */

import { byId, fill, make, quotation } from "./dom.js";

/** @typedef {{caption: string, urls: string[]}} Side */

const MAX_ZOOM = 8;

const dialog = /** @type {HTMLDialogElement} */ (byId("viewer"));
const slider = /** @type {HTMLInputElement} */ (byId("zoom"));

/** The width of the original in pixels. It is 0 until that is known. */
let actualWidth = 0;
/** The position that the page has given a pane. Its scroll event must not move the other pane in turn. */
const followed = /** @type {WeakMap<Element, string>} */ (new WeakMap());

slider.addEventListener("input", () => showAtWidth(fittingWidth() * slider.valueAsNumber));
byId("actual-size").addEventListener("click", () => actualWidth > 0 && showAtWidth(actualWidth));
byId("close-viewer").addEventListener("click", () => dialog.close());

export function isViewerOpen() {
  return dialog.open;
}

/** @param {string} title @param {ImageReport} image @param {Side} before @param {Side} after */
export function openViewer(title, image, before, after) {
  const originals = before.urls.map((url) => picture(url, before.caption));
  const left = pane(originals);
  const right = pane(after.urls.length > 0 ? whatWasSent(image, after) : [quotation(image.text)]);
  if (after.urls.length > 0) {
    left.addEventListener("scroll", () => scrollAlike(left, right));
    right.addEventListener("scroll", () => scrollAlike(right, left));
  }
  byId("viewer-title").textContent = title;
  fill(
    byId("sides"),
    make("figure", "", make("figcaption", "faint", before.caption), left),
    make("figure", "", make("figcaption", "faint", after.caption), right),
  );
  // A page of a document has no pixels of its own, so its actual size is the one that the model got.
  const sentWhole = image.page && image.sent.length === 1 ? image.sent[0].size : null;
  actualWidth = (sentWhole ?? image.original.size)?.width ?? 0;
  originals[0]?.addEventListener("load", () => (actualWidth ||= originals[0].naturalWidth));
  dialog.showModal();
  showAtWidth(fittingWidth());
  panes().forEach((side) => side.scrollTo(0, 0));
}

/** @param {(Node | false)[]} children */
function pane(children) {
  return Object.assign(make("div", "zoomed", ...children), { tabIndex: 0 });
}

/** @param {string} src @param {string} alt */
function picture(src, alt) {
  return Object.assign(make("img", ""), { src, alt });
}

/**
 * Images whose places are unknown, such as the pages of a TIFF, follow each other.
 * @param {ImageReport} image @param {Side} side
 */
function whatWasSent({ sent, places }, { caption, urls }) {
  if (!places) {
    return urls.flatMap((url, index) => [
      picture(url, caption),
      urls.length > 1 && make("p", "faint", `Above: image ${index + 1} of ${urls.length}`),
    ]);
  }
  const tiles = places.map((place, at) => tile(picture(urls[at], caption), place, sent[at].size ?? place.shown));
  const whole = make("div", "whole", ...tiles);
  whole.style.aspectRatio = `${places[0].whole.width} / ${places[0].whole.height}`;
  return [whole];
}

/**
 * Puts a tile where it was cut out, and hides its padding.
 * @param {HTMLElement} image @param {Place} place @param {Size} size
 */
function tile(image, { region, whole, shown }, size) {
  const percent = (/** @type {number} */ part, /** @type {number} */ all) => `${(100 * part) / all}%`;
  const frame = make("div", "", image);
  Object.assign(frame.style, {
    left: percent(region.left, whole.width),
    top: percent(region.top, whole.height),
    width: percent(region.right - region.left, whole.width),
    height: percent(region.bottom - region.top, whole.height),
  });
  Object.assign(image.style, { width: percent(size.width, shown.width), height: percent(size.height, shown.height) });
  return frame;
}

function panes() {
  return [...dialog.querySelectorAll(".zoomed")];
}

function fittingWidth() {
  return panes()[0].clientWidth;
}

/** Keeps the middle of each side where it is. @param {number} width */
function showAtWidth(width) {
  const middles = panes().map((side) => [
    (side.scrollLeft + side.clientWidth / 2) / side.scrollWidth,
    (side.scrollTop + side.clientHeight / 2) / side.scrollHeight,
  ]);
  dialog.style.setProperty("--width", `${width}px`);
  slider.max = String(Math.max(MAX_ZOOM, Math.ceil((2 * actualWidth) / fittingWidth())));
  slider.valueAsNumber = width / fittingWidth();
  byId("zoom-factor").textContent = actualWidth > 0 ? `${Math.round((100 * width) / actualWidth)}%` : "";
  panes().forEach((side, index) => {
    const [x, y] = middles[index];
    side.scrollTo(x * side.scrollWidth - side.clientWidth / 2, y * side.scrollHeight - side.clientHeight / 2);
  });
}

/** @param {Element} from @param {Element} to */
function scrollAlike(from, to) {
  const position = (/** @type {Element} */ side) => `${side.scrollLeft} ${side.scrollTop}`;
  if (followed.get(from) === position(from)) return;
  followed.delete(from);
  to.scrollTo(from.scrollLeft, from.scrollTop);
  followed.set(to, position(to));
}
