// One chain's subtasks side by side, so that skew shows, and the metrics that the job's own code keeps.

import type { VNode } from "preact";
import type { Chain, Subtask } from "../../api/shapes";
import { bytes, cores, count, eventTime, greatest, NOTHING, number, percent, plural, rate, sum } from "../../format";
import { Bar, State, TimeBar } from "../../parts/figures";
import { Card, Table, useFirst } from "../../parts/layout";
import { isRunning, leastWatermark, taken } from "./load";

/** Of more subtasks than this, the busiest come first. */
const ROWS = 8;
const PATH_ENDING = 32;
/** A subtask that gets this many times the average of the others is pointed out. */
const SKEW = 2;

export function ChainDetails({ chain, chains }: { chain: Chain; chains: Chain[] }): VNode {
  const { subtasks } = chain;
  const isLive = isRunning(chain);
  const records = (subtask: Subtask): number => taken(isLive ? subtask["per-second"] : subtask.totals);
  const [most, all] = [greatest(subtasks.map(records)), sum(subtasks.map(records))];
  const isSkewed = subtasks.length > 1 && most >= 10 && most > (SKEW * (all - most)) / (subtasks.length - 1);
  const [shown, more] = useFirst(
    subtasks.length > ROWS
      ? subtasks.toSorted((a, b) => (isLive ? b.busy - a.busy : records(b) - records(a)))
      : subtasks,
    ROWS,
  );
  const isTimed = leastWatermark(chain) !== null || subtasks.some((it) => it["watermark-held-by"]);

  const aside = isSkewed ? (
    <span class="state tone-warning">
      Subtask {subtasks.findIndex((it) => records(it) === most) + 1} takes {percent(most / all)} of the records
    </span>
  ) : (
    <span class="muted">{plural(subtasks.length, "subtask")}</span>
  );
  const columns = [
    "Subtask",
    isLive ? "Busy and backpressured" : "State",
    "Records in",
    ...(isTimed ? ["Watermark (UTC)"] : []),
    ...(isLive ? [">Cores", ">Memory"] : []),
    "TaskManager",
  ];
  return (
    <Card title={`Subtasks of ${chain.name}`} aside={aside}>
      <Table label="Subtasks" columns={columns}>
        {shown.map((subtask) => (
          <tr key={subtask.subtask}>
            <th scope="row">{subtask.subtask + 1}</th>
            <td>
              {subtask.status === "RUNNING" ? (
                <span class="gauge">
                  <TimeBar busy={subtask.busy} backpressured={subtask.backpressured} />
                  <span>
                    {percent(subtask.busy)} <span class="muted">· {percent(subtask.backpressured)}</span>
                  </span>
                </span>
              ) : (
                <State state={subtask.status} />
              )}
            </td>
            <td>
              <span class="gauge">
                <Bar share={records(subtask) / most} />
                <span>{(isLive ? rate : count)(records(subtask))}</span>
              </span>
            </td>
            {isTimed && (
              <td>
                {eventTime(subtask.watermark)}
                {isLive && <Holder subtask={subtask} chains={chains} />}
              </td>
            )}
            {isLive && <td class="number">{cores(subtask["cpu-cores"])}</td>}
            {isLive && <td class="number">{bytes(subtask["memory-bytes"])}</td>}
            <td class="muted">{subtask["taskmanager-id"] ?? NOTHING}</td>
          </tr>
        ))}
      </Table>
      {more}
      <OwnMetrics subtasks={subtasks} />
    </Card>
  );
}

/** Paths differ at their ends. */
const ending = (path: string): string => (path.length > PATH_ENDING ? `…${path.slice(-PATH_ENDING)}` : path);

function Holder({ subtask, chains }: { subtask: Subtask; chains: Chain[] }): VNode | null {
  const holder = subtask["watermark-held-by"];
  if (!holder) return null;
  const name =
    "split" in holder
      ? holder.split
      : `subtask ${holder.subtask + 1} of ${chains.find(({ id }) => id === holder.vertex)?.name}`;
  return (
    <small class="clipped" title={name}>
      {subtask.watermark == null ? "waits for" : "set by"} {"split" in holder ? ending(name) : name}
    </small>
  );
}

type Metric = Subtask["metrics"][number];

/** Counters and histograms add up over the subtasks. Gauges give their range. */
function summarize(parts: Metric[]): string {
  const values = parts.flatMap((part) => (part.type === "histogram" ? [] : part.value));
  if (parts[0]?.type === "counter") return number(sum(values));
  if (parts[0]?.type === "gauge")
    return [...new Set([Math.min(...values), Math.max(...values)].map(number))].join(" to ");
  const histograms = parts.filter((part) => part.type === "histogram");
  const observed = sum(histograms.map((it) => it.count));
  return observed
    ? `${number(sum(histograms.map((it) => it.sum)) / observed)} on average, of ${count(observed)}`
    : NOTHING;
}

function OwnMetrics({ subtasks }: { subtasks: Subtask[] }): VNode | null {
  const byName = new Map<string, Metric[]>();
  for (const metric of subtasks.flatMap(({ metrics }) => metrics)) {
    byName.set(metric.name, [...(byName.get(metric.name) ?? []), metric]);
  }
  if (!byName.size) return null;
  return (
    <dl class="own-metrics" aria-label="The job's own metrics">
      {[...byName].map(([name, parts]) => (
        <div key={name}>
          <dt>{name}</dt>
          <dd>{summarize(parts)}</dd>
        </div>
      ))}
    </dl>
  );
}
