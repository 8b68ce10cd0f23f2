// The query engine as WebAssembly. crates/query-wasm is its other side.
import type { Answers, Kind, QueryOf } from "./backend";

interface Exports {
  memory: WebAssembly.Memory;
  buffer(length: number): number;
  open(): number;
  ask(): number;
}

export type Ask = <K extends Kind>(query: QueryOf<K>) => Answers[K];

function decode(base64: string): Uint8Array<ArrayBuffer> {
  const binary = atob(base64);
  const bytes = new Uint8Array(binary.length);
  for (let at = 0; at < bytes.length; at++) bytes[at] = binary.charCodeAt(at);
  return bytes;
}

/** Both are in base 64, and the recording is in pieces. */
export async function openEngine(module: string, pieces: Iterator<string>): Promise<Ask> {
  let rest = new Uint8Array();
  const read_piece = (to: number, most: number) => {
    if (rest.length === 0) rest = decode((pieces.next().value as string | undefined) ?? "");
    const piece = rest.subarray(0, most);
    new Uint8Array(engine.memory.buffer, to >>> 0).set(piece);
    rest = rest.subarray(most);
    return piece.length;
  };
  const { instance } = await WebAssembly.instantiate(decode(module), { page: { read_piece } });
  const engine = instance.exports as unknown as Exports;

  const buffer = (length: number) => {
    const start = engine.buffer(length) >>> 0;
    return new Uint8Array(engine.memory.buffer, start, length);
  };
  const call = (name: "open" | "ask"): unknown => {
    let length;
    try {
      length = engine[name]();
    } catch (cause) {
      const cure = "Open the recording with `flarewalk view`.";
      throw new Error(`The page's engine has stopped, as it does at 4 GB of memory. ${cure}`, {
        cause,
      });
    }
    const text = new TextDecoder().decode(buffer(Math.abs(length)));
    if (length < 0) throw new Error(text);
    return JSON.parse(text);
  };

  call("open");
  return <K extends Kind>(query: QueryOf<K>) => {
    const bytes = new TextEncoder().encode(JSON.stringify(query));
    buffer(bytes.length).set(bytes);
    return call("ask") as Answers[K];
  };
}
