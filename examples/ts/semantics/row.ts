import { t, type Infer } from "tidemill";

/** Times and values reach the ends of 64 bits, so they are bigints. */
export const Row = t.record({ stream: t.enum("a", "b"), key: t.string(), ts: t.bigint(), value: t.bigint() });
export type Row = Infer<typeof Row>;
