// Copies orders, which have a field of every type, and prints them as JSON: the same as ../src.

import { Files, job, Kafka, t } from "tidemill";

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

const args = { input: t.string(), output: t.string(), brokers: t.string().optional(), registry: t.string().optional() };

export default job({ args }, (env, { input, output, brokers, registry }) => {
  if (brokers !== null && registry !== null) {
    const kafka = Kafka.brokers(brokers, { schemaRegistry: registry });
    const orders = env.read(kafka.avro(input, Order, { end: "latest" }));
    orders.print();
    orders
      .map((value) => ({ key: String(value.id), value }))
      .write(kafka.avro(output, Order, { recordName: "shop.Copy", decimals }).messages());
    return;
  }
  const orders = env.read(Files.parquet(input, Order));
  orders.print();
  orders.write(Files.parquet(output, { compression: "lz4", decimals, partitionBy: ["writer"] }));
});
