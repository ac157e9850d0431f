// Lines the points of a job's chains up in time.

import type { History, Point } from "../../api/shapes";
import { sum } from "../../format";

type Figure = (point: Point) => number | null;

export interface Timeline {
  times: number[];
  of: (chain: string, figure: Figure) => (number | null)[];
  /** Of all chains. */
  total: (figure: Figure) => (number | null)[];
}

/** Points further apart than this have a gap between them, in which the job did not run. */
const GAP = 7000;

export function timeline({ vertices }: History): Timeline {
  const chains = new Map(vertices.map(({ id, points }) => [id, new Map(points.map((point) => [point.time, point]))]));
  const sampled = [...new Set(vertices.flatMap(({ points }) => points.map(({ time }) => time)))].sort((a, b) => a - b);
  const times = sampled.flatMap((time, index) =>
    (sampled[index + 1] ?? time) - time > GAP ? [time, time + 1] : [time],
  );
  const value = (chain: string, time: number, figure: Figure): number | null => {
    const point = chains.get(chain)?.get(time);
    return point ? figure(point) : null;
  };
  return {
    times,
    of: (chain, figure) => times.map((time) => value(chain, time, figure)),
    total: (figure) =>
      times.map((time) => {
        const values = vertices.flatMap(({ id }) => value(id, time, figure) ?? []);
        return values.length ? sum(values) : null;
      }),
  };
}
