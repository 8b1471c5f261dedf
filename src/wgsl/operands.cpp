#include "wgsl/operands.hpp"

#include <algorithm>
#include <cstddef>
#include <initializer_list>

namespace foveal::wgsl {
namespace {

using core::Tensor;
using Operands = std::vector<Operand>;

// A view starts with its address, so `at` is the view's place in the parameters.
Operand elements(std::string_view name, std::size_t at, const Tensor& tensor,
                 Sharing sharing = {}) {
  return {.name = name, .tensor = tensor, .addresses_at = {at}, .sharing = sharing};
}

Operand chunks(std::string_view name, std::size_t at, const Tensor& tensor, Sharing sharing = {}) {
  Operand operand = elements(name, at, tensor, sharing);
  if (core::has_blocks(tensor.dtype)) return operand;  // They are moved in words.
  operand.is_vectorized = tensor && tensor.is_vectorized();
  operand.has_chunks = true;
  return operand;
}

// For a tensor whose alignment the signature has fixed.
Operand chunks_if(std::uint32_t is_vectorized, Operand operand) {
  operand.is_vectorized = is_vectorized != 0 && !core::has_blocks(operand.tensor.dtype);
  return operand;
}

// Scales for whole heads are few, and are bound whole.
Operand scales(std::string_view name, std::size_t at, const Tensor& tensor, Sharing cached) {
  return elements(name, at, tensor, tensor.dtype == FOVEAL_DTYPE_F32 ? Sharing{} : cached);
}

struct Context {
  const plan::Choice& choice;
  const plan::Pipeline& pipeline;
  const core::Scratch& scratch;

  [[nodiscard]] Operand scratch_at(std::vector<std::size_t> addresses_at) const {
    const auto floats = static_cast<std::int64_t>(choice.scratch_bytes / sizeof(float));
    const Tensor tensor{.name = "the scratch",
                        .access = core::Access::write,
                        .buffer = scratch.buffer,
                        .offset_bytes = scratch.offset_bytes,
                        .dtype = floats != 0 ? FOVEAL_DTYPE_F32 : FOVEAL_DTYPE_NONE,
                        .shape = {1, 1, 1, floats},
                        .strides = {0, 0, 0, 1}};
    return {.name = "SCRATCH",
            .tensor = tensor,
            .addresses_at = std::move(addresses_at),
            .is_scratch = true};
  }
};

template <class Parameters, class Call>
void add_lengths_and_status(const Call& call, Operands& operands) {
  operands.push_back(elements("Q_LENGTHS", offsetof(Parameters, q_lengths), call.batch.q_lengths));
  operands.push_back(
      elements("KV_LENGTHS", offsetof(Parameters, kv_lengths), call.batch.kv_lengths));
  operands.push_back(elements("STATUS", offsetof(Parameters, status), call.status));
}

// The kernel still has their names.
void leave_out(std::initializer_list<std::string_view> names, Operands& operands) {
  for (Operand& operand : operands) {
    if (std::ranges::find(names, operand.name) != names.end()) operand = {.name = operand.name};
  }
}

// Whether a mask is aligned is looked up as the kernel runs, so that any mask has the same program.
Operand mask_operand(std::size_t at, const core::Mask& mask, Sharing sharing) {
  return chunks_if(0, chunks("MASK", at, mask.values, sharing));
}

Operands summary_operands(const core::Mask& mask, Operand summary) {
  return {mask_operand(offsetof(plan::SummaryParameters, mask), mask, {true, 0}),
          std::move(summary)};
}

Operands operands_for(const core::SummarizeMask& call, const Context& /*context*/) {
  return summary_operands(
      call.mask, elements("", offsetof(plan::SummaryParameters, summary), call.summary, {true, 0}));
}

// A part of the grid reaches all of a mask along an axis on which it repeats.
Sharing mask_sharing(const core::Attend& call, Sharing rows) {
  const core::Axes shape = call.mask.without_repeats().values.shape;
  if (shape[core::sequence_axis] != call.batch.size) rows.by_sequence = false;
  if (shape[core::head_axis] != call.q_heads()) rows.grid_axis_of_heads.reset();
  return rows;
}

Operands operands_for(const core::Attend& call, const Context& context) {
  using Block = plan::AttendParameters;
  if (context.pipeline.shader == plan::Shader::summarize_mask) {
    return summary_operands(call.mask,
                            context.scratch_at({offsetof(plan::SummaryParameters, summary)}));
  }
  const plan::Constants& constants = context.pipeline.constants;
  const bool reduces = context.pipeline.shader == plan::Shader::reduce_splits;
  const bool lists = context.pipeline.shader == plan::Shader::list_mask;
  std::vector in_scratch{offsetof(Block, partial_values), offsetof(Block, partial_statistics)};
  if (!call.indices) in_scratch.push_back(offsetof(Block, indices));
  if (!call.mask_summary) in_scratch.push_back(offsetof(Block, mask_summary));
  const core::Cache& cache = call.cache;
  const Sharing rows{true, reduces ? std::nullopt : std::optional<std::size_t>(0)};
  const Sharing cached{!cache.page_table, 0};
  Operands operands{
      chunks_if(constants.k_vectorized, chunks("K", offsetof(Block, k), cache.k, cached)),
      chunks_if(constants.v_vectorized, chunks("V", offsetof(Block, v), cache.v, cached)),
      chunks("OUT", offsetof(Block, destination), call.out, rows),
      chunks_if(lists ? 0 : 1, context.scratch_at(in_scratch)),
      elements("LSE", offsetof(Block, lse), call.lse, rows),
      mask_operand(offsetof(Block, mask), call.mask, mask_sharing(call, rows)),
      scales("K_SCALES", offsetof(Block, k_scales), cache.k_scales, cached),
      scales("V_SCALES", offsetof(Block, v_scales), cache.v_scales, cached),
      chunks_if(constants.q_vectorized, chunks("Q", offsetof(Block, q), call.q, rows)),
      chunks("GATE", offsetof(Block, gate), call.gate, rows),
      elements("INDICES", offsetof(Block, indices), call.indices, rows),
      elements("MASK_SUMMARY", offsetof(Block, mask_summary), call.mask_summary),
      elements("KEY_RANGES", offsetof(Block, key_ranges), call.key_ranges, rows),
      elements("PRODUCT_OFFSETS", offsetof(Block, product_offsets), call.product_offsets, rows),
      elements("COLUMNS", offsetof(Block, columns), call.blocks.columns),
      elements("PAGE_TABLE", offsetof(Block, slots.page_table), cache.page_table),
      elements("ROW_OFFSETS", offsetof(Block, row_offsets), call.blocks.row_offsets),
      elements("SINKS", offsetof(Block, sinks), call.sinks),
      elements("ALIBI_SLOPES", offsetof(Block, alibi_slopes), call.alibi_slopes),
      elements("MASK_FACTORS", offsetof(Block, mask_factors), call.mask_factors),
      elements("KV_STARTS", offsetof(Block, kv_starts), call.batch.kv_starts),
      elements("QUERY_OFFSETS", offsetof(Block, query_offsets), call.query_offsets),
      elements("Q_STARTS", offsetof(Block, q_starts), call.batch.q_starts)};
  add_lengths_and_status<Block>(call, operands);
  if (reduces || lists) {
    leave_out({"Q", "K", "V", "MASK_SUMMARY", "INDICES", "COLUMNS", "PAGE_TABLE", "ROW_OFFSETS"},
              operands);
    if (lists || cache.k.dtype != FOVEAL_DTYPE_F8_E4M3) leave_out({"K_SCALES"}, operands);
    if (lists || cache.v.dtype != FOVEAL_DTYPE_F8_E4M3) leave_out({"V_SCALES"}, operands);
  }
  if (reduces) leave_out({"MASK", "KEY_RANGES"}, operands);
  if (lists)
    leave_out({"OUT", "LSE", "GATE", "SINKS", "ALIBI_SLOPES", "MASK_FACTORS", "PRODUCT_OFFSETS"},
              operands);
  return operands;
}

Operands operands_for(const core::Append& call, const Context& /*context*/) {
  using Block = plan::AppendParameters;
  using Stream = plan::RowStream;
  const auto at = [](std::size_t stream, std::size_t member) {
    return offsetof(Block, streams) + stream * sizeof(Stream) + member;
  };
  const auto terms_at = [](std::size_t stream) {
    return offsetof(Block, terms) + stream * sizeof(plan::ChannelTerms);
  };
  const core::Cache& cache = call.cache;
  const Sharing rows{.by_sequence = true};
  const Sharing cached{.by_sequence = !cache.page_table};
  // Nibbles are moved in words.
  const auto given = call.has_nibbles && call.reads_integers() ? elements : chunks;
  const auto stored = call.has_nibbles && !call.reads_integers() ? elements : chunks;
  Operands operands{
      chunks("", at(plan::Q_STREAM, offsetof(Stream, destination)), call.q_out, rows),
      stored("", at(plan::K_STREAM, offsetof(Stream, destination)), cache.k, cached),
      stored("", at(plan::V_STREAM, offsetof(Stream, destination)), cache.v, cached),
      scales("", at(plan::K_STREAM, offsetof(Stream, scales)), cache.k_scales, cached),
      scales("", at(plan::V_STREAM, offsetof(Stream, scales)), cache.v_scales, cached),
      elements("COSINES", offsetof(Block, cosines), call.rotary.cos),
      elements("SINES", offsetof(Block, sines), call.rotary.sin),
      chunks("", at(plan::Q_STREAM, offsetof(Stream, source)), call.q, rows),
      given("", at(plan::K_STREAM, offsetof(Stream, source)), call.k, rows),
      given("", at(plan::V_STREAM, offsetof(Stream, source)), call.v, rows),
      elements("PAGE_TABLE", offsetof(Block, slots.page_table), cache.page_table),
      elements("POSITIONS", offsetof(Block, positions), call.rotary.positions),
      elements("PRODUCT_OFFSETS", offsetof(Block, basis.product_offsets),
               call.basis.product_offsets, rows),
      chunks("CENTERS", offsetof(Block, basis.centers), call.basis.centers, rows),
      chunks("", at(plan::Q_STREAM, offsetof(Stream, norm_weight)), call.q_norm.weight),
      chunks("", at(plan::K_STREAM, offsetof(Stream, norm_weight)), call.k_norm.weight),
      chunks("", terms_at(plan::Q_STREAM), call.terms.q),
      chunks("", terms_at(plan::K_STREAM), call.terms.k),
      chunks("", terms_at(plan::V_STREAM), call.terms.v),
      elements("Q_STARTS", offsetof(Block, q_starts), call.batch.q_starts)};
  add_lengths_and_status<Block>(call, operands);
  return operands;
}

Operands operands_for(const core::CopyRows& call, const Context& context) {
  using Block = plan::CopyParameters;
  const core::Cache& cache =
      context.pipeline.constants.scatters != 0 ? call.destination() : call.source;
  Operands operands;
  std::vector in_scratch{offsetof(Block, found)};
  std::size_t at = offsetof(Block, parts);
  for (const auto part : core::CopyRows::parts) {
    operands.push_back(elements("", at + offsetof(plan::CopiedPart, cached), cache.*part));
    in_scratch.push_back(at + offsetof(plan::CopiedPart, staged));
    at += sizeof(plan::CopiedPart);
  }
  operands.insert(operands.end(),
                  {context.scratch_at(in_scratch),
                   elements("PAGE_TABLE", offsetof(Block, slots.page_table), cache.page_table),
                   elements("MOVES", offsetof(Block, moves), call.moves),
                   elements("STATUS", offsetof(Block, status), call.status)});
  return operands;
}

Operands operands_for(const core::Pool& call, const Context& /*context*/) {
  using Block = plan::PoolParameters;
  const Sharing rows{.by_sequence = true};
  Operands operands{chunks("", offsetof(Block, stream.destination), call.out, rows),
                    chunks("", offsetof(Block, stream.source), call.k, rows),
                    elements("COSINES", offsetof(Block, cosines), call.rotary.cos),
                    elements("SINES", offsetof(Block, sines), call.rotary.sin),
                    elements("POSITIONS", offsetof(Block, positions), call.rotary.positions),
                    chunks("", offsetof(Block, stream.norm_weight), call.norm.weight)};
  add_lengths_and_status<Block>(call, operands);
  return operands;
}

Operands operands_for(const core::Select& call, const Context& context) {
  using Block = plan::SelectParameters;
  const plan::Constants& constants = context.pipeline.constants;
  const Sharing rows{.by_sequence = true};
  std::vector in_scratch{offsetof(Block, candidate_scores), offsetof(Block, candidate_blocks)};
  if (!call.scores) in_scratch.push_back(offsetof(Block, scores));
  Operands operands{
      context.scratch_at(in_scratch),
      elements("SCORES", offsetof(Block, scores), call.scores, rows),
      elements("INDICES", offsetof(Block, indices), call.indices, rows),
      chunks_if(constants.k_vectorized, chunks("K", offsetof(Block, k), call.index_k, rows)),
      chunks_if(constants.q_vectorized, chunks("Q", offsetof(Block, q), call.index_q, rows)),
      elements("WEIGHTS", offsetof(Block, weights), call.weights, rows)};
  add_lengths_and_status<Block>(call, operands);
  if (context.pipeline.shader == plan::Shader::top_k) {
    leave_out({"Q", "K", "WEIGHTS"}, operands);
  } else {
    leave_out({"INDICES"}, operands);
  }
  return operands;
}

Operands operands_for(const core::Merge& call, const Context& /*context*/) {
  using Block = plan::MergeParameters;
  const Sharing rows{true, 1};
  Operands operands{chunks("", offsetof(Block, result.values), call.out, rows),
                    elements("LSE", offsetof(Block, result.lse), call.lse, rows)};
  const auto part_at = [](std::size_t part) {
    return offsetof(Block, parts) + part * sizeof(plan::MergePart);
  };
  for (std::size_t part = 0; part < call.parts.size(); ++part)
    operands.push_back(chunks("", part_at(part), call.parts[part].values, rows));
  for (std::size_t part = 0; part < call.parts.size(); ++part)
    operands.push_back(
        elements("", part_at(part) + offsetof(plan::MergePart, lse), call.parts[part].lse, rows));
  return operands;
}

Operands operands_for(const core::Recount& call, const Context& /*context*/) {
  Operands operands;
  std::size_t at = offsetof(plan::RecountParameters, counts);
  for (const core::Recount::Count& count : call.counts) {
    operands.push_back(elements("", at + offsetof(plan::Count, source), count.source));
    operands.push_back(elements("", at + offsetof(plan::Count, destination), count.out));
    at += sizeof(plan::Count);
  }
  return operands;
}

Operands operands_for(const core::FindCenters& call, const Context& /*context*/) {
  using Block = plan::CenterParameters;
  return {elements("CENTERS", offsetof(Block, centers), call.centers),
          elements("NEW_KEYS", offsetof(Block, new_keys), call.new_keys, {true, 0}),
          elements("Q_LENGTHS", offsetof(Block, q_lengths), call.batch.q_lengths),
          elements("KV_LENGTHS", offsetof(Block, kv_lengths), call.batch.kv_lengths)};
}

}  // namespace

std::vector<Operand> operands_of(const plan::Choice& choice, const plan::Pipeline& pipeline,
                                 const core::Operation& call, const core::Scratch& scratch) {
  const Context context{choice, pipeline, scratch};
  return std::visit([&](const auto& typed) { return operands_for(typed, context); }, call);
}

}  // namespace foveal::wgsl
