// The local server. Its routes are relative to the page, whose path holds the token.
import type * as wire from "../wire";
import type { Backend } from "./backend";

async function post<T>(route: string, body: unknown = {}): Promise<T> {
  const response = await fetch(`api/${route}`, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
  }).catch(() => {
    throw new Error("Flarewalk does not answer. If it has ended, start it with `flarewalk view`.");
  });
  if (!response.ok) throw new Error(await response.text());
  return (await response.json()) as T;
}

export async function connect(): Promise<Backend> {
  const hello = await post<wire.Hello>("hello");
  let stored = Promise.resolve();
  return {
    hasStartPage: hello.start_page,
    hasFolder: hello.folder,
    onWindows: hello.windows,
    maxRateHz: hello.max_rate_hz,
    ask: (file, span, query) => post("query", { file, span, query }),
    storedSettings: hello.settings,
    // One after another, so that the last change is the one that is kept.
    storeSettings: (changes) =>
      (stored = stored.catch(() => undefined).then(() => post("settings", changes))),
  };
}

/** From now on, source files are looked for in this folder too. */
export const addCheckout = (folder: string) => post<null>("checkout", folder);

export const historyOf = (folder: string, measure: wire.Measure) =>
  post<wire.History>("history", [folder, measure]);

export const startPage = {
  folder: (listed: string, path: string) => post<wire.Folder>("folder", [listed, path]),
  processes: () => post<wire.RunningProcess[]>("processes"),
  record: (launch: wire.Launch) => post<null>("record", launch),
  status: () => post<wire.Status | null>("status"),
  stop: () => post<null>("stop"),
  kill: () => post<null>("kill"),
};
