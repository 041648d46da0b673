// What pixgate's inspector routes return, and how the page reads them.

/**
 * @typedef {{requests: number, failed_requests: number, changed_attachments: number, bytes_saved: number,
 *   tokens_saved: number, recoveries: number}} Totals
 * @typedef {{verdicts: Record<string, number>, file_verdicts: Record<string, number>, recovered: number,
 *   cut_moved: boolean, thumbnail: number | null}} Summary
 * @typedef {"waiting" | "answered" | "refused" | "no_answer" | "proxy_error" | "client_left"} Outcome
 * @typedef {{id: number, time: number, upstream: string, model: string | null, calls_model: boolean, content: string,
 *   status: number, outcome: Outcome, cause: string | null, added_ms: number, requests: number,
 *   images: Summary | null}} Line
 * @typedef {{version: string, started: number, totals: Totals, requests: Line[]}} Overview
 * @typedef {{format: string | null, size: {width: number, height: number} | null, bytes: number}} ImageFacts
 * @typedef {{seconds: number | null, frames: number,
 *   transcript: "sent" | "no_speech" | "no_sound" | {missing: string}}} RecordingReport
 * @typedef {{handle: string, page?: {document: string, number: number},
 *   frame?: {recording: string, seconds: number}, verdict: string, reason: string | null,
 *   warnings: string[], moved: boolean, original: ImageFacts, sent: ImageFacts[], text: string | null,
 *   tokens_before: number, tokens_after: number}} ImageReport
 * @typedef {{handle: string, kind: string, verdict: string, reason: string | null, moved: boolean,
 *   media_type: string | null, bytes: number, pages: number | null, pages_sent: number | null, text: string | null,
 *   recording?: RecordingReport, tokens_after: number}} FileReport
 * @typedef {{action: string, result: string, provider_message: string | null}} RecoveryStep
 * @typedef {{id: string, known: string, evidence: string}} LearnedFinding
 * @typedef {{cause: string | null, provider_message: string | null, steps: RecoveryStep[],
 *   learned: LearnedFinding[]}} RequestRecord
 * @typedef {{request: RequestRecord, upstream_url: string | null, dialect?: string, bytes_in?: number,
 *   bytes_out?: number, images?: ImageReport[], files?: FileReport[]}} Details
 * @typedef {{id: string | null, model: string, upstream: string, known: string, evidence: string | null,
 *   owner: string | null, expires: number | null, checked_again: boolean}} ModelRow
 */

const TIMEOUT_MS = 10_000;

/** @param {string} url @returns {Promise<unknown>} The JSON, or "gone" after a 404, or "failed". */
export async function read(url) {
  try {
    const response = await fetch(url, { signal: AbortSignal.timeout(TIMEOUT_MS) });
    if (response.ok) return await response.json();
    return response.status === 404 ? "gone" : "failed";
  } catch {
    return "failed";
  }
}

/** @param {string} id @returns {Promise<boolean>} Whether the lesson is gone. */
export async function forgetLesson(id) {
  const sent = fetch(`models/${id}`, { method: "DELETE", signal: AbortSignal.timeout(TIMEOUT_MS) });
  return sent.then((response) => response.ok).catch(() => false);
}
