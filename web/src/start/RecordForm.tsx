// What to record, and in which modes.
import type { ComponentChildren } from "preact";
import { useEffect, useState } from "preact/hooks";
import { messageOf } from "../backend/backend";
import { startPage } from "../backend/server";
import { Panel } from "../components/blocks";
import { Segmented, Switch } from "../components/controls";
import { Table } from "../components/Table";
import { commandLine } from "../format";
import { useApp } from "../state/context";
import type { AllocationMode, RunningProcess } from "../wire";
import { Problem } from "./Problem";

const BLANK = {
  source: "launch" as "launch" | "attach",
  line: "",
  folder: "",
  pid: "",
  alloc: "sampled" as AllocationMode,
  live: false,
  heap: false,
  awaits: false,
  requests: false,
  native_alloc: false,
  embed_source: false,
  calls: "",
  rate: "",
  seconds: "",
};

const EXTRAS = {
  heap: [
    "Heap snapshot",
    "--heap: shows who holds the memory. The program pauses for it at the end",
  ],
  awaits: [
    "Async callers",
    "--async: shows work under the methods that awaited it. Each await costs a little",
  ],
  requests: ["Requests", "--requests: tells what each endpoint costs, and why a request was slow"],
  native_alloc: ["Native memory", "--native-alloc: samples malloc, and shows what is never freed"],
  embed_source: [
    "Source text",
    "--embed-source: stores the source files in the recording, for whoever opens it",
  ],
};

/** Recording again after a look at the result is the usual thing, so the form stays filled. */
let lastForm = BLANK;

export function RecordForm({ onStarted }: { onStarted: () => Promise<void> }) {
  const { backend } = useApp();
  const [form, setForm] = useState(lastForm);
  const [error, setError] = useState("");
  const set = (change: Partial<typeof BLANK>) => {
    setForm((lastForm = { ...lastForm, ...change }));
    setError("");
  };
  const attach = form.source === "attach";
  // Exact modes need the runtime's hooks from its start.
  const alloc = attach && form.alloc === "exact" ? "sampled" : form.alloc;

  const submit = (event: Event) => {
    event.preventDefault();
    const launch = {
      target: attach ? { pid: Number(form.pid) } : { command: form.line },
      folder: form.folder,
      alloc,
      live: form.live && alloc !== "off",
      heap: form.heap,
      awaits: form.awaits,
      requests: form.requests,
      native_alloc: form.native_alloc,
      embed_source: form.embed_source,
      calls: attach ? [] : form.calls.split(/\s+/).filter(Boolean),
      rate_hz: Number(form.rate) || null,
      seconds: Number(form.seconds) || null,
    };
    startPage.record(launch).then(onStarted, (cause: unknown) => setError(messageOf(cause)));
  };
  const input = (key: "line" | "folder" | "pid" | "calls" | "rate" | "seconds") => ({
    value: form[key],
    spellcheck: false,
    onInput: (event: { currentTarget: HTMLInputElement }) =>
      set({ [key]: event.currentTarget.value }),
  });
  const whole = { type: "number", min: 1, max: 2 ** 31 - 1 } as const;

  return (
    <Panel
      name="Record"
      title="Make a recording"
      tools={
        <Segmented
          label="Target"
          options={{ launch: "Launch a command", attach: "Attach to a process" }}
          value={form.source}
          onChange={(source) => set({ source })}
        />
      }
    >
      <form class="record" onSubmit={submit}>
        {attach ? (
          <>
            <Processes pid={form.pid} onPick={(pid) => set({ pid })} />
            <Field
              title="Process id"
              note="Pick a .NET process above, or type the id of any program of yours."
            >
              <input {...whole} required {...input("pid")} />
            </Field>
          </>
        ) : (
          <>
            <Field title="Command" note="Quotes work as in a shell, but no shell runs it.">
              <input
                class="code"
                required
                autofocus
                placeholder="dotnet bin/Release/net10.0/MyApp.dll"
                {...input("line")}
              />
            </Field>
            <Field
              title="Trace calls"
              note="Counts and times these methods exactly, which slows them. Put spaces between patterns."
            >
              <input class="code" placeholder="None, or such as MyApp.Cart.*" {...input("calls")} />
            </Field>
          </>
        )}
        <Field
          title="Folder"
          note={`Where ${attach ? "" : "it runs, and where "}the recording is saved.`}
        >
          <input
            class="code"
            placeholder="The folder that flarewalk view was run in"
            {...input("folder")}
          />
        </Field>
        <div class="field">
          <span>Allocations</span>
          <div class="toolbar">
            <Segmented<AllocationMode>
              label="Allocations"
              options={{
                off: "Off",
                sampled: "Sampled",
                ...(!attach && { exact: "Exact (slow)" }),
              }}
              value={alloc}
              onChange={(alloc) => set({ alloc })}
            />
            {alloc !== "off" && (
              <Switch on={form.live} onChange={(live) => set({ live })}>
                Track survivors
              </Switch>
            )}
          </div>
        </div>
        <div class="field">
          <span>Also record</span>
          <div class="toolbar">
            {(Object.keys(EXTRAS) as (keyof typeof EXTRAS)[]).map((key) => (
              <Switch
                key={key}
                on={form[key]}
                hint={EXTRAS[key][1]}
                onChange={(on) => set({ [key]: on })}
              >
                {EXTRAS[key][0]}
              </Switch>
            ))}
          </div>
        </div>
        <Field title="Sample rate" unit="Hz">
          <input {...whole} max={backend.maxRateHz} placeholder="Default" {...input("rate")} />
        </Field>
        <Field title="Stop after" unit="seconds">
          <input {...whole} placeholder="No limit" {...input("seconds")} />
        </Field>
        <Problem text={error} />
        <button class="primary">Start recording</button>
      </form>
    </Panel>
  );
}

function Field({
  title,
  note,
  unit,
  children,
}: {
  title: string;
  note?: string;
  unit?: string;
  children: ComponentChildren;
}) {
  return (
    <label class="field">
      <span>{title}</span>
      <span class="with-unit">
        {children}
        {unit && <small>{unit}</small>}
      </span>
      {note && <small>{note}</small>}
    </label>
  );
}

const REFRESH_MS = 3000;

function Processes({ pid, onPick }: { pid: string; onPick: (pid: string) => void }) {
  const [listed, setListed] = useState<RunningProcess[] | string>();
  useEffect(() => {
    const list = () =>
      void startPage.processes().then(setListed, (cause: unknown) => setListed(messageOf(cause)));
    const timer = setInterval(list, REFRESH_MS);
    list();
    return () => clearInterval(timer);
  }, []);
  if (typeof listed === "string") return <Problem text={listed} />;
  return (
    <div class="panel processes">
      <Table
        label="Processes"
        rows={listed ?? []}
        none={listed ? "No .NET process of yours is running." : "Looking for processes…"}
        isSelected={(process) => String(process.pid) === pid}
        onSelect={(process) => onPick(String(process.pid))}
        columns={[
          { title: "Id", cell: (process) => process.pid },
          { title: ".NET", text: true, width: 80, cell: (process) => process.runtime_version },
          {
            title: "Command",
            text: true,
            cell: ({ command }) => <code title={commandLine(command)}>{commandLine(command)}</code>,
          },
        ]}
      />
    </div>
  );
}
