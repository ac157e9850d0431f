// A job: its name and actions, the diagnosis, and a tab for each subject.

import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { LIVE, SLOWLY, usePoll } from "../../api/hooks";
import { type Diagnosis, type Exceptions, hasEnded, type Job, type Progress } from "../../api/shapes";
import { duration, moment } from "../../format";
import { State } from "../../parts/figures";
import { Icon } from "../../parts/icon";
import { Copyable } from "../../parts/layout";
import { Empty, Loaded } from "../../parts/states";
import { Verdict } from "../../parts/verdict";
import { link, useTitle } from "../../route";
import { ActionButtons, JobDialog, type Question } from "./actions";
import { CheckpointsTab } from "./checkpoints";
import { ConfigurationTab } from "./configuration";
import { FailuresTab } from "./failures";
import { LogTab } from "./log";
import { OverviewTab } from "./overview";
import { ProfileTab } from "./profile";

const TABS = {
  overview: "Overview",
  checkpoints: "Checkpoints",
  failures: "Failures",
  log: "Log",
  "flame-graph": "Flame graph",
  configuration: "Configuration",
};

interface Props {
  id: string;
  tab: string;
  /** The one that the user has picked. */
  chain: string | null;
  canSubmit: boolean;
}

export function JobPage({ id, ...rest }: Props): VNode {
  const job = usePoll<Job>(`jobs/${id}`);
  useTitle(job.data?.name ?? "Job");
  if (job.error?.status === 404) {
    return (
      <Empty icon="search" title="There is no such job">
        <p>It may be another tenant's, or have ended so long ago that it is forgotten.</p>
        <a href={link("jobs")}>See all jobs</a>
      </Empty>
    );
  }
  return <Loaded from={job}>{(job) => <Known job={job} {...rest} />}</Loaded>;
}

function Known({ job, tab, chain: picked, canSubmit }: Omit<Props, "id"> & { job: Job }): VNode {
  const [base, pause] = [`jobs/${job.jid}`, hasEnded(job.state) ? SLOWLY : LIVE];
  const diagnosis = usePoll<Diagnosis>(`${base}/diagnosis`, pause).data;
  const progress = usePoll<Progress>(`${base}/progress`, pause).data;
  const failures = usePoll<Exceptions>(`${base}/exceptions`, pause);
  const [question, ask] = useState<Question | null>(null);

  const chain = (job.vertices.find(({ id }) => id === picked) ??
    job.vertices.find(({ id }) => id === diagnosis?.vertex) ??
    job.vertices[0])!.id;
  const failureCount = failures.data?.exceptionHistory.entries.length ?? 0;
  const resumeFrom = hasEnded(job.state) && canSubmit ? progress?.["resume-from"] : null;
  return (
    <>
      <div class="heading">
        <div class="job-title">
          <h1>{job.name}</h1>
          <State state={job.state} />
          <p class="muted">
            <Copyable text={job.jid} label="the job's id" />
            {job.tenant && <span class="tag">{job.tenant}</span>}
            <span>Submitted {moment(job["start-time"])}</span>
            <span>{duration(job.duration)}</span>
          </p>
        </div>
        <div class="buttons">
          {!hasEnded(job.state) && <ActionButtons job={job} ask={ask} />}
          {resumeFrom && (
            <a class="button primary" href={link("submit", { savepoint: resumeFrom })}>
              <Icon name="play" />
              Run from its last state
            </a>
          )}
        </div>
      </div>
      {question && <JobDialog job={job} question={question} canSubmit={canSubmit} onClose={() => ask(null)} />}
      <Verdict diagnosis={diagnosis}>{diagnosis && remedies(base, tab, diagnosis, ask)}</Verdict>
      <nav class="tabs" aria-label="The job's pages">
        {Object.entries(TABS).map(([name, label]) => (
          <a key={name} href={link(`${base}/${name}`, { chain: picked })} aria-current={name === tab && "page"}>
            {label}
            {name === "failures" && failureCount > 0 && <span class="count">{failureCount}</span>}
          </a>
        ))}
      </nav>
      {tab === "overview" && (
        <OverviewTab job={job} pause={pause} progress={progress} diagnosis={diagnosis} chosen={chain} />
      )}
      {tab === "checkpoints" && <CheckpointsTab job={job} pause={pause} />}
      {tab === "failures" && <FailuresTab failures={failures} restarts={progress?.restarts ?? 0} />}
      {tab === "log" && <LogTab job={job.jid} />}
      {tab === "flame-graph" && <ProfileTab job={job} suggested={chain} />}
      {tab === "configuration" && <ConfigurationTab job={job} />}
      {!Object.hasOwn(TABS, tab) && <Empty icon="search" title="There is no such page" />}
    </>
  );
}

function remedies(
  base: string,
  tab: string,
  { kind, vertex }: Diagnosis,
  ask: (question: Question) => void,
): VNode | null {
  const go = (label: string, href: string): VNode => (
    <a class="button" href={href}>
      {label}
    </a>
  );
  if (kind === "waiting") return go("See the slots", link("cluster"));
  if (kind === "failed" || kind === "restarting")
    return tab === "failures" ? null : go("See the cause", link(`${base}/failures`));
  if (kind !== "bottleneck" && kind !== "skew") return null;
  return (
    <>
      {tab !== "flame-graph" && go("Profile it", link(`${base}/flame-graph`, { chain: vertex }))}
      {kind === "bottleneck" && <button onClick={() => ask({ action: "rescale", chain: vertex })}>Add subtasks</button>}
    </>
  );
}
