// Cuts source into lines, and those into the pieces that are coloured. It knows only what C#, C,
// C++ and Rust share, and never changes or drops a character.

export type Token = [text: string, kind?: "comment" | "string" | "number" | "keyword"];

/** A generated file can have megabytes on one line. */
const MAX_LINE_LENGTH = 2000;

const KEYWORDS = new Set(
  `abstract as async auto await base bool break byte case catch char checked class const continue
  decimal default delegate do double else enum event extern false finally fixed float fn for foreach
  goto if impl in int interface internal is let lock long loop match mut namespace new null nullptr
  object operator out override params partial private protected pub public readonly record ref return
  sealed short sizeof stackalloc static string struct switch template this throw trait true try
  typedef typeof uint ulong unchecked unsafe unsigned use using var virtual void volatile when where
  while yield`.split(/\s+/),
);

const PIECES =
  /(\/\/.*|\/\*[^]*?(?:\*\/|$))|("""[^]*?(?:"""|$)|@\$?"(?:[^"]|"")*"|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.\w*)')|(\d\w*(?:\.\d\w*)?)|([\p{L}_][\p{L}\w]*)/gu;

/** Breaks lines where the compiler did, so that the numbers agree. */
export function splitLines(text: string, path: string): string[] {
  const lines = text.split(/\.(cs|vb)$/i.test(path) ? /\r\n|[\r\n\x85\u2028\u2029]/ : /\r?\n/);
  if (lines.at(-1) === "") lines.pop();
  return lines;
}

export function tokenize(lines: string[]): Token[][] {
  const cut = (line: string) =>
    line.length > MAX_LINE_LENGTH ? `${line.slice(0, MAX_LINE_LENGTH)}…` : line;
  const text = lines.map(cut).join("\n");
  const rows: Token[][] = [[]];
  let done = 0;
  const take = (end: number, kind?: Token[1]) => {
    for (const [at, part] of text.slice(done, end).split("\n").entries()) {
      if (at > 0) rows.push([]);
      if (part) rows[rows.length - 1].push(kind ? [part, kind] : [part]);
    }
    done = end;
  };
  for (const { 0: piece, 1: comment, 2: string, 3: number, index } of text.matchAll(PIECES)) {
    const kind = comment ? "comment" : string ? "string" : number ? "number" : "keyword";
    if (kind === "keyword" && !KEYWORDS.has(piece)) continue;
    take(index);
    take(index + piece.length, kind);
  }
  take(text.length);
  return rows;
}
