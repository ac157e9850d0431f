// What a package would run.

import type { VNode } from "preact";
import { usePoll } from "../../api/hooks";
import type { Overview, Plans } from "../../api/shapes";
import { plural } from "../../format";
import { Graph, NodeTitle } from "../../parts/graph";
import { Card } from "../../parts/layout";
import { sentence } from "../../parts/states";

const NODE = { width: 224, height: 92 };

export function PlanPreview({ plans }: { plans: Pick<Plans, "jobs" | "help" | "restore"> }): VNode {
  const free = usePoll<Overview>("overview").data?.["slots-available"];
  return (
    <>
      {plans.help != null && (
        <Card title="The package's help">
          <pre tabIndex={0}>{plans.help}</pre>
        </Card>
      )}
      {plans.restore && (
        <Card title="It can take over the state">
          <code>{plans.restore.from}</code>
          {plans.restore.notes.map((note) => (
            <p key={note}>{sentence(note)}</p>
          ))}
        </Card>
      )}
      {plans.jobs.map((job, index) => (
        <JobPlan key={index} job={job} free={free} />
      ))}
    </>
  );
}

function JobPlan({ job, free }: { job: Plans["jobs"][number]; free?: number }): VNode {
  const hasGroups = Object.keys(job["slots-by-group"]).length > 1;
  const nodes = job.chains.map((chain, index) => ({
    id: String(index),
    content: (
      <div class="node">
        <NodeTitle name={chain.name} subtasks={chain.parallelism} />
        <span class="muted clipped">
          {plural(chain.operators.length, "operator")}
          {hasGroups && ` · group ${chain["slot-sharing-group"]}`}
        </span>
      </div>
    ),
  }));
  const edges = job.edges.map((edge) => ({
    from: String(edge.from),
    to: String(edge.to),
    label: edge.partitioning,
    figure: edge["side-output"] ? "side output" : edge.combined ? "combined" : undefined,
  }));
  const aside = (
    <span class="muted">
      {plural(job.chains.length, "chain")} · {plural(job.subtasks, "task")} · {plural(job.slots, "slot")}{" "}
      {free !== undefined && free < job.slots && (
        <span class="state tone-warning">{plural(free, "slot")} free now</span>
      )}
    </span>
  );
  return (
    <Card title={`Plan of ${job.name}`} aside={aside}>
      <Graph nodes={nodes} edges={edges} nodeSize={NODE} />
    </Card>
  );
}
