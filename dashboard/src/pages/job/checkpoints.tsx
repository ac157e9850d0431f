// The job's checkpoints and savepoints: how long each took, how large it is, and which task was the slowest.

import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { operate } from "../../api/client";
import { useAction, usePoll } from "../../api/hooks";
import type { Checkpoint, Checkpoints, Job } from "../../api/shapes";
import { bytes, clock, duration, greatest, moment, NOTHING, whole } from "../../format";
import { Legend, State } from "../../parts/figures";
import { Card, Stat, Stats, Table, useFirst } from "../../parts/layout";
import { Empty, Loaded, Problem } from "../../parts/states";
import { CheckpointDetails, nameOf } from "./checkpoint-tasks";

const toneOf = (it: Checkpoint): string => (it.status === "FAILED" ? "bad" : it.is_savepoint ? "savepoint" : "accent");

export function CheckpointsTab({ job, pause }: { job: Job; pause: number }): VNode {
  const checkpoints = usePoll<Checkpoints>(`jobs/${job.jid}/checkpoints`, pause);
  const [picked, pick] = useState<number | null>(null);
  const { isBusy, error, run } = useAction<unknown>();
  const trigger = job.state === "RUNNING" && (
    <button
      aria-disabled={isBusy}
      onClick={() => isBusy || run(() => operate(`jobs/${job.jid}/checkpoints`, {}).then(() => pick(null)))}
    >
      Checkpoint now
    </button>
  );
  return (
    <Loaded from={checkpoints}>
      {(all) => {
        const { history, latest } = all;
        const chosen =
          history.find(({ id }) => id === picked) ??
          history.find(({ status }) => status !== "IN_PROGRESS") ??
          history[0];
        return (
          <>
            <Problem error={error} />
            {chosen ? (
              <>
                <Totals checkpoints={all} now={job.now} />
                <Card title="Over time" aside={trigger}>
                  <div class="side-by-side">
                    <Columns
                      title="Duration"
                      figure={(it) => it.end_to_end_duration}
                      format={duration}
                      {...{ history, chosen, pick }}
                    />
                    <Columns
                      title="Size"
                      figure={(it) => it.state_size}
                      format={bytes}
                      {...{ history, chosen, pick }}
                    />
                  </div>
                  <Legend tones={{ Checkpoint: "accent", Savepoint: "savepoint", Failed: "bad" }} />
                </Card>
                <CheckpointDetails job={job} checkpoint={chosen} />
                <Listing history={history} chosen={chosen} pick={pick} />
              </>
            ) : (
              <Empty icon="save" title="No checkpoints">
                <p>
                  A job takes them if it has <code>execution.checkpointing.dir</code>, as often as{" "}
                  <code>execution.checkpointing.interval</code> says. Without them it starts again from nothing after a
                  failure.
                </p>
                {trigger}
              </Empty>
            )}
            {latest.restored && (
              <p class="muted">
                Restored at {moment(latest.restored.restore_timestamp)} from{" "}
                <code>{latest.restored.external_path}</code>
              </p>
            )}
          </>
        );
      }}
    </Loaded>
  );
}

function Totals({ checkpoints: { counts, summary, history }, now }: { checkpoints: Checkpoints; now: number }): VNode {
  const last = history.find(({ status }) => status === "COMPLETED");
  const { p50, max } = summary.end_to_end_duration;
  return (
    <Stats>
      <Stat
        label="Completed"
        value={whole(counts.completed)}
        note={last && `the last ${duration(Math.max(0, now - last.latest_ack_timestamp))} ago`}
      />
      <Stat label="Failed" value={whole(counts.failed)} isAlarming={counts.failed > 0} />
      <Stat
        label="Median duration"
        value={last ? duration(p50) : NOTHING}
        note={last && `${duration(max)} at longest`}
      />
      <Stat
        label="State"
        value={last ? bytes(last.state_size) : NOTHING}
        note={last && `${bytes(last.checkpointed_size)} of it new`}
      />
    </Stats>
  );
}

interface Choice {
  history: Checkpoint[];
  chosen: Checkpoint;
  pick: (id: number) => void;
}

interface ColumnsProps extends Choice {
  title: string;
  figure: (checkpoint: Checkpoint) => number;
  format: (value: number) => string;
}

/** For the pointer. The list has the same figures, and the same choice for the keyboard. */
function Columns({ title, figure, format, history, chosen, pick }: ColumnsProps): VNode {
  const most = greatest(history.map(figure));
  return (
    <div class="columns" aria-hidden="true">
      <p>
        <b>{title}</b> <small>up to {format(most)}</small>
      </p>
      <div>
        {history.toReversed().map((it) => (
          <span
            key={it.id}
            class={it === chosen ? "chosen" : undefined}
            title={`${nameOf(it)}: ${format(figure(it))}`}
            onClick={() => pick(it.id)}
          >
            <span class={`fill ${toneOf(it)}`} style={{ height: `${(100 * figure(it)) / (most || 1)}%` }} />
          </span>
        ))}
      </div>
    </div>
  );
}

function Listing({ history, chosen, pick }: Choice): VNode {
  const [shown, more] = useFirst(history, 10);
  return (
    <Card title="History">
      <Table label="Checkpoints" columns={["Snapshot", "Outcome", "Began", ">Took", ">State", ">New"]}>
        {shown.map((it) => (
          <tr key={it.id}>
            <td>
              <button class="link" aria-pressed={it === chosen} onClick={() => pick(it.id)}>
                {nameOf(it)}
              </button>
            </td>
            <td>
              <State state={it.status} />
            </td>
            <td title={moment(it.trigger_timestamp)}>{clock(it.trigger_timestamp)}</td>
            <td class="number">{it.status === "IN_PROGRESS" ? NOTHING : duration(it.end_to_end_duration)}</td>
            <td class="number">{it.status === "COMPLETED" ? bytes(it.state_size) : NOTHING}</td>
            <td class="number">{it.status === "COMPLETED" ? bytes(it.checkpointed_size) : NOTHING}</td>
          </tr>
        ))}
      </Table>
      {more}
    </Card>
  );
}
