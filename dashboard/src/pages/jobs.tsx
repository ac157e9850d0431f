// All jobs: a card with the diagnosis for each that runs, and a list of those that have ended.

import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { usePoll } from "../api/hooks";
import { type Diagnosis, hasEnded, type History, type Jobs, type JobSummary, type Overview } from "../api/shapes";
import { duration, moment, plural, rate, whole } from "../format";
import { Sparkline, State } from "../parts/figures";
import { Icon } from "../parts/icon";
import { Card, Stat, Stats, Table, useFirst } from "../parts/layout";
import { Empty, Loaded } from "../parts/states";
import { Verdict } from "../parts/verdict";
import { link, useTitle } from "../route";
import { timeline } from "./job/timeline";

/** Each card asks for its own figures, so there are few at first, and they ask less often. */
const CARDS = 12;
const CARD_PAUSE = 4000;
const SPARKLINE_POINTS = 60;

export function JobsPage({ canSubmit }: { canSubmit: boolean }): VNode {
  useTitle("Jobs");
  const jobs = usePoll<Jobs>("jobs/overview");
  const overview = usePoll<Overview>("overview").data;
  const [filter, setFilter] = useState("");
  const matches = (job: JobSummary): boolean =>
    [job.name, job.jid, job.tenant].some((text) => text?.toLowerCase().includes(filter.trim().toLowerCase()));

  return (
    <>
      <div class="heading">
        <h1>Jobs</h1>
        {Boolean(jobs.data?.jobs.length) && (
          <div class="buttons">
            <input
              type="search"
              aria-label="Filter jobs"
              placeholder="Name, id or tenant"
              onInput={(event) => setFilter(event.currentTarget.value)}
            />
            {canSubmit && <SubmitLink />}
          </div>
        )}
      </div>
      <Loaded from={jobs}>
        {({ jobs }) =>
          jobs.length ? (
            <>
              {overview && <Totals jobs={jobs} overview={overview} />}
              <Listing jobs={jobs.filter(matches).reverse()} />
            </>
          ) : (
            <NoJobs canSubmit={canSubmit} />
          )
        }
      </Loaded>
    </>
  );
}

function SubmitLink(): VNode {
  return (
    <a class="button primary" href={link("submit")}>
      <Icon name="upload" />
      Submit a job
    </a>
  );
}

function NoJobs({ canSubmit }: { canSubmit: boolean }): VNode {
  return (
    <Empty icon="wave" title="No jobs yet">
      {canSubmit && (
        <>
          <p>Upload a .wasm file here, or run one from a terminal:</p>
          <code>tidemill run -m {location.host} JOB</code>
          <SubmitLink />
        </>
      )}
    </Empty>
  );
}

function Totals({ jobs, overview }: { jobs: JobSummary[]; overview: Overview }): VNode {
  const counted = (...states: string[]): number => jobs.filter(({ state }) => states.includes(state)).length;
  const [restarting, failed] = [counted("RESTARTING"), counted("FAILING", "FAILED")];
  return (
    <Stats>
      <Stat label="Running" value={whole(counted("RUNNING"))} />
      <Stat label="Waiting for slots" value={whole(counted("CREATED"))} />
      <Stat label="Restarting" value={whole(restarting)} isAlarming={restarting > 0} />
      <Stat label="Failed" value={whole(failed)} isAlarming={failed > 0} />
      <Stat label="Free slots" value={`${whole(overview["slots-available"])} of ${whole(overview["slots-total"])}`} />
    </Stats>
  );
}

function Listing({ jobs }: { jobs: JobSummary[] }): VNode {
  const [active, moreActive] = useFirst(
    jobs.filter(({ state }) => !hasEnded(state)),
    CARDS,
  );
  const byEnd = jobs.filter(({ state }) => hasEnded(state)).sort((a, b) => b["end-time"] - a["end-time"]);
  const [ended, moreEnded] = useFirst(byEnd, 25);
  if (!jobs.length) return <Empty icon="search" title="No job matches" />;
  return (
    <>
      {active.length > 0 && (
        <div class="tiles">
          {active.map((job) => (
            <JobCard key={job.jid} job={job} />
          ))}
        </div>
      )}
      {moreActive}
      {ended.length > 0 && (
        <Card title="Ended">
          <Table label="Jobs that have ended" columns={["Job", "State", "Ended", ">Ran for"]}>
            {ended.map((job) => (
              <tr key={job.jid}>
                <td class="name">
                  <a href={link(`jobs/${job.jid}`)}>{job.name}</a>
                  {job.tenant && <span class="tag">{job.tenant}</span>}
                </td>
                <td>
                  <State state={job.state} />
                </td>
                <td>{moment(job["end-time"])}</td>
                <td class="number">{duration(job.duration)}</td>
              </tr>
            ))}
          </Table>
          {moreEnded}
        </Card>
      )}
    </>
  );
}

function JobCard({ job }: { job: JobSummary }): VNode {
  const diagnosis = usePoll<Diagnosis>(`jobs/${job.jid}/diagnosis`, CARD_PAUSE).data;
  const history = usePoll<History>(`jobs/${job.jid}/history?last=${SPARKLINE_POINTS}`, CARD_PAUSE).data;
  const read = history
    ? timeline(history)
        .total((point) => point["records-read-per-second"])
        .map((value) => value ?? 0)
    : [];
  return (
    <article class="card job-card" aria-label={job.name}>
      <header>
        <h2 class="clipped">
          <a href={link(`jobs/${job.jid}`)}>{job.name}</a>
        </h2>
        {job.tenant && <span class="tag">{job.tenant}</span>}
        <State state={job.state} />
      </header>
      <Verdict diagnosis={diagnosis} isBrief />
      <div class="foot">
        <span class="muted">
          {plural(job.tasks.total ?? 0, "task")} · {duration(job.duration)}
        </span>
        {read.length > 0 && (
          <span>
            <b>{rate(read.at(-1) ?? 0)}</b> <span class="muted">read</span>
          </span>
        )}
      </div>
      <Sparkline values={read} label="Records read a second, lately" />
    </article>
  );
}
