import assert from "node:assert/strict";
import { test } from "node:test";

import { runJob } from "tidemill/testing";

test("a reading that comes a little late counts in its own minute", async () => {
  const result = await runJob(new URL("..", import.meta.url), {
    args: ["--input", "readings.csv"],
    inputs: {
      readings: [
        { sensor: "roof", at: "2030-01-01T09:00:05Z", celsius: 4 },
        { sensor: "roof", at: "2030-01-01T09:01:02Z", celsius: 6 },
        { sensor: "roof", at: "2030-01-01T09:00:58Z", celsius: 5 },
      ],
    },
    capture: ["minutes"],
  });

  assert.deepEqual(result.records("minutes"), [
    { sensor: "roof", minute: "2030-01-01T09:00:00Z", celsius: 5 },
    { sensor: "roof", minute: "2030-01-01T09:01:00Z", celsius: 6 },
  ]);
});
