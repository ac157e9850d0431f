// One checkpoint, and the tasks that it waited for longest.

import type { VNode } from "preact";
import { useRef } from "preact/hooks";
import { request } from "../../api/client";
import { ONCE, useRepeated } from "../../api/hooks";
import type { Checkpoint, CheckpointOfChain, Job } from "../../api/shapes";
import { bytes, duration, greatest } from "../../format";
import { Bar, State } from "../../parts/figures";
import { Card, Copyable, Table, useFirst } from "../../parts/layout";
import { Problem } from "../../parts/states";

/** The tasks of the slowest chains are enough to find the slowest tasks. */
const CHAINS_ASKED = 6;
const ROWS = 6;

/** `added` is how much later it answered than the chains before it, since a barrier passes those first. */
type Part = CheckpointOfChain["subtasks"][number] & { chain: string; added: number };

export const nameOf = ({ is_savepoint, id }: Checkpoint): string =>
  `${is_savepoint ? "Savepoint" : "Checkpoint"} ${id}`;

async function slowestFirst(job: Job, checkpoint: number, signal: AbortSignal): Promise<Part[]> {
  const path = `jobs/${job.jid}/checkpoints/details/${checkpoint}`;
  const { tasks } = await request<Checkpoint>("GET", path, { signal });
  const end = ({ id }: { id: string }): number => tasks[id]?.end_to_end_duration ?? 0;
  const chains = job.vertices
    .filter(({ id }) => id in tasks)
    .map((chain) => {
      const senders = job.plan.nodes.find(({ id }) => id === chain.id)?.inputs ?? [];
      return { ...chain, start: greatest(senders.map(end)) };
    });
  chains.sort((a, b) => end(b) - b.start - (end(a) - a.start));
  const parts = chains.slice(0, CHAINS_ASKED).map(async ({ id, name, start }) => {
    const { subtasks } = await request<CheckpointOfChain>("GET", `${path}/subtasks/${id}`, { signal });
    return subtasks.map((it) => ({ ...it, chain: name, added: Math.max(0, it.end_to_end_duration - start) }));
  });
  return (await Promise.all(parts)).flat().sort((a, b) => b.added - a.added);
}

export function CheckpointDetails({ job, checkpoint }: { job: Job; checkpoint: Checkpoint }): VNode {
  const { id, status, external_path: path, failure_message: failure } = checkpoint;
  // The last one stays until the next has come, so that the page does not jump at each checkpoint.
  const shown = useRef<{ parts: Part[]; checkpoint: Checkpoint } | null>(null);
  const parts = useRepeated(status === "COMPLETED" ? String(id) : null, ONCE, (signal) =>
    slowestFirst(job, id, signal),
  );
  if (parts.data || parts.error || status !== "COMPLETED")
    shown.current = parts.data ? { parts: parts.data, checkpoint } : null;
  return (
    <Card title={nameOf(shown.current?.checkpoint ?? checkpoint)} aside={<State state={status} />}>
      <Problem error={failure ? new Error(failure) : parts.error} />
      {status === "IN_PROGRESS" && (
        <p>
          {checkpoint.num_acknowledged_subtasks} of {checkpoint.num_subtasks} tasks have answered.
        </p>
      )}
      {shown.current && <Parts parts={shown.current.parts} whole={shown.current.checkpoint.end_to_end_duration} />}
      {path &&
        (checkpoint.discarded ? (
          <p class="muted">It has made way for later ones.</p>
        ) : (
          <Copyable text={path} label="its location" />
        ))}
    </Card>
  );
}

function Parts({ parts, whole }: { parts: Part[]; whole: number }): VNode {
  const [shown, more] = useFirst(parts, ROWS);
  const slowest = parts[0];
  if (!slowest) return <p class="muted">Each task's part is kept for the last 10 checkpoints only.</p>;
  return (
    <>
      <p>
        The slowest task was subtask {slowest.index + 1} of <b>{slowest.chain}</b>, which added{" "}
        {duration(slowest.added)} of the {duration(whole)}.
      </p>
      <Table
        label="The slowest tasks"
        columns={["Task", "Time after the chains before it", ">Aligning", ">Stood still", ">State", ">New"]}
      >
        {shown.map((part, index) => (
          <tr key={index}>
            <td class="name">
              {part.chain} <span class="tag">{part.index + 1}</span>
            </td>
            <td>
              <span class="gauge">
                <Bar start={(part.end_to_end_duration - part.added) / whole} share={part.added / whole} />
                <span>{duration(part.added)}</span>
              </span>
            </td>
            <td class="number">{duration(part.alignment_micros / 1000)}</td>
            <td class="number">{duration(part.pause_micros / 1000)}</td>
            <td class="number">{bytes(part.state_size)}</td>
            <td class="number">{bytes(part.checkpointed_size)}</td>
          </tr>
        ))}
      </Table>
      {more}
    </>
  );
}
