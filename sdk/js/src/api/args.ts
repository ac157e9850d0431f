/** A job's command-line arguments, described by schemas. */

import { checkSchema, type InferEach, type Schema } from "../schema.js";

/** The member `lagMinutes` is the option `--lag-minutes`. */
export type ArgSchemas = Record<string, Schema>;

export type Args<Schemas extends ArgSchemas> = InferEach<Schemas>;

export class UsageError extends Error {}

/** Thrown in answer to `--help`. */
export class Help {
  constructor(readonly text: string) {}
}

interface Option {
  readonly member: string;
  readonly flag: string;
  readonly schema: Schema;
  /** Of one occurrence. */
  readonly single: Schema;
  readonly repeats: boolean;
}

const INTEGER = /^[-+]?\d+$/;
const DECIMAL = /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i;
const DAY = /^\d{4}-\d\d-\d\d$/;
const MOMENT = /^\d{4}-\d\d-\d\d(T.+(Z|[-+]\d\d:\d\d))?$/;

interface Syntax {
  readonly placeholder: string;
  readonly expected: string;
  /** Gives undefined if the text is no such value. */
  readonly parse: (text: string) => unknown;
}

function syntaxOf({ shape }: Schema, flag: string): Syntax {
  const syntax = (placeholder: string, expected: string, parse: Syntax["parse"]): Syntax => ({
    placeholder,
    expected,
    parse,
  });
  const when = (valid: boolean, value: unknown): unknown => (valid ? value : undefined);
  const isDate = (text: string): boolean => !Number.isNaN(Date.parse(text));
  switch (shape.kind) {
    case "string":
      return syntax("TEXT", "text", (text) => text);
    case "bool":
      return syntax("", "true or false", (text) => when(text === "true" || text === "false", text === "true"));
    case "int":
      return syntax("N", "a whole number within 2^53", (text) =>
        when(INTEGER.test(text) && Number.isSafeInteger(Number(text)), Number(text)),
      );
    case "bigint":
      return syntax("N", `a whole number of 64 bits${shape.signed ? "" : " without a sign"}`, (text) => {
        if (!INTEGER.test(text)) return undefined;
        const value = BigInt(text);
        return when(value === (shape.signed ? BigInt.asIntN : BigInt.asUintN)(64, value), value);
      });
    case "float":
      return syntax("NUMBER", "a number", (text) => when(DECIMAL.test(text), Number(text)));
    case "decimal":
      return syntax("NUMBER", "a number", (text) => when(DECIMAL.test(text), text));
    case "date":
      return syntax("DATE", "a date such as 2013-01-31", (text) => when(DAY.test(text) && isDate(text), text));
    case "timestamp":
      return syntax("TIME", "a time such as 2013-01-31T09:00:00Z", (text) =>
        when(MOMENT.test(text) && isDate(text), new Date(text)),
      );
    case "enum":
      return syntax(shape.names.join("|"), `one of ${shape.names.join(", ")}`, (text) =>
        when(shape.names.includes(text), text),
      );
    default:
      throw new TypeError(`the argument ${flag} cannot have the type ${shape.kind}`);
  }
}

function optionOf(member: string, schema: Schema): Option {
  const flag = `--${member.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`).replaceAll("_", "-")}`;
  let single = checkSchema(schema, `the argument ${member}`);
  if (single.shape.kind === "optional") single = single.shape.of;
  const repeats = single.shape.kind === "list";
  if (single.shape.kind === "list") single = single.shape.of;
  syntaxOf(single, flag);
  return { member, flag, schema, single, repeats };
}

/** Undefined if the option is required. */
function whenAbsent({ schema, repeats }: Option): unknown {
  if (schema.traits.fallback) return schema.traits.fallback();
  if (schema.shape.kind === "optional") return null;
  return repeats ? [] : schema.shape.kind === "bool" ? false : undefined;
}

function helpText(description: string | undefined, options: Option[]): string {
  const rows = options.map((option) => {
    const { help, fallback } = option.schema.traits;
    const absent = whenAbsent(option);
    const shown = absent instanceof Date ? absent.toISOString() : String(absent);
    const notes = [
      help,
      option.repeats && "(may be repeated)",
      absent === undefined ? "(required)" : fallback && `(default: ${shown})`,
    ];
    return [`${option.flag} ${syntaxOf(option.single, option.flag).placeholder}`, notes.filter(Boolean).join(" ")];
  });
  rows.push(["--help", "Shows this text"]);
  const width = Math.max(...rows.map(([usage]) => usage.length));
  const lines = rows.map(([usage, notes]) => `  ${usage.padEnd(width)}  ${notes}`.trimEnd());
  return [...(description === undefined ? [] : [description, ""]), "Options:", ...lines].join("\n");
}

function refined(schema: Schema, value: unknown, flag: string): unknown {
  const failed = schema.traits.checks.find(({ accepts }) => !accepts(value as never));
  if (failed !== undefined) throw new UsageError(`${flag}: ${failed.message}`);
  return value;
}

export function parseArgs(schemas: ArgSchemas, description: string | undefined, words: string[]): unknown {
  const options = Object.entries(schemas).map(([member, schema]) => optionOf(member, schema));
  const given = new Map<Option, unknown[]>();
  for (let at = 0; at < words.length; at++) {
    const [flag, attached] = words[at].split(/=(.*)/s) as [string, string?];
    const option = options.find((candidate) => candidate.flag === flag);
    if (option === undefined) {
      if (flag === "--help" || flag === "-h") throw new Help(helpText(description, options));
      const known = options.length === 0 ? "no arguments" : options.map((each) => each.flag).join(", ");
      throw new UsageError(`unexpected argument ${words[at]}: this job takes ${known}`);
    }
    const { expected, parse } = syntaxOf(option.single, flag);
    const text: string | undefined = attached ?? (option.single.shape.kind === "bool" ? "true" : words[++at]);
    if (text === undefined) throw new UsageError(`${flag} needs a value: ${expected}`);
    const value = parse(text);
    if (value === undefined) throw new UsageError(`${flag} must be ${expected}, not "${text}"`);
    if (given.has(option) && !option.repeats) throw new UsageError(`${flag} is given twice`);
    given.set(option, [...(given.get(option) ?? []), refined(option.single, value, flag)]);
  }
  const valueOf = (option: Option): unknown => {
    const values = given.get(option);
    if (values !== undefined) {
      const value = option.repeats ? values : values[0];
      return option.schema === option.single ? value : refined(option.schema, value, option.flag);
    }
    const absent = whenAbsent(option);
    if (absent === undefined) throw new UsageError(`${option.flag} is required (--help lists the job's options)`);
    return absent;
  };
  return Object.fromEntries(options.map((option) => [option.member, valueOf(option)]));
}
