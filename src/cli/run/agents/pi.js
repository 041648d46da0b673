// pi.rs replaces the placeholder with JSON.
const settings = /** @type {Settings} */ (JSON.parse("SETTINGS"));

/**
 * @typedef {{ name: string, config: object }} Entry
 * @typedef {{ routes: Record<string, string | null>, provider: Entry | null, server: Entry | null }} Settings
 * @typedef {{ provider: string, baseUrl: string, input: string[] }} Model
 * @typedef {{ modelRegistry: { getAll(): Model[] } }} Session
 * @typedef {object} Pi
 * @property {(event: "session_start", handler: (event: unknown, session: Session) => void) => void} on
 * @property {(provider: string, config: object) => void} registerProvider
 * @property {(name: string, config: object) => void} registerMcpServer
 */

/** @param {Pi} pi */
export default function (pi) {
  if (settings.provider) pi.registerProvider(settings.provider.name, settings.provider.config);
  if (settings.server) pi.registerMcpServer(settings.server.name, settings.server.config);

  // At session start, pi has resolved each model's URL. A model is changed only if pixgate has a route to exactly that
  // URL.
  pi.on("session_start", (_, session) => {
    const all = session.modelRegistry.getAll();
    const providers = new Set(all.filter((model) => settings.routes[model.baseUrl]).map((model) => model.provider));
    for (const provider of providers) {
      pi.registerProvider(provider, { models: all.filter((model) => model.provider === provider).map(repoint) });
    }
  });
}

/**
 * pi strips the images of a model that does not declare them, and pixgate can describe only what it is sent.
 *
 * @param {Model} model
 * @returns {Model}
 */
function repoint(model) {
  const baseUrl = settings.routes[model.baseUrl];
  return baseUrl ? { ...model, baseUrl, input: [...new Set([...model.input, "image"])] } : model;
}
