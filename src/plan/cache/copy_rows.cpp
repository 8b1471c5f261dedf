#include "plan/cache/copy_rows.hpp"

#include "plan/cache/parameters.hpp"

namespace foveal::plan {
namespace {

constexpr std::uint32_t copy_threads = 128;

const core::Cache& side_of(const core::CopyRows& call, Role role) {
  return role == Role::gather_rows ? call.source : call.destination();
}

bool has_rows_of_words(const core::Tensor& rows) {
  const auto is_whole = [](std::int64_t bytes) { return bytes % 4 == 0; };
  const std::int64_t elements = rows.shape[core::channel_axis];
  return (elements == 1 || rows.strides[core::channel_axis] == 1) &&
         is_whole(elements * core::size_of(rows.dtype)) && is_whole(rows.offset_bytes) &&
         is_whole(rows.stride_bytes(core::sequence_axis)) &&
         is_whole(rows.stride_bytes(core::head_axis)) &&
         is_whole(rows.stride_bytes(core::token_axis));
}

Pass pass_over(const core::CopyRows& call, Role role, core::Scratch scratch) {
  const core::Cache& cache = side_of(call, role);
  const auto staged = [&](const char* name, const core::Axes& shape) {
    core::Tensor tensor = take_from_scratch(scratch, name, FOVEAL_DTYPE_I32, shape);
    if (role == Role::scatter_rows) tensor.access = core::Access::read;
    return tensor;
  };
  PassBuilder<CopyParameters> builder;
  builder->options = {.flags = flag_if(call.status, HAS_STATUS),
                      .rows = to_u32(call.rows),
                      .sequences = to_u32(cache.sequences()),
                      .last_start = to_u32(cache.most_keys() - call.rows)};
  builder->heads = divisor_of(to_u32(cache.heads()));
  use_slots(builder, cache);
  builder.use(builder->moves, call.moves);
  builder.use(builder->status, call.status);
  builder.use(builder->found, staged("found rows", {call.move_count(), 1, call.rows, 1}));

  std::uint32_t workgroups = 0;
  CopiedPart* part = std::data(builder->parts);
  for (const auto member : core::CopyRows::parts) {
    const core::Tensor& cached = cache.*member;
    part->first_workgroup = workgroups;
    if (cached) {
      const core::Axes shape = call.staged_shape(cached);
      builder.use(part->cached, cached);
      builder.use(part->staged, staged("staged rows", shape));
      part->cached.vectorized = to_flag(has_rows_of_words(cached));
      part->row_words = divisor_of(to_u32(shape.back()));
      part->element_bytes = to_u32(core::size_of(cached.dtype));
      part->row_bytes = to_u32(cached.shape.back()) * part->element_bytes;
      workgroups += core::divide_up(to_u32(cache.heads() * call.rows * shape.back()), copy_threads);
    }
    ++part;
  }
  return builder.pass(role, {workgroups, 1, to_u32(call.move_count())});
}

}  // namespace

Choice choose_for(const core::CopyRows& signature, const Capabilities& capabilities) {
  const auto kernel = [&](Role role, const char* name, const char* reason) {
    const Constants constants{.workgroup_threads = copy_threads,
                              .cache_slots = slots_of(side_of(signature, role)),
                              .scatters = to_flag(role == Role::scatter_rows)};
    return Kernel{.role = role,
                  .name = name,
                  .reason = reason,
                  .pipeline = {.shader = Shader::copy_rows, .constants = constants}};
  };
  return {.capabilities = capabilities,
          .kernels = {kernel(Role::gather_rows, "gather_rows",
                             "all rows are read before any is written"),
                      kernel(Role::scatter_rows, "scatter_rows",
                             "they go from the scratch to their slots")},
          .scratch_bytes = signature.scratch_bytes()};
}

std::vector<Pass> schedule_for(const Choice& choice, const core::CopyRows& call,
                               const core::Scratch& scratch) {
  const std::uint32_t most = choice.capabilities.max_grid_size;
  std::vector<Pass> passes;
  for (const Role role : {Role::gather_rows, Role::scatter_rows})
    add_dispatches(pass_over(call, role, scratch), {most, most, most}, passes);
  return passes;
}

}  // namespace foveal::plan
