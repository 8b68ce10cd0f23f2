import { useEffect, useState } from "preact/hooks";
import { messageOf } from "../backend/backend";
import { startPage } from "../backend/server";
import { Panel } from "../components/blocks";
import { Table } from "../components/Table";
import { useApp } from "../state/context";
import { go } from "../state/route";
import type { Entry, Folder } from "../wire";
import { Problem } from "./Problem";

/** Coming back from a recording, the user finds the folder as it was left. */
let lastFolder = "";

const PAGE_ROWS = 500;

export function FileBrowser({ onOpen }: { onOpen: (file: string) => void }) {
  const { format } = useApp();
  const [folder, setFolder] = useState<Folder>();
  const [typed, setTyped] = useState("");
  const [limit, setLimit] = useState(PAGE_ROWS);
  const [error, setError] = useState("");

  const visit = (path: string) => {
    const arrive = (found: Folder) => {
      if (found.file !== null) return onOpen(found.file);
      lastFolder = found.path;
      setFolder(found);
      setTyped(found.path);
      setLimit(PAGE_ROWS);
      setError("");
    };
    startPage
      .folder(folder?.path ?? "", path)
      .then(arrive, (cause: unknown) => setError(messageOf(cause)));
  };
  // eslint-disable-next-line react-hooks/exhaustive-deps -- only the first folder opens by itself
  useEffect(() => visit(lastFolder), []);

  const up = folder?.parent
    ? [{ name: "..", path: folder.parent, bytes: null, modified_unix_s: 0 }]
    : [];
  const rows = [...up, ...(folder?.entries ?? [])];
  const when = ({ modified_unix_s }: Entry) =>
    new Date(modified_unix_s * 1000).toLocaleString([], {
      dateStyle: "medium",
      timeStyle: "short",
    });
  return (
    <Panel
      name="Open a recording"
      title="Open a recording"
      tools={
        folder &&
        folder.entries.filter(({ name }) => name.endsWith(".flare")).length > 1 && (
          <button onClick={() => go({ file: folder.path, folder: true })}>
            Open all as one timeline
          </button>
        )
      }
    >
      <form
        class="toolbar padded"
        onSubmit={(event) => {
          event.preventDefault();
          visit(typed);
        }}
      >
        <input
          class="wide"
          aria-label="Path of a recording or a folder"
          spellcheck={false}
          value={typed}
          onInput={(event) => setTyped(event.currentTarget.value)}
        />
        <button>Open</button>
      </form>
      <Problem text={error} />
      <Table<Entry>
        label="Files"
        rows={rows.slice(0, limit)}
        total={rows.length}
        paging={{ more: () => setLimit(limit * 4) }}
        none=""
        onOpen={(entry) => visit(entry.path)}
        columns={[
          {
            title: "Name",
            text: true,
            cell: ({ name, bytes }) => (bytes === null ? <small>{name}/</small> : <b>{name}</b>),
          },
          { title: "Size", cell: ({ bytes }) => bytes !== null && format.bytes(bytes) },
          { title: "Modified", cell: (entry) => entry.bytes !== null && when(entry) },
        ]}
      />
      {folder?.entries.every(({ bytes }) => bytes === null) && (
        <p class="rest">This folder holds no recordings.</p>
      )}
    </Panel>
  );
}
