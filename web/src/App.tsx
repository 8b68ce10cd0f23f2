import { useEffect, useLayoutEffect, useMemo, useState } from "preact/hooks";
import { messageOf, type Backend } from "./backend/backend";
import { FAILED } from "./backend/useQuery";
import { FolderPage } from "./folder/FolderPage";
import { formats } from "./format";
import { THEMES } from "./palette";
import { StartPage } from "./start/StartPage";
import { AppContext } from "./state/context";
import { useRoute } from "./state/route";
import { parseSettings, type Settings } from "./state/settings";
import { Workspace } from "./Workspace";

const prefersDark = matchMedia("(prefers-color-scheme: dark)");

export function App({ backend }: { backend: Backend }) {
  const route = useRoute();
  const [settings, setSettings] = useState(() => parseSettings(backend.storedSettings));
  const [systemDark, setSystemDark] = useState(prefersDark.matches);
  const [failure, setFailure] = useState("");
  const format = useMemo(() => formats(settings), [settings]);
  const theme = settings.theme === "system" ? (systemDark ? "dark" : "light") : settings.theme;

  useLayoutEffect(() => {
    document.documentElement.dataset.theme = theme;
  }, [theme]);
  useLayoutEffect(() => setFailure(""), [route]);
  useEffect(() => {
    prefersDark.addEventListener("change", (event) => setSystemDark(event.matches));
    addEventListener(FAILED, (event) => setFailure((event as CustomEvent<string>).detail));
  }, []);

  const change = (changes: Partial<Settings>) => {
    setSettings({ ...settings, ...changes });
    backend.storeSettings(changes).catch((error: unknown) => {
      setFailure(`The setting holds for this page only: ${messageOf(error)}`);
    });
  };

  return (
    <AppContext.Provider value={{ backend, route, settings, change, format, theme: THEMES[theme] }}>
      {backend.hasStartPage && !route.file ? (
        <StartPage />
      ) : (backend.hasFolder || route.folder) && !route.span ? (
        <FolderPage />
      ) : (
        <Workspace key={JSON.stringify([route.file, route.span])} />
      )}
      {failure && (
        <div class="toast" role="alert">
          <span>{failure}</span>
          <button onClick={() => setFailure("")}>Dismiss</button>
        </div>
      )}
    </AppContext.Provider>
  );
}
