/** Tells of an exception in terms of the user's own files. */

/** What stack traces call the job's bundle. */
export const BUNDLE_NAME = "tidemill-job";

/** For each line of the bundle, runs of three: a column of it, a place in `sources`, and a line of that. */
export interface Positions {
  sources: string[];
  lines: (number[] | null)[];
}

const MAX_FRAMES = 12;
const MAX_CAUSES = 4;
const MAX_MESSAGE = 4000;

function locate({ sources, lines }: Positions, line: number, column: number): string | undefined {
  const runs = lines[line - 1];
  if (!runs) return undefined;
  let at = 0;
  while (at + 3 < runs.length && runs[at + 3] < column) at += 3;
  return `${sources[runs[at + 1]]}:${runs[at + 2]}`;
}

function userFrames(stack: string, positions: Positions): string[] {
  const frames = [];
  for (const [, name, line, column] of stack.matchAll(new RegExp(`^(.*)@${BUNDLE_NAME}:(\\d+):(\\d+)$`, "gm"))) {
    const place = locate(positions, Number(line), Number(column));
    // The engine makes up names such as `outer/<` for functions that have none.
    const own = /(?:^|[/*])([\w$.]+)$/.exec(name)?.[1];
    if (place !== undefined) frames.push(own === undefined ? `    at ${place}` : `    at ${own} (${place})`);
  }
  return frames.slice(0, MAX_FRAMES);
}

function thrownValue(value: unknown): string {
  try {
    return JSON.stringify(value) ?? String(value);
  } catch {
    return String(value);
  }
}

export function explain(error: unknown, positions: () => Positions, causes = MAX_CAUSES): string {
  // The engine throws this string. Nothing may be allocated for it.
  if (error === "out of memory") return error;
  if (!(error instanceof Error)) {
    return `${thrownValue(error).slice(0, MAX_MESSAGE)} was thrown (throw an Error to see the file and line)`;
  }
  const lines = [String(error).slice(0, MAX_MESSAGE), ...userFrames(error.stack ?? "", positions())];
  if (error.cause !== undefined && causes > 0) lines.push(`caused by: ${explain(error.cause, positions, causes - 1)}`);
  return lines.join("\n");
}
