// Samples a running chain on demand.

import type { VNode } from "preact";
import { request } from "../../api/client";
import { useAction } from "../../api/hooks";
import type { FlameGraph, Job } from "../../api/shapes";
import { useState } from "preact/hooks";
import { answersOf, Field } from "../../parts/forms";
import { Icon } from "../../parts/icon";
import { Empty, Problem, Waiting } from "../../parts/states";
import { Flames } from "./flames";

const SECONDS = [3, 10, 30];

export function ProfileTab({ job, suggested }: { job: Job; suggested: string }): VNode {
  const [picked, pick] = useState<string | null>(null);
  const chain = (job.vertices.find(({ id }) => id === (picked ?? suggested)) ?? job.vertices[0])!;
  const { isBusy, result, error, run } = useAction<FlameGraph & { chain: string }>();

  const record = (event: Event): void => {
    event.preventDefault();
    if (isBusy) return;
    const answers = answersOf(event.currentTarget as HTMLFormElement);
    const query = new URLSearchParams({ duration: answers("duration") });
    if (answers("subtask")) query.set("subtaskindex", String(Number(answers("subtask")) - 1));
    pick(chain.id);
    run(async () => ({
      ...(await request<FlameGraph>("GET", `jobs/${job.jid}/vertices/${chain.id}/flamegraph?${query}`)),
      chain: chain.name,
    }));
  };

  if (job.state !== "RUNNING" && !result) return <Empty icon="flame" title="Only a running job can be profiled" />;
  return (
    <>
      <form class="card recorder" onSubmit={record}>
        <Field label="Chain">
          <select value={chain.id} onChange={(event) => pick(event.currentTarget.value)}>
            {job.vertices.map(({ id, name }) => (
              <option key={id} value={id}>
                {name}
              </option>
            ))}
          </select>
        </Field>
        <Field label="Subtask">
          <input name="subtask" type="number" min="1" max={chain.parallelism} placeholder="All" />
        </Field>
        <Field label="For">
          <select name="duration">
            {SECONDS.map((seconds) => (
              <option key={seconds} value={seconds * 1000}>
                {seconds} seconds
              </option>
            ))}
          </select>
        </Field>
        <button class="primary" aria-disabled={isBusy}>
          <Icon name="flame" />
          Record
        </button>
      </form>
      <Problem error={error} />
      {isBusy && <Waiting>Sampling the job's code</Waiting>}
      {result && result.data.value > 0 && <Flames root={result.data} chain={result.chain} />}
      {result?.data.value === 0 && (
        <Empty icon="pause" title="The job's code did not run meanwhile">
          <p>The chain was waiting, or working in a connector. Record for longer, or pick a busier one.</p>
        </Empty>
      )}
      {!isBusy && !result && !error && (
        <Empty icon="flame" title="See where the job's own code spends its time">
          <p>Recording samples the stacks of a running chain. It needs no restart and no special build.</p>
        </Empty>
      )}
    </>
  );
}
