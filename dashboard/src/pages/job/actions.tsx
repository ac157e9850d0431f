// Savepoint, rescale, stop and cancel.

import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { operate, request } from "../../api/client";
import { ONCE, usePoll } from "../../api/hooks";
import type { Job, JobConfig, Overview } from "../../api/shapes";
import { greatest, plural } from "../../format";
import { ActionDialog, type Answers, Check, Field } from "../../parts/forms";
import { Icon } from "../../parts/icon";
import { Copyable } from "../../parts/layout";
import { link } from "../../route";

export interface Question {
  action: "savepoint" | "rescale" | "stop" | "cancel";
  /** The one to rescale. */
  chain?: string | null;
}

interface Props {
  job: Job;
  question: Question;
  canSubmit: boolean;
  onClose: () => void;
}

export function ActionButtons({ job, ask }: { job: Job; ask: (question: Question) => void }): VNode {
  const isDown = job.state !== "RUNNING";
  return (
    <>
      <button disabled={isDown} onClick={() => ask({ action: "savepoint" })}>
        <Icon name="save" />
        Savepoint
      </button>
      <button disabled={isDown} onClick={() => ask({ action: "rescale" })}>
        <Icon name="scale" />
        Rescale
      </button>
      <button disabled={isDown} onClick={() => ask({ action: "stop" })}>
        <Icon name="stop" />
        Stop
      </button>
      <button class="alarming" onClick={() => ask({ action: "cancel" })}>
        <Icon name="cross" />
        Cancel
      </button>
    </>
  );
}

export function JobDialog(props: Props): VNode {
  const { job, question, onClose } = props;
  if (question.action === "rescale") return <RescaleDialog {...props} />;
  if (question.action !== "cancel") return <SavepointDialog {...props} />;
  const cancel = (): Promise<null> => request("PATCH", `jobs/${job.jid}`).then(() => null);
  return (
    <ActionDialog title="Cancel the job?" verb="Cancel the job" isDestructive act={cancel} onClose={onClose}>
      <p>
        <b>{job.name}</b> ends at once, and what it has done since its last checkpoint is lost. To keep that, stop it
        instead.
      </p>
    </ActionDialog>
  );
}

function SavepointDialog({ job, question, canSubmit, onClose }: Props): VNode {
  const [base, stops] = [`jobs/${job.jid}`, question.action === "stop"];
  const config = usePoll<JobConfig>(`${base}/config`, ONCE).data;
  const folder = config?.["execution-config"]["user-config"]["execution.checkpointing.savepoint-dir"];

  const act = async (answers: Answers): Promise<VNode> => {
    const target = answers("folder") || undefined;
    const { location } = stops
      ? await operate(`${base}/stop`, { targetDirectory: target, drain: answers("drain") !== "" }, `${base}/savepoints`)
      : await operate(`${base}/savepoints`, { "target-directory": target });
    return (
      <>
        <p>{stops ? "The job has stopped. Its savepoint is at:" : "The savepoint is at:"}</p>
        <Copyable text={location ?? ""} label="the savepoint's path" />
        {canSubmit && <a href={link("submit", { savepoint: location })}>Run a job from it</a>}
      </>
    );
  };
  const [title, verb] = stops ? ["Stop with a savepoint", "Stop the job"] : ["Take a savepoint", "Take it"];
  return (
    <ActionDialog title={title} verb={verb} act={act} onClose={onClose}>
      <p>
        {stops
          ? "The job saves its state, publishes its output and ends. A later one can go on from there."
          : "A savepoint is a copy of the job's state that never expires. The job keeps running."}
      </p>
      <Field
        label="Folder"
        hint={
          folder
            ? "Leave it empty for the job's savepoint folder."
            : "A path or an s3:// prefix that the job may write to."
        }
      >
        <input name="folder" class="code" spellcheck={false} required={config && !folder} placeholder={folder} />
      </Field>
      {stops && <Check name="drain">Drain: first fire all windows and timers, as if the input had ended</Check>}
    </ActionDialog>
  );
}

function RescaleDialog({ job, question, onClose }: Props): VNode {
  const [chosen, choose] = useState(question.chain ?? "");
  const free = usePoll<Overview>("overview").data?.["slots-available"];
  const now = greatest(job.vertices.filter(({ id }) => !chosen || id === chosen).map(({ parallelism }) => parallelism));

  const act = async (answers: Answers): Promise<VNode> => {
    const parallelism = Number(answers("parallelism"));
    if (!chosen) {
      await operate(`jobs/${job.jid}/rescales`, { parallelism });
      return <p>The job goes on at parallelism {parallelism}.</p>;
    }
    const body = { [chosen]: { parallelism: { lowerBound: parallelism, upperBound: parallelism } } };
    await request("PUT", `jobs/${job.jid}/resource-requirements`, { body });
    return <p>The chain is being given {plural(parallelism, "subtask")}.</p>;
  };
  return (
    <ActionDialog title="Rescale" verb="Rescale" act={act} onClose={onClose}>
      <p>The job stops for a moment, and goes on with its id and its state.</p>
      <Field label="What to rescale">
        <select value={chosen} onChange={(event) => choose(event.currentTarget.value)}>
          <option value="">All operators that state no parallelism</option>
          {job.vertices.map(({ id, name }) => (
            <option key={id} value={id}>
              {name}
            </option>
          ))}
        </select>
      </Field>
      <Field
        label="Parallelism"
        hint={`It is ${now} now.${free === undefined ? "" : ` The cluster has ${plural(free, "free slot")}.`}`}
      >
        <input name="parallelism" type="number" required min="1" max={job.maxParallelism} />
      </Field>
    </ActionDialog>
  );
}
