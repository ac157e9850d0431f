// Picks a package, previews its plan and runs it.

import type { ComponentProps, VNode } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { request } from "../../api/client";
import { SLOWLY, useAction, usePoll } from "../../api/hooks";
import type { Package, Packages, Plans, Started } from "../../api/shapes";
import { answersOf, Check, Field } from "../../parts/forms";
import { Icon } from "../../parts/icon";
import { Card } from "../../parts/layout";
import { Loaded, Problem, Waiting } from "../../parts/states";
import { link, useTitle } from "../../route";
import { PackagePicker, pathOf } from "./packages";
import { PlanPreview } from "./plan";
import { runRequest } from "./request";

export function SubmitPage({ savepoint }: { savepoint: string }): VNode {
  useTitle("Submit a job");
  const packages = usePoll<Packages>("jars", SLOWLY);
  return (
    <>
      <div class="heading">
        <h1>Submit a job</h1>
      </div>
      <Loaded from={packages}>{({ files }) => <Submission packages={files} savepoint={savepoint} />}</Loaded>
    </>
  );
}

function Submission({ packages, savepoint }: { packages: Package[]; savepoint: string }): VNode {
  const [id, choose] = useState<string | null>(null);
  const chosen = packages.find((file) => file.id === id) ?? packages[0];
  const form = useRef<HTMLFormElement>(null);
  const { isBusy, result, error, run, reset } = useAction<ComponentProps<typeof PlanPreview>["plans"]>();
  useEffect(reset, [chosen?.id]);
  const preview = useRef<HTMLDivElement>(null);
  useEffect(() => void preview.current?.scrollIntoView({ block: "nearest" }), [result]);

  const post = <T,>(verb: string, body?: object): Promise<T> =>
    request<T>("POST", `${pathOf(chosen!)}/${verb}`, { body: body ?? runRequest(answersOf(form.current!)) });
  const plan = (): void => void (form.current?.reportValidity() && run(() => post<Plans>("plan")));
  const help = (): void => run(() => post<Plans>("plan", { programArgsList: ["--help"] }));
  const start = (event: Event): void => {
    event.preventDefault();
    if (isBusy) return;
    run(async () => {
      const { jobids, help } = await post<Started>("run");
      if (jobids.length) location.hash = link(jobids.length === 1 ? `jobs/${jobids[0]}` : "jobs");
      return { jobs: [], help };
    });
  };

  return (
    <>
      <div class="submission">
        <PackagePicker packages={packages} chosen={chosen} choose={choose} />
        <Card title={chosen ? `Run ${chosen.name}` : "Upload a package to run it"}>
          <form ref={form} onSubmit={start}>
            <fieldset disabled={!chosen}>
              <Fields savepoint={savepoint} />
              <Problem error={error} />
              <div class="buttons">
                <button class="primary" aria-disabled={isBusy}>
                  <Icon name="play" />
                  Run
                </button>
                <button type="button" onClick={plan}>
                  Preview the plan
                </button>
                <button type="button" class="quiet" onClick={help}>
                  Show its --help
                </button>
                {isBusy && <Waiting>Planning</Waiting>}
              </div>
            </fieldset>
          </form>
        </Card>
      </div>
      {result && (
        <div class="preview" ref={preview}>
          <PlanPreview plans={result} />
        </div>
      )}
    </>
  );
}

function Fields({ savepoint }: { savepoint: string }): VNode {
  return (
    <>
      <Field label="Arguments" hint="Quote as in a shell. Paths are those of the cluster's machines.">
        <input name="arguments" class="code" spellcheck={false} placeholder="--input /data/in --output /data/out" />
      </Field>
      <div class="side-by-side">
        <Field label="Job name">
          <input name="name" placeholder="The package's own" />
        </Field>
        <Field label="Parallelism">
          <input name="parallelism" type="number" min="1" placeholder="The cluster's default" />
        </Field>
      </div>
      <Field label="Start from" hint="A savepoint, a checkpoint, or a job's checkpoint folder.">
        <input name="savepoint" class="code" spellcheck={false} defaultValue={savepoint} placeholder="No state" />
      </Field>
      <Check name="drop-state">Drop state that no operator of this package claims</Check>
      <Field label="Configuration">
        <textarea
          name="settings"
          class="code"
          rows={2}
          spellcheck={false}
          placeholder="execution.checkpointing.interval=10s"
        />
      </Field>
    </>
  );
}
