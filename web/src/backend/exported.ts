// An exported file, which holds the recording and the engine that answers for it.
import type { Backend } from "./backend";
import { openEngine } from "./engine";

const SETTINGS_KEY = "flarewalk.settings";

/** Each element is let go once it is read. */
function* recording(): Generator<string> {
  for (const element of document.querySelectorAll("script.recording")) {
    yield element.textContent;
    element.textContent = "";
  }
}

export async function openExported(engine: string): Promise<Backend> {
  const ask = await openEngine(engine, recording());
  return {
    hasStartPage: false,
    hasFolder: false,
    onWindows: false,
    ask: (_file, _span, query) => new Promise((answer) => answer(ask(query))),
    storedSettings: storage()?.getItem(SETTINGS_KEY) ?? null,
    storeSettings: (settings) => Promise.resolve(storage()?.setItem(SETTINGS_KEY, settings)),
  };
}

/** Sites that show attachments in a sandbox forbid even a look at the storage. */
function storage(): Storage | null {
  try {
    return localStorage;
  } catch {
    return null;
  }
}
