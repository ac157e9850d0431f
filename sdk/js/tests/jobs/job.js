// The test job. Each scenario is a function that declares a job, and returns the stream for the sink "out".

import { job, Print, t } from "tidemill";

import * as failures from "./failures.ts";
import * as memory from "./memory.js";
import * as state from "./state.js";
import * as streams from "./streams.js";
import * as values from "./values.js";

const scenarios = { ...failures, ...memory, ...state, ...streams, ...values };

export default job({ args: { scenario: t.string(), input: t.string().default("unused") } }, (env, args) => {
  scenarios[args.scenario](env, args.input).write(Print.jsonLines()).id("out");
});
