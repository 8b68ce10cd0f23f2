// One request: its timeline across threads, and its parts.
import { useQuery } from "../backend/useQuery";
import { Panel, Share, Swatch } from "../components/blocks";
import { StackTrace } from "../components/StackTrace";
import { Table } from "../components/Table";
import { threadName } from "../format";
import type { Theme } from "../palette";
import { useApp, useProfile } from "../state/context";
import { go } from "../state/route";
import type { PartRow } from "../wire";

function colourOf({ kind }: PartRow, theme: Theme): string {
  const { cpu: running, lock, waiting: blocked, gc, queued: pool } = theme;
  const colours: Record<string, string | undefined> = { running, lock, blocked, gc, pool };
  return colours[kind] ?? theme.heap;
}

export function PartName({ part }: { part: PartRow }) {
  return (
    <span title={part.what}>
      <Swatch colour={colourOf(part, useApp().theme)} /> {part.what} <small>{part.place}</small>
    </span>
  );
}

export function RequestDetail({ id }: { id: number }) {
  const { route, theme, format } = useApp();
  const { threads } = useProfile().overview;
  const { data } = useQuery({ kind: "request", id });
  if (!data) return null;
  const { request, parts, pieces } = data;
  const selected = parts.find((part) => part.what === route.selected) ?? parts.at(0);
  const share = (us: number) => `${(100 * us) / request.duration_us}%`;
  const outcome = request.unfinished ? "unfinished" : request.status;
  return (
    <Panel
      name="Request"
      title={[request.endpoint, outcome, format.time(request.duration_us)]
        .filter(Boolean)
        .join(" · ")}
      tools={request.trace_id && <code title="Its trace id">{request.trace_id}</code>}
    >
      <div class="scroll" tabIndex={0}>
        <div class="request-lanes" role="group" aria-label="Its timeline">
          {[...new Set(pieces.map((piece) => piece.thread))].map((thread) => [
            <small key="name">
              {thread === null
                ? "On no thread"
                : `${threadName(threads[thread])} ${threads[thread].os_id}`}
            </small>,
            <div key="lane">
              {pieces
                .filter((piece) => piece.thread === thread)
                .map(({ from_us, to_us, part }) => (
                  <i
                    key={from_us}
                    title={`${format.time(to_us - from_us)} ${parts[part].what}`}
                    style={{
                      left: share(from_us),
                      width: share(to_us - from_us),
                      background: colourOf(parts[part], theme),
                    }}
                    onClick={() => go({ selected: parts[part].what })}
                  />
                ))}
            </div>,
          ])}
        </div>
        <Table
          label="Where its time went"
          rows={parts}
          isSelected={(part) => part === selected}
          onSelect={(part) => go({ selected: part.what }, "select")}
          columns={[
            { title: "Where its time went", text: true, cell: (part) => <PartName part={part} /> },
            {
              title: "Time",
              cell: ({ duration_us: us }) => (
                <Share text={format.time(us)} part={us} whole={request.duration_us} />
              ),
            },
          ]}
        />
        {selected?.trace && (
          <StackTrace
            trace={selected.trace}
            metric={selected.kind === "awaiting" ? "await" : "wall"}
          />
        )}
      </div>
    </Panel>
  );
}
