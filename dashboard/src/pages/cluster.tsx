// Each TaskManager's slots as a picture.

import type { VNode } from "preact";
import { ONCE, usePoll } from "../api/hooks";
import type { Settings, Slot, Slots, TaskManagers } from "../api/shapes";
import { bytes, cores, plural, sum, whole } from "../format";
import { COLOURS } from "../parts/chart";
import { Meter } from "../parts/figures";
import { Card, Pairs, Stat, Stats, useFirst } from "../parts/layout";
import { Empty, Loaded } from "../parts/states";
import { link, useTitle } from "../route";

export function ClusterPage({ isAdmin }: { isAdmin: boolean }): VNode {
  useTitle("Cluster");
  const slots = usePoll<Slots>("slots");
  const managers = usePoll<TaskManagers>("taskmanagers").data?.taskmanagers ?? [];
  const settings = usePoll<Settings>(isAdmin ? "jobmanager/config" : null, ONCE).data;
  return (
    <>
      <div class="heading">
        <h1>Cluster</h1>
      </div>
      <Loaded from={slots}>
        {({ taskmanagers }) =>
          taskmanagers.length ? (
            <Machines machines={taskmanagers} details={managers} />
          ) : (
            <Empty icon="server" title="No TaskManager has registered">
              <p>Jobs wait until there are slots for them. To add some, start a TaskManager:</p>
              <code>tidemill taskmanager -D jobmanager.rpc.address={location.hostname}</code>
            </Empty>
          )
        }
      </Loaded>
      {settings && settings.length > 0 && (
        <details class="card">
          <summary>The JobManager's configuration</summary>
          <Pairs pairs={settings.map(({ key, value }) => [key, value])} />
        </details>
      )}
    </>
  );
}

function Machines({
  machines,
  details,
}: {
  machines: Slots["taskmanagers"];
  details: TaskManagers["taskmanagers"];
}): VNode {
  const all = machines.flatMap(({ slots }) => slots);
  const total = (figure: (slot: Slot) => number | null | undefined): number =>
    sum(all.map((slot) => figure(slot) ?? 0));
  const jobs = [...new Set(all.map((slot) => slot["job-id"]).filter(Boolean))].sort();
  const colourOf = (slot: Slot): string | undefined => COLOURS[jobs.indexOf(slot["job-id"]) % COLOURS.length];
  const taken = all.filter(({ state }) => state !== "FREE");
  const whose = taken.some((slot) => !slot["job-id"]) ? ", by your jobs" : "";
  const [shown, more] = useFirst(machines, 24);
  return (
    <>
      <Stats>
        <Stat label="TaskManagers" value={whole(machines.length)} />
        <Stat label="Slots in use" value={whole(taken.length)} note={`of ${whole(all.length)}`} />
        <Stat
          label="Memory in use"
          value={bytes(total((it) => it["memory-bytes"]))}
          note={`of ${bytes(total((it) => it["memory-limit-bytes"]))}${whose}`}
        />
        <Stat
          label="Cores in use"
          value={cores(total((it) => it["cpu-cores"]))}
          note={`of ${cores(total((it) => it["cpu-share-cores"]))}${whose}`}
        />
      </Stats>
      {shown.map(({ id, slots }) => {
        const detail = details.find((manager) => manager.id === id);
        const facts = detail && [
          detail.path,
          plural(detail.hardware.cpuCores, "core"),
          plural(detail.assignedTasks, "task"),
        ];
        const aside = (
          <span class="muted">
            {detail?.draining && <span class="state tone-warning">Draining</span>} {facts?.filter(Boolean).join(" · ")}
          </span>
        );
        return (
          <Card key={id} title={id} aside={aside}>
            <ul class="slots">
              {slots.map((slot) => (
                <SlotTile key={slot.slot} slot={slot} colour={colourOf(slot)} />
              ))}
            </ul>
          </Card>
        );
      })}
      {more}
    </>
  );
}

function SlotTile({ slot, colour }: { slot: Slot; colour?: string }): VNode {
  const [job, name] = [slot["job-id"], `Slot ${slot.slot + 1}`];
  if (!job) {
    return (
      <li class={slot.state === "FREE" ? "slot free" : "slot foreign"} aria-label={name}>
        <b>{slot.state === "FREE" ? "Free" : "In use"}</b>
        <span>
          {bytes(slot["memory-limit-bytes"])} · {cores(slot["cpu-share-cores"])}{" "}
          {slot["cpu-share-cores"] === 1 ? "core" : "cores"}
        </span>
      </li>
    );
  }
  return (
    <li class="slot" style={{ "--job": colour }} aria-label={name}>
      <div class="holder">
        <a class="clipped" href={link(`jobs/${job}`)} title={slot["job-name"] ?? job}>
          {slot["job-name"] ?? job}
        </a>
        {slot.tenant && <span class="tag">{slot.tenant}</span>}
      </div>
      <Meter label="Memory" used={slot["memory-bytes"] ?? 0} limit={slot["memory-limit-bytes"]} format={bytes} />
      <Meter label="Cores" used={slot["cpu-cores"] ?? 0} limit={slot["cpu-share-cores"]} format={cores} isSoft />
    </li>
  );
}
