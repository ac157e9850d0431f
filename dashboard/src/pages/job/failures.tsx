// Why the job has failed, with the stack trace of its own code.

import type { VNode } from "preact";
import type { Polled } from "../../api/hooks";
import type { Exceptions } from "../../api/shapes";
import { moment, plural } from "../../format";
import { Card } from "../../parts/layout";
import { Empty, Loaded } from "../../parts/states";

type Failure = Exceptions["exceptionHistory"]["entries"][number];

export function FailuresTab({ failures, restarts }: { failures: Polled<Exceptions>; restarts: number }): VNode {
  return (
    <Loaded from={failures}>
      {({ exceptionHistory: { entries } }) => {
        const [latest, ...earlier] = entries;
        if (!latest) return <Empty icon="check" title="Nothing has failed" />;
        return (
          <>
            <Card
              title={earlier.length ? "Root cause of the latest failure" : "Root cause"}
              aside={restarts > 0 && <span class="muted">{plural(restarts, "restart")}</span>}
            >
              <Cause failure={latest} />
            </Card>
            {earlier.length > 0 && (
              <Card title="Earlier failures">
                {earlier.map((failure) => (
                  <details key={failure.timestamp} class="failure">
                    <summary>
                      <span class="muted">{moment(failure.timestamp)}</span>
                      {failure === earlier.at(-1) && <span class="tag">the first</span>}
                      <span class="clipped">{failure.stacktrace.split("\n", 1)}</span>
                    </summary>
                    <Cause failure={failure} />
                  </details>
                ))}
              </Card>
            )}
          </>
        );
      }}
    </Loaded>
  );
}

function Cause({ failure }: { failure: Failure }): VNode {
  const [headline = "", ...trace] = failure.stacktrace.split("\n");
  const { taskName, taskManagerId } = failure;
  return (
    <div class="cause">
      <p class="headline">{headline}</p>
      <p class="muted">
        {[moment(failure.timestamp), taskName && `in ${taskName}`, taskManagerId && `on ${taskManagerId}`]
          .filter(Boolean)
          .join(" · ")}
      </p>
      {trace.length > 0 && (
        <pre tabIndex={0} role="group" aria-label="Stack trace">
          {trace.join("\n")}
        </pre>
      )}
    </div>
  );
}
