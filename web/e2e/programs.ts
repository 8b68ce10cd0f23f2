// The real binary and real .NET programs, as `cargo xtask test` provides them.
import { spawn, spawnSync, type ChildProcess } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { createInterface } from "node:readline";

function required(name: string): string {
  const value = process.env[name];
  if (!value) throw new Error(`${name} is not set; see "Working on the viewer" in docs/viewer.md`);
  return value;
}

/** The command that runs a project of tests/targets on the newest runtime. */
export function dotnet(project: string, ...args: string[]): string[] {
  const hosts = required("FLAREWALK_TEST_DOTNETS").split(delimiter);
  const folder = join(required("FLAREWALK_TEST_TARGETS"), "bin", project, "release");
  return [hosts[hosts.length - 1], join(folder, `${project}.dll`), ...args];
}

export interface Running {
  child: ChildProcess;
  /** The first line that it printed. */
  line: string;
}

/** A folder that is the working folder, TMPDIR and settings folder of all that it runs. */
export class Sandbox {
  readonly folder = realpathSync(mkdtempSync(join(tmpdir(), "flarewalk-")));
  private children: ChildProcess[] = [];

  private options(env: NodeJS.ProcessEnv = {}) {
    const own = { TMPDIR: this.folder, XDG_CONFIG_HOME: this.folder, ...env };
    return { cwd: this.folder, env: { ...process.env, ...own } };
  }

  path = (name: string) => join(this.folder, name);

  /** Runs flarewalk to its end. */
  try(...args: string[]) {
    const limits = { encoding: "utf8", timeout: 100_000, maxBuffer: 1 << 28 } as const;
    return spawnSync(required("FLAREWALK"), args, { ...this.options(), ...limits });
  }

  run(...args: string[]): string {
    const { status, stdout, stderr } = this.try(...args);
    if (status !== 0) throw new Error(`flarewalk ${args.join(" ")} failed:\n${stderr}`);
    return stdout;
  }

  /** Starts a program, and waits for its first line. */
  async start([program, ...args]: string[], env?: NodeJS.ProcessEnv): Promise<Running> {
    const child = spawn(program, args, this.options(env));
    this.children.push(child);
    let errors = "";
    child.stderr.on("data", (text: Buffer) => (errors += text.toString()));
    for await (const line of createInterface(child.stdout)) return { child, line };
    throw new Error(`${program} ended without a word:\n${errors}`);
  }

  flarewalk = (args: string[], env?: NodeJS.ProcessEnv) =>
    this.start([required("FLAREWALK"), ...args], env);

  /** The address of a new viewer. */
  view = async (...args: string[]) => (await this.flarewalk(["view", "--no-open", ...args])).line;

  async dispose(): Promise<void> {
    for (const child of this.children) await stop(child);
    rmSync(this.folder, { recursive: true, force: true });
  }
}

export async function stop(child: ChildProcess): Promise<void> {
  if (child.exitCode !== null || child.signalCode !== null) return;
  child.kill();
  await once(child, "exit");
}
