// The server's one sentence about a job.

import type { ComponentChildren, VNode } from "preact";
import type { Diagnosis } from "../api/shapes";
import { Icon, type IconName } from "./icon";

const LOOKS: Record<Diagnosis["kind"], [IconName, tone: string]> = {
  healthy: ["check", "good"],
  idle: ["pause", "neutral"],
  bottleneck: ["funnel", "busy"],
  skew: ["funnel", "busy"],
  watermark: ["wave", "warning"],
  waiting: ["clock", "warning"],
  starting: ["clock", "neutral"],
  restarting: ["alert", "bad"],
  failed: ["cross", "bad"],
  stopping: ["clock", "neutral"],
  ended: ["stop", "neutral"],
};

export const toneOf = (kind: Diagnosis["kind"]): string => LOOKS[kind][1];

interface Props {
  diagnosis?: Diagnosis;
  isBrief?: boolean;
  /** What can be done about it. */
  children?: ComponentChildren;
}

export function Verdict({ diagnosis, isBrief, children }: Props): VNode {
  const [icon, tone] = LOOKS[diagnosis?.kind ?? "starting"];
  return (
    <div class={`verdict tone-${tone} ${isBrief ? "brief" : ""}`} role="group" aria-label="Diagnosis">
      <Icon name={icon} />
      <div class="words">
        <p class="sentence">{diagnosis?.sentence ?? "Measuring the job."}</p>
        {!isBrief && diagnosis?.advice && <p class="advice">{diagnosis.advice}</p>}
      </div>
      {children && <div class="buttons">{children}</div>}
    </div>
  );
}
