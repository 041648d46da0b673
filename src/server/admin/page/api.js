// What pixgate's inspector routes return, and how the page reads them.

/**
 * @typedef {{descriptions: number, transcripts: number, probes: number}} CallCounts
 * @typedef {{client_key: CallCounts, configured_key: CallCounts, unbilled: CallCounts}} OwnCalls
 * @typedef {{requests: number, failed_requests: number, changed_attachments: number, lost_attachments: number,
 *   own_calls: OwnCalls, bytes_saved: number, tokens_saved: number, recoveries: number}} Totals
 * @typedef {{verdicts: Record<string, number>, file_verdicts: Record<string, number>, recovered: number, lost: number,
 *   reduced: number, cut_moved: boolean, thumbnail: [number, string] | null}} Summary
 * @typedef {"waiting" | "answered" | "refused" | "broke_off" | "no_answer" | "proxy_error" | "client_left"} Outcome
 * @typedef {{id: number, time: number, upstream: string, model: string | null, calls_model: boolean, content: string,
 *   status: number, outcome: Outcome, stage: string | null, cause: string | null, added_ms: number, requests: number,
 *   images: Summary | null}} Line
 * @typedef {{version: string, started: number, totals: Totals, requests: Line[]}} Overview
 * @typedef {{width: number, height: number}} Size
 * @typedef {{format: string | null, size: Size | null, bytes: number}} ImageFacts
 * @typedef {{region: {left: number, top: number, right: number, bottom: number}, whole: Size, shown: Size}} Place
 * @typedef {{seconds: number | null, frames: number,
 *   transcript: "sent" | "no_speech" | "no_sound" | {missing: string}}} RecordingReport
 * @typedef {{handle: string, position: number, page?: {document: string, number: number},
 *   frame?: {recording: string, seconds: number}, verdict: string, reason: string | null,
 *   warnings: string[], moved: boolean, original: ImageFacts, sent: ImageFacts[], places?: Place[],
 *   rendition: string | null, text: string | null, tokens_before: number, tokens_after: number}} ImageReport
 * @typedef {{handle: string, position: number, name: string | null, kind: string, verdict: string,
 *   reason: string | null, warnings: string[], moved: boolean, media_type: string | null, bytes: number,
 *   pages: number | null, pages_sent: number | null, text: string | null, recording?: RecordingReport,
 *   tokens_after: number}} FileReport
 * @typedef {{action: string, result: string, provider_message: string | null}} RecoveryStep
 * @typedef {{id: string, known: string, owner: string, evidence: string}} LearnedFinding
 * @typedef {{time: number, cause: string | null, provider_message: string | null, steps: RecoveryStep[],
 *   learned: LearnedFinding[], is_unsent: boolean, own_calls: OwnCalls}} RequestRecord
 * @typedef {{request: RequestRecord, upstream_url: string | null, dialect?: string, bytes_in?: number,
 *   bytes_out?: number, images?: ImageReport[], files?: FileReport[], tokens_saved: number,
 *   tokens_of_stand_ins: number}} Details
 * @typedef {{id: string | null, model: string, upstream: string, known: string, evidence: string | null,
 *   owner: string | null, expires: number | null, checked_again: boolean}} ModelRow
 */

const TIMEOUT_MS = 10_000;

/** @param {string} url @returns {Promise<unknown>} The JSON, or "gone" (404), "denied" (403) or "failed". */
export async function read(url) {
  try {
    const response = await fetch(url, { signal: AbortSignal.timeout(TIMEOUT_MS) });
    if (response.ok) return await response.json();
    return { 403: "denied", 404: "gone" }[response.status] ?? "failed";
  } catch {
    return "failed";
  }
}

/** @param {string} id @returns {Promise<boolean>} Whether the lesson is gone. */
export async function forgetLesson(id) {
  const sent = fetch(`models/${id}`, { method: "DELETE", signal: AbortSignal.timeout(TIMEOUT_MS) });
  return sent.then((response) => response.ok || response.status === 404).catch(() => false);
}
