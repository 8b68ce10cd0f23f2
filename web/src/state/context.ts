// What every component may read: the backend and settings, and inside a recording, its overview.
import { createContext, type Context } from "preact";
import { useContext } from "preact/hooks";
import type { Backend } from "../backend/backend";
import type { Formats } from "../format";
import type { Theme } from "../palette";
import type { Filter, Overview } from "../wire";
import type { Range, Route } from "./route";
import type { Settings } from "./settings";

export interface App {
  backend: Backend;
  route: Route;
  settings: Settings;
  change: (settings: Partial<Settings>) => void;
  format: Formats;
  theme: Theme;
}

export interface Profile {
  overview: Overview;
  filter: Filter;
  /** The chosen time range, or else the whole recording. */
  range: Range;
  whole: Range;
  /** The ids of the methods that have source lines. */
  located: Set<number>;
}

export const AppContext = createContext<App | null>(null);
export const ProfileContext = createContext<Profile | null>(null);

export const useApp = () => useProvided(AppContext);
export const useProfile = () => useProvided(ProfileContext);

function useProvided<T>(context: Context<T | null>): T {
  const value = useContext(context);
  if (value === null) throw new Error("a component is outside its provider");
  return value;
}
