// The modes of ../src/main.rs that show an SDK's own part: whole messages, bytes and dead letters.

import { job, Kafka, SideOutput, t } from "tidemill";
import type { BadRecord, Message, NewMessage } from "tidemill";

const Order = t.record({ id: t.int(), item: t.string() });

const traced = (message: Message<Uint8Array>, ...more: [string, string][]): NewMessage => ({
  ...message,
  headers: [...message.headers, ["from", `${message.topic}/${message.partition}/${message.offset}`], ...more],
});

export default job(
  {
    args: {
      mode: t.string(),
      brokers: t.string(),
      input: t.string(),
      output: t.string(),
      deadLetters: t.string().default(""),
    },
  },
  (env, { mode, brokers, input, output, deadLetters }) => {
    const kafka = Kafka.brokers([brokers], { properties: { "linger.ms": 1, "check.crcs": true } });
    const topics = input.startsWith("~") ? new RegExp(input.slice(1)) : input.split(",");
    if (mode === "messages") {
      const messages = env.read(kafka.bytes(topics, { start: new Date(0), end: "latest" }).messages());
      messages
        .rebalance()
        .map((message) => traced(message))
        .write(kafka.bytes(output).messages());
    } else {
      const bad = new SideOutput<BadRecord>("bad");
      const orders = env.read(kafka.json(topics, Order, { end: "latest", deadLettersTo: bad }));
      orders.write(kafka.csv(output, { delimiter: ";" }));
      orders
        .sideOutput(bad)
        .map(({ message, error }) => traced(message!, ["error", error]))
        .write(kafka.bytes(deadLetters).messages());
    }
  },
);
