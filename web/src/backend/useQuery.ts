// Asks the backend on a component's behalf, and shows that the page is waiting.
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { useApp } from "../state/context";
import { messageOf, type Answers, type Kind, type QueryOf } from "./backend";

export interface Asked<K extends Kind> {
  /** The latest answer, which stays on show while the next is awaited. */
  data?: Answers[K];
  /** The query that `data` answers. */
  query?: QueryOf<K>;
  error?: string;
}

export const FAILED = "flarewalk:failed";

let waiting = 0;

function wait(change: number): void {
  waiting += change;
  document.body.setAttribute("aria-busy", String(waiting > 0));
}

/**
 * One query is under way at a time: those that a drag or typing overtakes are never sent.
 * A new `attempt` asks the same again.
 */
export function useQuery<K extends Kind>(
  query: (QueryOf<K> & { kind: K }) | null,
  attempt = 0,
): Asked<K> {
  const { backend, route } = useApp();
  const [asked, setAsked] = useState<Asked<K>>({});
  const queue = useRef(Promise.resolve());
  const json = JSON.stringify(query);
  const { from, to } = route.span ?? {};

  useLayoutEffect(() => {
    const query = JSON.parse(json) as QueryOf<K> | null;
    if (!query) return setAsked({});
    const span: [number, number] | null =
      from === undefined || to === undefined ? null : [from, to];
    let wanted = true;
    wait(1);
    queue.current = queue.current.then(async () => {
      try {
        if (wanted) setAsked({ query, data: await backend.ask(route.file, span, query) });
      } catch (cause) {
        const error = messageOf(cause);
        setAsked({ error });
        dispatchEvent(new CustomEvent(FAILED, { detail: error }));
      }
      setTimeout(() => wait(-1));
    });
    return () => (wanted = false);
  }, [backend, route.file, from, to, json, attempt]);
  return asked;
}
