// The job's graph, coloured by how its chains spend their time.

import type { VNode } from "preact";
import type { Chain, Diagnosis, Job, Subtask } from "../../api/shapes";
import { count, percent, rate } from "../../format";
import { State, TimeBar } from "../../parts/figures";
import { Graph, type GraphEdge, NodeTitle } from "../../parts/graph";
import { toneOf } from "../../parts/verdict";
import { link } from "../../route";
import { busiest, given, isRunning, mostBackpressured, taken, total } from "./load";

const NODE = { width: 224, height: 142 };
/** The most subtasks that a node has a bar for. */
const BARS = 8;
/** From this share of the time on, backpressure colours an edge. */
const BLOCKED = 0.5;

const FLAGS: Partial<Record<Diagnosis["kind"], string>> = {
  bottleneck: "Bottleneck",
  skew: "Skewed",
  watermark: "Holds the watermark",
  restarting: "Failed here",
  failed: "Failed here",
};

interface Props {
  job: Job;
  chains: Chain[];
  diagnosis?: Diagnosis;
  chosen: string;
}

export function LiveGraph({ job, chains, diagnosis, chosen }: Props): VNode {
  const nodes = chains.map((chain) => ({
    id: chain.id,
    content: (
      <ChainNode
        chain={chain}
        href={link(`jobs/${job.jid}/overview`, { chain: chain.id })}
        state={job.vertices.find(({ id }) => id === chain.id)?.status ?? "SCHEDULED"}
        isChosen={chain.id === chosen}
        blamedFor={diagnosis?.vertex === chain.id ? diagnosis.kind : undefined}
      />
    ),
  }));
  return <Graph nodes={nodes} edges={edgesOf(job, chains)} nodeSize={NODE} inView={chosen} />;
}

function edgesOf(job: Job, chains: Chain[]): GraphEdge[] {
  const byId = new Map(chains.map((chain) => [chain.id, chain]));
  const links = job.plan.nodes.flatMap((node) => (node.inputs ?? []).map((input) => ({ node, input })));
  return links.flatMap(({ node, input }) => {
    const [sender, receiver] = [byId.get(input.id), byId.get(node.id)];
    // For a moment after a rescale, the plan and the tasks may disagree.
    if (!sender || !receiver) return [];
    const edge = { from: sender.id, to: receiver.id, label: input.ship_strategy.toLowerCase() };
    if (!isRunning(sender)) return edge;

    // Tasks count records and edges do not, so an edge's rate is known only if it is alone at one of its ends.
    const sent = total(sender.subtasks, (it) => it["per-second"]["records-out"]);
    const received = total(receiver.subtasks, (it) => it["per-second"]["records-in"]);
    const isOnlyOutput = links.filter((other) => other.input.id === sender.id).length === 1;
    const known = node.inputs?.length === 1 ? received : isOnlyOutput ? sent : undefined;
    const isBlocked =
      mostBackpressured(sender) >= BLOCKED && busiest(receiver) + mostBackpressured(receiver) >= BLOCKED;
    const flow = isBlocked ? "blocked" : (known ?? Math.min(sent, received)) > 0 ? "flowing" : undefined;
    return { ...edge, flow, figure: known === undefined ? undefined : rate(known) };
  });
}

/** Too many subtasks are ranked by how busy they are, and sampled from the first to the last. */
function sample(subtasks: Subtask[]): Subtask[] {
  if (subtasks.length <= BARS) return subtasks;
  const ranked = subtasks.toSorted((a, b) => b.busy - a.busy);
  return Array.from({ length: BARS }, (_, place) => ranked[Math.round((place * (ranked.length - 1)) / (BARS - 1))]!);
}

interface NodeProps {
  chain: Chain;
  href: string;
  state: string;
  isChosen: boolean;
  blamedFor?: Diagnosis["kind"];
}

function ChainNode({ chain, href, state, isChosen, blamedFor }: NodeProps): VNode {
  const isLive = isRunning(chain);
  const [busy, backpressured] = isLive ? [busiest(chain), mostBackpressured(chain)] : [0, 0];
  const heat = {
    "--hue": busy >= backpressured ? "var(--busy)" : "var(--backpressured)",
    "--heat": Math.max(busy, backpressured).toFixed(2),
  };
  const flow = (figure: typeof taken): string =>
    isLive
      ? rate(total(chain.subtasks, (it) => figure(it["per-second"])))
      : count(total(chain.subtasks, (it) => figure(it.totals)));
  return (
    <a class="node" href={href} style={heat} aria-current={isChosen}>
      {blamedFor && <span class={`flag tone-${toneOf(blamedFor)}`}>{FLAGS[blamedFor]}</span>}
      <NodeTitle name={chain.name} subtasks={chain.subtasks.length} />
      <span class="row">
        <span>
          <b>{flow(taken)}</b> in
        </span>
        <span>
          <b>{flow(given)}</b> out
        </span>
      </span>
      {isLive ? (
        <>
          <span class="bars" aria-hidden="true">
            {sample(chain.subtasks).map((subtask, index) => (
              <TimeBar key={index} busy={subtask.busy} backpressured={subtask.backpressured} />
            ))}
          </span>
          <span class="row small">
            <span>
              <b>{percent(busy)}</b> busy
            </span>
            <span>
              <b>{percent(backpressured)}</b> backpressured
            </span>
          </span>
        </>
      ) : (
        <span class="row">
          <State state={state} />
        </span>
      )}
    </a>
  );
}
