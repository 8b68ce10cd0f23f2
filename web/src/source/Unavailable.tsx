// Why a file's text is not shown, and a way to say where it is.
import { useState } from "preact/hooks";
import { messageOf } from "../backend/backend";
import { addCheckout } from "../backend/server";
import { Prose } from "../components/Caveat";
import type { SourceText } from "../wire";

export function Unavailable({ source, onRetry }: { source: SourceText; onRetry: () => void }) {
  const [folder, setFolder] = useState("");
  const [error, setError] = useState("");
  const submit = (event: Event) => {
    event.preventDefault();
    setError("");
    addCheckout(folder).then(onRetry, (cause: unknown) => setError(messageOf(cause)));
  };
  return (
    <div class="notice" role="note" aria-label="Why there is no source">
      <p>
        {source.problem} <Prose text={source.cure} />
      </p>
      {source.findable && (
        <form class="toolbar" onSubmit={submit}>
          <input
            class="code"
            aria-label="Folder of a checkout"
            placeholder="The folder of a checkout, such as ~/src/shop"
            spellcheck={false}
            value={folder}
            onInput={(event) => setFolder(event.currentTarget.value)}
          />
          <button>Look there</button>
        </form>
      )}
      {error && <p role="alert">{error}</p>}
    </div>
  );
}
