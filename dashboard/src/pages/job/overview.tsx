// The job at a glance: its totals, its graph, the chosen chain's subtasks, and charts.

import type { VNode } from "preact";
import { usePoll } from "../../api/hooks";
import {
  type Chain,
  type Diagnosis,
  hasEnded,
  type Job,
  type Progress,
  type Subtask,
  type Tasks,
} from "../../api/shapes";
import { bytes, cores, count, duration, eventTime, isDate, percent, plural, rate, whole } from "../../format";
import { Legend } from "../../parts/figures";
import { Card, Stat, Stats } from "../../parts/layout";
import { Loaded } from "../../parts/states";
import { ChainDetails } from "./chain";
import { Charts } from "./charts";
import { LiveGraph } from "./live-graph";
import { total } from "./load";

const DAY = 86_400_000;
const TIMES = { Busy: "busy", Backpressured: "backpressured", Idle: "idle" };

interface Props {
  job: Job;
  pause: number;
  progress?: Progress;
  diagnosis?: Diagnosis;
  chosen: string;
}

export function OverviewTab({ job, pause, progress, diagnosis, chosen }: Props): VNode {
  const tasks = usePoll<Tasks>(`jobs/${job.jid}/tasks`, pause);
  return (
    <Loaded from={tasks}>
      {({ vertices: chains }) => {
        const chain = chains.find(({ id }) => id === chosen);
        return (
          <>
            {progress && <Totals job={job} progress={progress} chains={chains} />}
            <Card title="Chains" aside={!hasEnded(job.state) && <Legend tones={TIMES} />}>
              <LiveGraph job={job} chains={chains} diagnosis={diagnosis} chosen={chosen} />
            </Card>
            {chain && <ChainDetails key={chain.id} chain={chain} chains={chains} />}
            <Charts job={job} pause={pause} chosen={chosen} />
          </>
        );
      }}
    </Loaded>
  );
}

function Totals({ job, progress, chains }: { job: Job; progress: Progress; chains: Chain[] }): VNode {
  const isLive = !hasEnded(job.state);
  const all = (figure: (subtask: Subtask) => number): number =>
    total(
      chains.flatMap((it) => it.subtasks),
      figure,
    );
  const flow = (label: string, name: "records-read" | "records-written", more = ""): VNode =>
    isLive ? (
      <Stat
        label={label}
        value={rate(all((it) => it["per-second"][name]))}
        note={`${count(progress[name])} records${more}`}
      />
    ) : (
      <Stat label={label} value={count(progress[name])} note={`records${more}`} />
    );
  // The server gives the least of the watermarks that exist, which says nothing while a task still waits for its first.
  const lacksWatermark = all((it) => Number(it.watermark == null && it["watermark-held-by"] != null)) > 0;
  const watermark = lacksWatermark ? null : progress.watermark;
  const { late, skipped, "input-bytes": size, "dead-letters": dead } = progress;
  const [day, time] = eventTime(watermark).split(" ");
  const lag = isLive && isDate(watermark) ? job.now - watermark : -1;
  const longest = `${duration(progress["longest-checkpoint-millis"])} at longest`;
  return (
    <Stats>
      {flow(
        "Read",
        "records-read",
        size ? `, ${percent(Math.min(progress["input-bytes-read"] / size, 1))}  of all` : "",
      )}
      {flow("Written", "records-written")}
      {lacksWatermark && <Stat label="Watermark" value="None yet" note="an input has given no time" />}
      {isDate(watermark) && (
        <Stat
          label="Watermark (UTC)"
          value={time}
          note={lag >= 0 && lag < DAY ? `${duration(lag)} behind the clock` : day}
        />
      )}
      {late > 0 && <Stat label="Late" value={count(late)} note="missed their window" />}
      {skipped + dead > 0 && (
        <Stat label="Bad records" value={count(skipped + dead)} note={`${count(skipped)} skipped`} isAlarming />
      )}
      {isLive && (
        <Stat
          label="Cores"
          value={cores(all((it) => it["cpu-cores"]))}
          note={`for ${plural(
            all(() => 1),
            "task",
          )}`}
        />
      )}
      {isLive && <Stat label="Memory" value={bytes(all((it) => it["memory-bytes"]))} note="in all slots" />}
      <Stat label="Checkpoints" value={whole(progress.checkpoints)} note={progress.checkpoints > 0 && longest} />
      {progress.restarts > 0 && (
        <Stat label="Restarts" value={whole(progress.restarts)} note="after failures" isAlarming />
      )}
    </Stats>
  );
}
