// An exported file, which holds the recording and the engine that answers for it.
import { parseSettings } from "../state/settings";
import type { Overview } from "../wire";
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
  const text = atob(document.querySelector("script.about")?.textContent ?? "");
  const about = new TextDecoder().decode(Uint8Array.from(text, (char) => char.charCodeAt(0)));
  const { name, fragment } = JSON.parse(about) as { name: string; fragment: string };
  if (fragment && !location.hash) history.replaceState(null, "", fragment);
  const stored = () => storage()?.getItem(SETTINGS_KEY) ?? null;
  return {
    hasStartPage: false,
    hasFolder: false,
    onWindows: false,
    ask: (_file, _span, query) =>
      new Promise((resolve) => {
        const answer = ask(query);
        if (query.kind === "overview") (answer as Overview).name = name;
        resolve(answer);
      }),
    storedSettings: stored(),
    storeSettings: (changes) => {
      const settings = JSON.stringify({ ...parseSettings(stored()), ...changes });
      return Promise.resolve(storage()?.setItem(SETTINGS_KEY, settings));
    },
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
