/** Joins up a chain of operators and runs the steps of its frames. */

import { readTime, SAFE_HIGH, WORD } from "../codec/bytes.js";
import { plain } from "../codec/json.js";
import { keyEncoder } from "../codec/keys.js";
import { codecOf, type Codec } from "../codec/values.js";
import type { JobGraph, Node } from "../graph.js";
import { fromBigInt, MAX, MIN, type Time } from "../time.js";
import { createCombiner, type Combiner } from "./combiner.js";
import { Frame } from "./frame.js";
import { reportMetrics } from "./metrics.js";
import { CHECKPOINT, COMMIT, END, RECORD, RESTORE, WATERMARK } from "./operator.js";
import type { Clock, Emit, Host, Operator, Shared, SourceClock, Step } from "./operator.js";
import { createOutput, type Output } from "./output.js";
import { AHEAD, createReport, HIGHEST } from "./report.js";

export interface TaskDocument {
  version: number;
  job: number;
  subtask: number;
  parallelism: number;
  operators: number[];
  clocks?: number[];
  outputs: { operator: number; input: number; combine?: boolean; floor?: number | bigint | null }[];
  "batch-records": number;
  "combiner-entries": number;
}

const discard: Emit = () => {};

const encodeForSink = (record: unknown): string => JSON.stringify(typeof record === "string" ? record : plain(record));

/** A sink that knows the records' type can tell that the string "NaN" stands for a number. */
function encodeForTypedSink(record: unknown): string {
  const value = plain(record);
  const text = JSON.stringify(value);
  if (!text.includes("null")) return text;
  return JSON.stringify(value, (_, it: unknown) => (typeof it === "number" && !Number.isFinite(it) ? String(it) : it));
}

function fanOut(targets: readonly Emit[]): Emit {
  if (targets.length <= 1) return targets[0] ?? discard;
  return (record, time) => {
    for (let i = 0; i < targets.length; i++) targets[i](record, time);
  };
}

function portCodec(node: Node, port: number): Codec {
  return codecOf(node.ports[port].type, node.definition.storesRows ? "stored" : "in-flight");
}

export class Task {
  private readonly shared: Shared;
  private readonly head: Node;
  private readonly codecs: Codec[];
  private readonly clock: Clock = { watermark: MIN };
  private readonly sourceClocks = new Map<number, SourceClock>();
  /** By operator number, upstream first. */
  private readonly operators = new Map<number, Operator>();
  private readonly outputs: Output[] = [];
  private readonly combiners: Combiner[] = [];
  private readonly steps: (Step | undefined)[] = [];

  constructor(
    private readonly job: JobGraph,
    private readonly document: TaskDocument,
    host: Host,
  ) {
    const { subtask, parallelism } = document;
    this.shared = { host, report: createReport(host, document["batch-records"]), subtask, parallelism, now: 0 };
    for (const index of document.clocks ?? []) {
      this.sourceClocks.set(index, { watermark: MIN, highest: MIN, cap: MAX, limit: MAX, ahead: 0 });
    }
    this.head = job.nodes[document.operators[0]];
    this.codecs = this.head.ports.map((_, port) => portCodec(this.head, port));
    const { receive, steps } = this.start(this.head, this.clock);
    Object.assign(this.steps, this.chainSteps(), steps);
    if (receive !== undefined) {
      this.steps[RECORD] = (frame, index, time) => {
        const port = frame.ports[index];
        receive[port](frame.decoders[port](frame.values[frame.valueIndexes[index]]), time);
      };
    }
  }

  process(bytes: Uint8Array): void {
    const { host, report } = this.shared;
    try {
      const head = this.operators.get(this.head.index)!;
      const frame = new Frame(bytes, this.codecs, this.head.definition.storesRows === true);
      this.shared.now = Number(readTime(frame.header, 0));
      const clocks = Array.from(this.sourceClocks.values());
      const words = frame.columns.words(1);
      clocks.forEach((clock, place) => {
        clock.watermark = readTime(words, 4 * place);
        clock.highest = readTime(words, 4 * place + 1);
        clock.cap = readTime(words, 4 * place + 2);
        clock.limit = readTime(words, 4 * place + 3);
        clock.ahead = 0;
      });
      head.begin?.(frame);
      this.run(frame);
      head.finish?.(frame);
      clocks.forEach(({ highest, ahead }, place) => {
        if (highest !== readTime(words, 4 * place + 1)) report.add(HIGHEST, 0, place, highest);
        if (ahead > 0) report.add(AHEAD, 0, place, ahead);
      });
      this.combiners.forEach((combiner) => combiner.sendDue());
      this.outputs.forEach((output) => output.flush());
      reportMetrics(report);
      report.flush();
    } catch (error) {
      host.fail(this.head.index, error);
    }
  }

  private run(frame: Frame): void {
    const { ops, times } = frame;
    const { steps, clock } = this;
    for (let i = 0, count = ops.length; i < count; i++) {
      const high = times[2 * i + 1];
      const time = high < SAFE_HIGH && high > -SAFE_HIGH ? high * WORD + (times[2 * i] >>> 0) : readTime(times, i);
      const op = ops[i];
      if (op === WATERMARK) {
        clock.watermark = time;
        continue;
      }
      const step = steps[op];
      if (step === undefined) throw new Error(`the host sent step ${op}, which this operator does not take`);
      step(frame, i, time);
    }
  }

  private chainSteps(): Record<number, Step> {
    const tell = (operator: number, action: (operator: Operator) => void): void => {
      try {
        action(this.operators.get(operator)!);
      } catch (error) {
        this.shared.host.fail(operator, error);
      }
    };
    const tellAll = (action: (operator: Operator) => void): void => {
      for (const operator of this.operators.keys()) tell(operator, action);
    };
    const emptyCombiners = (): void => this.combiners.forEach((combiner) => combiner.sendAll());
    return {
      [RESTORE]: (frame, index) =>
        tell(frame.cells[index], (operator) => operator.restore!(frame.ports[index], frame.saved(index))),
      [CHECKPOINT]: (_frame, _index, id) => {
        tellAll((operator) => operator.checkpoint?.(Number(id)));
        emptyCombiners();
      },
      [COMMIT]: (_frame, _index, id) => tellAll((operator) => operator.commit?.(Number(id))),
      [END]: () => {
        tellAll((operator) => operator.end?.());
        emptyCombiners();
      },
    };
  }

  /** Starts `node` and all of the chain that follows it. */
  private start(node: Node, clock: Clock): Operator {
    // Takes its place in the order before those downstream do.
    this.operators.set(node.index, {});
    const sourceClock = this.sourceClocks.get(node.index);
    const targets: Emit[][] = Array.from({ length: 1 + Math.max(2, node.tags.length) }, () => []);
    for (const next of this.job.nodes) {
      next.inputs.forEach((edge, input) => {
        if (edge.from === node) targets[edge.output].push(this.connect(next, input, sourceClock ?? clock));
      });
    }
    const operator = node.definition.start!({
      node,
      task: this.shared,
      outputs: targets.map(fanOut),
      clock,
      sourceClock,
      codecs: this.codecs,
      fail: (error) => this.shared.host.fail(node.index, error),
    });
    this.operators.set(node.index, operator);
    return operator;
  }

  private connect(target: Node, input: number, clock: Clock): Emit {
    const { host } = this.shared;
    const { from, port, key } = target.inputs[input];
    const place = this.document.outputs.findIndex((entry) => entry.operator === target.index && entry.input === input);
    if (place < 0) return this.start(target, clock).receive![port];

    const output = createOutput(host, place, this.document["batch-records"]);
    this.outputs.push(output);
    const { send } = output;
    const fail = (error: unknown): never => host.fail(target.index, error);
    const keyOf = key?.of;
    const encodeKey = keyEncoder(key?.type);
    const isSink = target.definition.start === undefined;
    const isTyped = (target.definition.kind.sink as { type?: unknown } | undefined)?.type !== undefined;
    const asItIs = isTyped ? encodeForTypedSink : isSink ? encodeForSink : portCodec(target, port).encode;
    const { convert } = target.definition;
    const encode = convert === undefined ? asItIs : (record: unknown) => asItIs(convert(record));
    const ending = isSink || target.definition.storesRows ? "" : ",";
    const { requestLine } = target.definition;
    if (requestLine !== undefined) {
      return (record, time) => {
        try {
          send(requestLine(record) + encode(record) + ending, time, clock.watermark, "");
        } catch (error) {
          fail(error);
        }
      };
    }
    const sendRow: Emit = (record, time) => {
      try {
        const encodedKey = keyOf === undefined ? "" : encodeKey(keyOf(record));
        send(encode(record) + ending, time, isSink ? MIN : clock.watermark, encodedKey);
      } catch (error) {
        host.fail(from.index, error);
      }
    };

    const { combine } = target.definition;
    const entry = this.document.outputs[place];
    if (!entry.combine || combine === undefined || keyOf === undefined) return sendRow;
    const floor: Time = entry.floor === undefined || entry.floor === null ? MIN : fromBigInt(BigInt(entry.floor));
    const capacity = this.document["combiner-entries"];
    const combiner = createCombiner({ combine, output, sendRow, keyOf, encodeKey, clock, floor, capacity, fail });
    this.combiners.push(combiner);
    return combiner.receive;
  }
}
