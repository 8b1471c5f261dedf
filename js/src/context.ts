import type { Gpu } from "./gpu.js";
import type { Pipelines } from "./pipelines.js";
import type { Planner } from "./planner.js";

/** What everything made by one `Foveal` shares. */
export interface Context {
  gpu: Gpu;
  planner: Planner;
  pipelines: Pipelines;
}
