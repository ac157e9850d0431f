// Copies orders, which have a field of every type, and prints them as JSON: the same as ../src.

import { Files, job, t } from "tidemill";

const Order = t.record({
  id: t.bigint(),
  writer: t.string(),
  customer_name: t.string().alias("client"),
  at: t.timestamp(),
  day: t.date(),
  price: t.decimal(),
  weight: t.float().optional(),
  paid: t.bool(),
  status: t.enum("OPEN", "SHIPPED"),
  photo: t.bytes(),
  tags: t.list(t.string().optional()),
  counts: t.map(t.int()),
  address: t.record({ city: t.string(), zip: t.int().optional() }).optional(),
  items: t.list(t.record({ sku: t.string(), price: t.decimal() })),
  note: t.string().default("none"),
});

const decimals = { price: { precision: 12, scale: 2 } };

export default job({ args: { input: t.string(), output: t.string() } }, (env, { input, output }) => {
  const orders = env.read(Files.parquet(input, Order));
  orders.print();
  orders.write(Files.parquet(output, { compression: "lz4", decimals, partitionBy: ["writer"] }));
});
