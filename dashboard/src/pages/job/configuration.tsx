import type { VNode } from "preact";
import { SLOWLY, usePoll } from "../../api/hooks";
import type { Job, JobConfig } from "../../api/shapes";
import { whole } from "../../format";
import { Card, Pairs } from "../../parts/layout";
import { Loaded } from "../../parts/states";

export function ConfigurationTab({ job }: { job: Job }): VNode {
  return (
    <Loaded from={usePoll<JobConfig>(`jobs/${job.jid}/config`, SLOWLY)}>
      {({ "execution-config": config }) => {
        const settings = Object.entries(config["user-config"]);
        return (
          <>
            <Card title="How it runs">
              <Pairs
                pairs={[
                  ["Parallelism", whole(config["job-parallelism"])],
                  ["Max parallelism", whole(job.maxParallelism)],
                  ["Restart strategy", config["restart-strategy"]],
                  ["Application", <code>{job["application-id"]}</code>],
                ]}
              />
            </Card>
            <Card title="Keys that were set">
              {settings.length ? <Pairs pairs={settings} /> : <p class="muted">None: all have their defaults.</p>}
            </Card>
          </>
        );
      }}
    </Loaded>
  );
}
