// A recording as it is made.
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { messageOf } from "../backend/backend";
import { startPage } from "../backend/server";
import { ActivityChart, asMarks, peak, rangeOf, tracksOf } from "../components/ActivityChart";
import { Card, Panel } from "../components/blocks";
import { baseName, commandLine, count, sum } from "../format";
import { useApp } from "../state/context";
import { TopMethodsTable } from "../tabs/Summary";
import type { Status } from "../wire";
import { Problem } from "./Problem";

interface Props {
  status: Status;
  onExplore: (file: string) => void;
  onClose: () => void;
}

function headline({ phase, preview, exit_code, attached, stopped }: Status): string {
  if (phase === "recording")
    return preview?.finished ? "Recorded; the program goes on" : "Recording";
  if (phase === "stopping") return attached ? "Detaching" : "Waiting for the program to exit";
  if (!preview) return "Nothing was recorded";
  if (stopped) return "Stopped";
  return exit_code ? `Finished with exit code ${exit_code}` : "Finished";
}

export function Progress({ status, onExplore, onClose }: Props) {
  const { theme, format, backend } = useApp();
  const command = commandLine(status.command, backend.onWindows);
  const stop = `Sends the program, and all that it has started, ${backend.onWindows ? "Ctrl-C" : "SIGTERM"}`;
  const { phase, preview } = status;
  const [error, setError] = useState("");
  const order = (send: () => Promise<null>) => () =>
    void send().catch((cause: unknown) => setError(messageOf(cause)));
  const tracks = preview && tracksOf(preview.activity, theme, format);
  const total = (series: "cpu_us" | "alloc_bytes" | "exceptions") =>
    sum(preview?.activity[series] ?? []);

  return (
    <>
      <div class="toolbar progress">
        <i class={`light ${phase}`} />
        <h2 role="status">{headline(status)}</h2>
        <code title={command}>{command}</code>
        {phase === "ended" && <button onClick={onClose}>New recording</button>}
        {preview && (
          <button class={phase === "ended" ? "primary" : ""} onClick={() => onExplore(status.file)}>
            {phase === "ended" || (phase === "recording" && preview.finished)
              ? "Explore"
              : "Explore so far"}
          </button>
        )}
        {phase === "recording" && (
          <button
            class="primary"
            title={status.attached ? "The process goes on running" : stop}
            onClick={order(startPage.stop)}
          >
            Stop
          </button>
        )}
        {phase === "stopping" && (
          <button
            title="Ends the program at once. The last second of the recording may be lost."
            onClick={order(startPage.kill)}
          >
            Force stop
          </button>
        )}
      </div>
      <Problem text={error} />
      <div class="cards">
        <Card title="Elapsed" value={format.time(status.elapsed_us)} />
        <Card title="Samples" value={count(preview?.samples ?? 0)} />
        <Card title="CPU time" value={format.time(total("cpu_us"))} />
        <Card title="Allocated" value={format.bytes(total("alloc_bytes"))} />
        <Card title="Exceptions" value={count(total("exceptions"))} />
        <Card title="File" value={format.bytes(status.file_bytes)} note={baseName(status.file)} />
      </div>
      <div class="panel band">
        {preview && tracks ? (
          <ActivityChart
            label="Activity so far"
            range={rangeOf(preview.activity)}
            tracks={[
              tracks.cpu,
              ...[tracks.heap, asMarks(tracks.pauses), asMarks(tracks.exceptions)].filter(peak),
            ]}
          />
        ) : (
          <p class="rest">
            {phase === "ended" ? "The output below says why." : "Waiting for the first samples…"}
          </p>
        )}
      </div>
      <div class="split" style={{ "--side": "50%" }}>
        <Panel name="Top methods" title="Top methods: CPU time">
          {preview && <TopMethodsTable methods={preview.methods} metric="cpu" />}
        </Panel>
        <Panel name="Output" title="Output">
          <Output text={status.output} />
        </Panel>
      </div>
    </>
  );
}

/** Follows the end of the text, until the user scrolls away from it. */
function Output({ text }: { text: string }) {
  const box = useRef<HTMLPreElement>(null);
  const following = useRef(true);
  useLayoutEffect(() => {
    if (following.current) box.current?.scrollTo(0, box.current.scrollHeight);
  }, [text]);
  return (
    <pre
      class="scroll padded"
      ref={box}
      tabIndex={0}
      onScroll={({ currentTarget: pre }) =>
        (following.current = pre.scrollTop + pre.clientHeight > pre.scrollHeight - 8)
      }
    >
      {/* eslint-disable-next-line no-control-regex -- a terminal's colour codes are noise here */}
      {text.replace(/\x1b\[[\d;?]*[A-Za-z]/g, "")}
    </pre>
  );
}
