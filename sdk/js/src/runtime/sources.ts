/** The guest's part of sources. */

import { BAD_RECORD } from "../api/connectors.js";
import { Next, Wait, type Source } from "../api/source.js";
import { Columns, utf8Binary } from "../codec/bytes.js";
import { asyncError } from "../codec/json.js";
import { typedReader } from "../codec/typed.js";
import { codecOf } from "../codec/values.js";
import type { Schema } from "../schema.js";
import { MIN, type Time } from "../time.js";
import { POLL, TYPED, type Operator, type Wiring } from "./operator.js";
import { REJECT, SPLIT } from "./report.js";

export function hostSource(type: Schema, { outputs, task }: Wiring): Operator {
  const readers = [typedReader(type), typedReader(BAD_RECORD)];
  const reject = (index: number, field: string, reason: string): void =>
    task.report.addData(REJECT, 0, index, MIN, utf8Binary(field), reason);
  return {
    steps: {
      [TYPED](frame, index) {
        const port = frame.ports[index];
        const count = frame.valueIndexes[index];
        if (count > 0) readers[port](new Columns(frame.columns.u8(18)), count, outputs[port], reject);
      },
    },
  };
}

const HAS_MORE = 0;
const WAITS = 1;
const ENDED = 2;

export function jobSource(source: Source<object, unknown>, { outputs: [emit], task }: Wiring): Operator {
  const codec = codecOf(source.splitType, "stored");
  const { end } = Next;
  return {
    steps: {
      [POLL](frame, index) {
        const split = codec.decode(frame.saved(index)) as object;
        let outcome = HAS_MORE;
        let delay: Time = 0;
        let emitted = 0;
        for (const most = frame.cells[index]; emitted < most; emitted++) {
          const record = source.next(split);
          if (record === end) {
            outcome = ENDED;
            break;
          }
          if (typeof record === "object") {
            if (record instanceof Wait) {
              outcome = WAITS;
              delay = record.duration;
              break;
            }
            if (record instanceof Promise) throw asyncError();
          } else if (record === undefined) {
            throw new TypeError("a source's next() must return a record, Next.wait(duration) or Next.end");
          }
          emit(record, MIN);
        }
        task.report.addData(SPLIT, outcome, emitted, delay, "", codec.encode(split));
      },
    },
  };
}
