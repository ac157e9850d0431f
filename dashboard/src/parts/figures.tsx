// Small pictures of one or two numbers.

import type { VNode } from "preact";
import { greatest, percent } from "../format";

const NEAR_LIMIT = 0.85;

const width = (share: number): { width: string } => ({ width: `${Math.max(0, Math.min(share || 0, 1)) * 100}%` });

export function Bar({ start = 0, share, tone = "accent" }: { start?: number; share: number; tone?: string }): VNode {
  return (
    <span class="bar" aria-hidden="true">
      {start > 0 && <span style={width(start)} />}
      <span class={`fill ${tone}`} style={width(share)} />
    </span>
  );
}

interface MeterProps {
  label: string;
  used: number;
  /** Without one there is no limit. */
  limit?: number | null;
  format: (value: number) => string;
  /** Whether use beyond the limit is allowed, and so no cause for alarm. */
  isSoft?: boolean;
}

export function Meter({ label, used, limit, format, isSoft }: MeterProps): VNode {
  const share = limit == null ? 0 : limit === 0 ? 1 : used / limit;
  const tone = share >= 1 && !isSoft ? "bad" : share >= NEAR_LIMIT ? "busy" : "accent";
  const bound = limit == null ? "· no limit" : `${isSoft ? "· share" : "of"} ${format(limit)}`;
  return (
    <div class={limit == null ? "meter unlimited" : "meter"} role="group" aria-label={label}>
      <span class="label">{label}</span>
      <span>
        <b>{format(used)}</b> <span class="muted">{bound}</span>
      </span>
      <Bar share={share} tone={tone} />
    </div>
  );
}

/** How a subtask has spent its time. What is left empty is idle. */
export function TimeBar({ busy, backpressured }: { busy: number; backpressured: number }): VNode {
  return (
    <span class="bar" role="img" aria-label={`${percent(busy)} busy, ${percent(backpressured)} backpressured`}>
      <span class="fill busy" style={width(busy)} />
      <span class="fill backpressured" style={width(backpressured)} />
    </span>
  );
}

export function Legend({ tones }: { tones: Record<string, string> }): VNode {
  return (
    <ul class="legend">
      {Object.entries(tones).map(([name, tone]) => (
        <li key={name}>
          <span class={`swatch fill ${tone}`} />
          {name}
        </li>
      ))}
    </ul>
  );
}

export function Sparkline({ values, label }: { values: number[]; label: string }): VNode {
  const top = greatest(values) * 1.1 || 1;
  const points = values.map((value, index) => `${(100 * index) / (values.length - 1)},${29 - (28 * value) / top}`);
  return (
    <svg class="sparkline" viewBox="0 0 100 30" preserveAspectRatio="none" role="img" aria-label={label}>
      {values.length > 1 && <polygon points={`0,30 ${points.join(" ")} 100,30`} />}
      {values.length > 1 && <polyline points={points.join(" ")} />}
    </svg>
  );
}

const STATES: Record<string, [name: string, tone: string]> = {
  CREATED: ["Waiting", "warning"],
  RUNNING: ["Running", "good"],
  RESTARTING: ["Restarting", "warning"],
  FAILING: ["Failing", "bad"],
  FAILED: ["Failed", "bad"],
  CANCELLING: ["Cancelling", "neutral"],
  CANCELING: ["Cancelling", "neutral"],
  CANCELED: ["Cancelled", "neutral"],
  FINISHED: ["Finished", "info"],
  SCHEDULED: ["Waiting", "warning"],
  INITIALIZING: ["Starting", "warning"],
  IN_PROGRESS: ["Under way", "warning"],
  COMPLETED: ["Completed", "good"],
};

/** Of a job, a task or a checkpoint. */
export function State({ state }: { state: string }): VNode {
  const [name, tone] = STATES[state] ?? [state, "neutral"];
  return <span class={`state tone-${tone}`}>{name}</span>;
}
