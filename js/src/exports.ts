// The planner's functions: a part of the C ABI, and planner/entry_points.cpp.

export type Pointer = number;
/** A foveal_status. The last argument of a function that returns one receives its result. */
type Status = number;

export interface PlannerExports {
  _initialize(): void;
  foveal_last_error(): Pointer;
  foveal_explain(device: Pointer, call: Pointer, text: Pointer): Status;
  foveal_prepare(device: Pointer, signature: Pointer, prepared: Pointer): Status;
  foveal_scratch_bytes(prepared: Pointer): bigint;
  foveal_release_prepared(prepared: Pointer): void;
  foveal_bind(
    prepared: Pointer,
    call: Pointer,
    scratch: Pointer,
    offsetBytes: bigint,
    binding: Pointer,
  ): Status;
  foveal_release_binding(binding: Pointer): void;
  foveal_release_buffer(buffer: Pointer): void;
  foveal_block_layout_from_mask(mask: Pointer, blockSize: number, layout: Pointer): Status;
  foveal_block_layout_local_strided(recipe: Pointer, layout: Pointer): Status;
  foveal_block_layout_blocks(layout: Pointer): Pointer;
  foveal_release_block_layout(layout: Pointer): void;
  planner_rate_probe(text: Pointer): Status;
  planner_open(facts: Pointer, options: Pointer, device: Pointer): Status;
  planner_buffer(number: number, sizeBytes: bigint, buffer: Pointer): Status;
  planner_name_of(kind: number): Pointer;
  planner_outputs(call: Pointer, text: Pointer): Status;
  planner_prepare_once(device: Pointer, call: Pointer, prepared: Pointer): Status;
  planner_take_programs(device: Pointer, text: Pointer): Status;
  planner_program(program: Pointer, text: Pointer): Status;
  planner_commands(binding: Pointer, text: Pointer): Status;
  planner_describe_faults(call: Pointer, faults: number, text: Pointer): Status;
}
