/** Both ends of a lookup: the request that leaves with a record, and the answer that comes back with it. */

import type { Failure, Lookup, LookupFunctions } from "../api/lookup.js";
import { Columns, fromUtf8 } from "../codec/bytes.js";
import { asyncError } from "../codec/json.js";
import { typedReader } from "../codec/typed.js";
import type { Definition } from "../graph.js";
import { RECORD, TYPED, type Operator, type Wiring } from "./operator.js";

type Functions = LookupFunctions<unknown, unknown, unknown, unknown>;

const FOUND = 0;
const FAILED = 2;

/** Tells a failure from an answer, whatever type that has. */
class Failed {
  constructor(readonly failure: Failure) {}
}

export function lookup(service: Lookup<unknown, unknown>, functions: Functions): Definition {
  return {
    kind: { lookup: service.plan },
    requestLine(record) {
      const request = functions.request(record);
      return request === undefined || request === null ? "\n" : JSON.stringify(service.encode(request)) + "\n";
    },
    start: (wiring) => answered(service, functions, wiring),
  };
}

function answered({ type }: Lookup<unknown, unknown>, functions: Functions, { outputs: [next] }: Wiring): Operator {
  const read = typedReader(type);
  let answers: unknown[] = [];
  const misfit = (_: number, field: string, reason: string): void => {
    const message = `the answer does not fit the job's type: ${field && `field ${field}: `}${reason}`;
    answers.push(new Failed({ kind: "bad-answer", code: null, message }));
  };
  const result = (record: unknown, answer: unknown): unknown => {
    if (!(answer instanceof Failed)) return functions.combine(record, answer);
    if (functions.onFailure !== undefined) return functions.onFailure(record, answer.failure);
    throw new Error(`${answer.failure.message}. Give the lookup onFailure to go on without an answer`);
  };
  return {
    steps: {
      [TYPED](frame, index) {
        const count = frame.valueIndexes[index];
        answers = [];
        if (count > 0) read(new Columns(frame.columns.u8(18)), count, (answer) => answers.push(answer), misfit);
      },
      [RECORD](frame, index, time) {
        const port = frame.ports[index];
        let answer = port === FOUND ? answers[frame.cells[index]] : null;
        if (port === FAILED) {
          answer = new Failed(JSON.parse(fromUtf8(frame.columns.blob(10, frame.keyIndexes[index]))) as Failure);
        }
        const made = result(frame.decoders[0](frame.values[frame.valueIndexes[index]]), answer);
        if (made instanceof Promise) throw asyncError();
        next(made, time);
      },
    },
  };
}
