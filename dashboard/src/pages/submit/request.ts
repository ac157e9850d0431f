// From what was typed into the form to a request to run a package.

import type { RunRequest } from "../../api/shapes";
import type { Answers } from "../../parts/forms";

/** Splits at spaces, but for those in quotes or after a backslash, as a shell would. Nothing is expanded. */
function splitArguments(line: string): string[] {
  const words: string[] = [];
  let [word, quote]: [string | null, string | null] = [null, null];
  for (let at = 0; at < line.length; at++) {
    const [character, next] = [line.charAt(at), line.charAt(at + 1)];
    if (character === "\\" && next && (quote === null || (quote === '"' && '"\\'.includes(next)))) {
      word = (word ?? "") + line.charAt(++at);
    } else if (character === quote) {
      quote = null;
    } else if (quote === null && `"'`.includes(character)) {
      [word, quote] = [word ?? "", character];
    } else if (quote === null && /\s/.test(character)) {
      if (word !== null) words.push(word);
      word = null;
    } else {
      word = (word ?? "") + character;
    }
  }
  if (quote) throw new Error(`the arguments open a quote with ${quote} and do not close it`);
  return word === null ? words : [...words, word];
}

function parseSettings(text: string): Record<string, string> {
  const lines = text.split("\n").map((line) => line.trim());
  const pairs = lines.filter(Boolean).map((line) => {
    const [, key, value] = /^([^\s=:]+)\s*[=:]\s*(.*)$/.exec(line) ?? [];
    if (key === undefined) throw new Error(`the configuration line "${line}" is not KEY=VALUE`);
    return [key, value];
  });
  return Object.fromEntries(pairs);
}

export function runRequest(answers: Answers): RunRequest {
  const settings = parseSettings(answers("settings"));
  if (answers("name")) settings["pipeline.name"] = answers("name");
  return {
    programArgsList: splitArguments(answers("arguments")),
    parallelism: answers("parallelism") ? Number(answers("parallelism")) : undefined,
    savepointPath: answers("savepoint") || undefined,
    allowNonRestoredState: answers("drop-state") ? true : undefined,
    flinkConfiguration: settings,
  };
}
