// The job's last minutes.

import type { VNode } from "preact";
import { useHistory } from "../../api/hooks";
import { hasEnded, type History, type Job, type Point } from "../../api/shapes";
import { bytes, cores, duration, eventTime, greatest, isDate, number, percent, rate } from "../../format";
import { Chart, COLOURS, type Line, type Scale } from "../../parts/chart";
import { Card } from "../../parts/layout";
import { timeline } from "./timeline";

const [SECOND, MINUTE, HOUR, DAY] = [1000, 60_000, 3_600_000, 86_400_000];
const POWERS_OF_TWO = Array.from({ length: 50 }, (_, power) => 2 ** power);
const ROUND_DURATIONS = [
  ...[SECOND, MINUTE].flatMap((unit) => [1, 2, 5, 10, 30].map((times) => times * unit)),
  ...[1, 2, 6, 12].map((times) => times * HOUR),
  ...[1, 10, 100, 1e3, 1e4, 1e5, 1e6, 1e7].flatMap((power) => [1, 2, 5].map((times) => times * power * DAY)),
];

const RATE: Scale = { format: rate, tick: number, leastSpan: 4 };
const SHARE: Scale = { format: percent, leastSpan: 1, steps: [0.25, 0.5] };
const CORES: Scale = { format: cores, leastSpan: 0.1 };
const BYTES: Scale = { format: bytes, leastSpan: 2 ** 20, steps: POWERS_OF_TWO };
const LAG: Scale = {
  format: duration,
  tick: (lag) => duration(lag).replace(/ 0 \w+$/, ""),
  leastSpan: 3 * SECOND,
  steps: ROUND_DURATIONS,
};

const DATES: Scale = {
  format: eventTime,
  tick: (time) => eventTime(time).slice(5, 16),
  leastSpan: 4 * MINUTE,
  steps: ROUND_DURATIONS,
  floats: true,
};

const dateOf = ({ watermark }: Point): number | null => (isDate(watermark) ? watermark : null);
const lagOf = ({ time, watermark }: Point): number | null => (isDate(watermark) ? Math.max(0, time - watermark) : null);

/** As many as there are colours: the chosen one, and those that have been busiest. */
function chainsToDraw(job: Job, history: History, chosen: string): Job["vertices"] {
  const weight = ({ id, points }: History["vertices"][number]): number =>
    id === chosen ? 2 : greatest(points.map(({ busy }) => busy));
  const ids = history.vertices
    .toSorted((a, b) => weight(b) - weight(a))
    .slice(0, COLOURS.length)
    .map(({ id }) => id);
  return job.vertices.filter(({ id }) => ids.includes(id));
}

export function Charts({ job, pause, chosen }: { job: Job; pause: number; chosen: string }): VNode | null {
  const history = useHistory(job.jid, pause).data;
  if (!history) return null;
  const { times, of, total } = timeline(history);
  if (times.length < 2) {
    return hasEnded(job.state) ? null : (
      <Card title="Over time">
        <p class="muted">Charts begin once the job has run for a few seconds.</p>
      </Card>
    );
  }

  const chains = chainsToDraw(job, history, chosen);
  const byChain = (figure: (point: Point) => number | null): Line[] =>
    chains.map(({ id, name }, index) => ({ label: name, colour: COLOURS[index]!, values: of(id, figure) }));
  const flow = [
    { label: "Read from sources", colour: COLOURS[0]!, values: total((point) => point["records-read-per-second"]) },
    { label: "Written to sinks", colour: COLOURS[5]!, values: total((point) => point["records-written-per-second"]) },
  ];
  const timed = (lines: Line[]): Line[] => lines.filter(({ values }) => values.some((value) => value !== null));
  const lags = timed(byChain(lagOf));
  // A job that replays the past is far behind the clock throughout, and what matters is how fast its time moves.
  const isReplay = lags.some(({ values }) => values.findLast((lag) => lag !== null)! > DAY);
  const which = chains.length < job.vertices.length ? `, for the ${chains.length} busiest chains` : "";
  const aside = <span class="muted">{`${duration(times.at(-1)! - times[0]!)}${which}`}</span>;
  return (
    <Card title="Over time" aside={aside}>
      <div class="charts">
        <Chart title="Records a second" times={times} lines={flow} scale={RATE} />
        <Chart title="Busy" times={times} lines={byChain((point) => point.busy)} scale={SHARE} />
        <Chart title="Backpressured" times={times} lines={byChain((point) => point.backpressured)} scale={SHARE} />
        {isReplay && <Chart title="Watermark (UTC)" times={times} lines={timed(byChain(dateOf))} scale={DATES} />}
        {!isReplay && lags.length > 0 && (
          <Chart title="Watermark behind the clock" times={times} lines={lags} scale={LAG} />
        )}
        <Chart title="Cores" times={times} lines={byChain((point) => point["cpu-cores"])} scale={CORES} />
        <Chart title="Memory" times={times} lines={byChain((point) => point["memory-bytes"])} scale={BYTES} />
      </div>
    </Card>
  );
}
