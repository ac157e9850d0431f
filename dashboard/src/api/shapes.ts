// What the REST API answers. The types are generated from docs/openapi.json by `check lint`.

import type { paths } from "../../generated/rest";

type Json<Operation> = Operation extends { responses: { 200: { content: { "application/json": infer Body } } } }
  ? Body
  : never;
type Got<Path extends keyof paths> = Json<paths[Path]["get"]>;
type Posted<Path extends keyof paths> = Json<paths[Path]["post"]>;

export type Identity = Got<"/whoami">;
export type ServerConfig = Got<"/config">;
export type Overview = Got<"/overview">;
export type Settings = Got<"/jobmanager/config">;
export type TaskManagers = Got<"/taskmanagers">;
export type Slots = Got<"/slots">;
export type Slot = Slots["taskmanagers"][number]["slots"][number];
export type Usage = Got<"/usage">;

export type Packages = Got<"/jars">;
export type Package = Packages["files"][number];
export type Uploaded = Posted<"/jars/upload">;
export type Plans = Posted<"/jars/{jar}/plan">;
export type Started = Posted<"/jars/{jar}/run">;
export type RunRequest = paths["/jars/{jar}/run"]["post"]["requestBody"]["content"]["application/json"];

export type Jobs = Got<"/jobs/overview">;
export type JobSummary = Jobs["jobs"][number];
export type Job = Got<"/jobs/{job}">;
export type JobConfig = Got<"/jobs/{job}/config">;
export type Progress = Got<"/jobs/{job}/progress">;
export type Diagnosis = Got<"/jobs/{job}/diagnosis">;
export type History = Got<"/jobs/{job}/history">;
export type Point = History["vertices"][number]["points"][number];
export type Tasks = Got<"/jobs/{job}/tasks">;
export type Chain = Tasks["vertices"][number];
export type Subtask = Chain["subtasks"][number];
export type Exceptions = Got<"/jobs/{job}/exceptions">;
export type LogPage = Got<"/jobs/{job}/log">;
export type FlameGraph = Got<"/jobs/{job}/vertices/{vertex}/flamegraph">;
export type OperationStatus = Got<"/jobs/{job}/savepoints/{request}">;
export type Checkpoints = Got<"/jobs/{job}/checkpoints">;
export type Checkpoint = Checkpoints["history"][number];
export type CheckpointOfChain = Got<"/jobs/{job}/checkpoints/details/{checkpoint}/subtasks/{vertex}">;

export const hasEnded = (state: string): boolean => ["FINISHED", "FAILED", "CANCELED"].includes(state);
