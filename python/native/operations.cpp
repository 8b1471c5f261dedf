// The operations of foveal.h and top_k.h.
#include "bindings.hpp"

namespace foveal::python {
namespace {

template <class Operation>
nb::class_<Operation> bind_with_batch(nb::module_& module, const char* name) {
  return nb::class_<Operation>(module, name)
      .def(nb::init<>())
      .def_rw("kv_lengths", &Operation::kv_lengths)
      .def_rw("q_lengths", &Operation::q_lengths)
      .def_rw("q_starts", &Operation::q_starts);
}

template <class Operation>
nb::class_<Operation> bind_with_cache(nb::module_& module, const char* name) {
  return bind_with_batch<Operation>(module, name)
      .def_rw("k", &Operation::k)
      .def_rw("v", &Operation::v)
      .def_rw("k_scales", &Operation::k_scales)
      .def_rw("v_scales", &Operation::v_scales)
      .def_rw("page_table", &Operation::page_table)
      .def_rw("ring", &Operation::ring);
}

// Lends the numbers of a built layout to NumPy, which keeps the layout alive.
auto array_of(const Tensor& numbers) {
  return nb::ndarray<nb::numpy, const std::int32_t>(
      numbers.host,
      {static_cast<std::size_t>(numbers.shape[0]), static_cast<std::size_t>(numbers.shape[1])});
}

template <class Operation>
nb::class_<Operation> bind_indexer(nb::module_& module, const char* name) {
  return nb::class_<Operation>(module, name)
      .def(nb::init<>())
      .def_rw("index_q", &Operation::index_q)
      .def_rw("index_k", &Operation::index_k)
      .def_rw("out", &Operation::out)
      .def_rw("block_size", &Operation::block_size)
      .def_rw("weights", &Operation::weights)
      .def_rw("kv_lengths", &Operation::kv_lengths)
      .def_rw("q_lengths", &Operation::q_lengths);
}

}  // namespace

void bind_attend(nb::module_& module) {
  bind_with_cache<Attend>(module, "Attend")
      .def_rw("q", &Attend::q)
      .def_rw("out", &Attend::out)
      .def_rw("lse", &Attend::lse)
      .def_rw("scale", &Attend::scale)
      .def_rw("softcap", &Attend::softcap)
      .def_rw("causal", &Attend::causal)
      .def_rw("window", &Attend::window)
      .def_rw("key_ranges", &Attend::key_ranges)
      .def_rw("kv_starts", &Attend::kv_starts)
      .def_rw("mask", &Attend::mask)
      .def_rw("mask_factors", &Attend::mask_factors)
      .def_rw("mask_summary", &Attend::mask_summary)
      .def_rw("max_visible_keys", &Attend::max_visible_keys)
      .def_rw("alibi_slopes", &Attend::alibi_slopes)
      .def_rw("sinks", &Attend::sinks)
      .def_rw("gate", &Attend::gate)
      .def_rw("indices", &Attend::indices)
      .def_rw("blocks", &Attend::blocks)
      .def_rw("batch_invariant", &Attend::batch_invariant)
      .def_rw("round_cache_to_f16", &Attend::round_cache_to_f16)
      .def_rw("adds_lowest_mask_value", &Attend::adds_lowest_mask_value)
      .def("set_two_sided_window",
           [](Attend& attend, std::int64_t left, std::int64_t right) {
             attend.two_sided_window = {true, left, right};
           })
      .def("align_to",
           [](Attend& attend, std::int64_t offset, const Tensor& offsets) {
             attend.alignment = FOVEAL_ALIGN_TO_OFFSET;
             attend.query_offset = offset;
             attend.query_offsets = offsets;
           })
      .def(
          "force",
          [](Attend& attend, foveal_kernel kernel, std::uint32_t key_splits, const char* tunables) {
            attend.tuning = {kernel, key_splits, tunables};
          },
          nb::keep_alive<1, 4>());
  module.attr("SUMMARY_QUERIES") = FOVEAL_SUMMARY_QUERIES;
  module.attr("SUMMARY_KEYS") = FOVEAL_SUMMARY_KEYS;
  nb::class_<SummarizeMask>(module, "SummarizeMask")
      .def(nb::init<>())
      .def_rw("mask", &SummarizeMask::mask)
      .def_rw("summary", &SummarizeMask::summary)
      .def_rw("packed", &SummarizeMask::packed);
}

void bind_append(nb::module_& module) {
  nb::class_<RmsNorm>(module, "RmsNorm")
      .def(nb::init<>())
      .def_rw("weight", &RmsNorm::weight)
      .def_rw("eps", &RmsNorm::eps);
  nb::class_<Rotary>(module, "Rotary")
      .def(nb::init<>())
      .def_rw("cos", &Rotary::cos)
      .def_rw("sin", &Rotary::sin)
      .def_rw("positions", &Rotary::positions)
      .def_rw("interleaved", &Rotary::interleaved)
      .def_rw("height_pairs", &Rotary::height_pairs)
      .def_rw("width_pairs", &Rotary::width_pairs)
      .def_rw("interleaved_axes", &Rotary::interleaved_axes);
  nb::class_<CacheView>(module, "CacheView")
      .def(nb::init<>())
      .def_rw("k", &CacheView::k)
      .def_rw("v", &CacheView::v)
      .def_rw("k_scales", &CacheView::k_scales)
      .def_rw("v_scales", &CacheView::v_scales)
      .def_rw("page_table", &CacheView::page_table)
      .def_rw("ring", &CacheView::ring);
  nb::class_<CopyRows>(module, "CopyRows")
      .def(nb::init<>())
      .def_rw("source", &CopyRows::source)
      .def_rw("destination", &CopyRows::destination)
      .def_rw("moves", &CopyRows::moves)
      .def_rw("rows", &CopyRows::rows);
  bind_with_cache<Append>(module, "Append")
      .def_rw("k_cache", &Append::k_cache)
      .def_rw("v_cache", &Append::v_cache)
      .def_rw("k_norm", &Append::k_norm)
      .def_rw("rotary", &Append::rotary);
  bind_with_batch<NormRotary>(module, "NormRotary")
      .def_rw("x", &NormRotary::x)
      .def_rw("out", &NormRotary::out)
      .def_rw("norm", &NormRotary::norm)
      .def_rw("rotary", &NormRotary::rotary);
}

void bind_blocks(nb::module_& module) {
  nb::class_<Blocks>(module, "Blocks")
      .def(nb::init<>())
      .def_rw("row_offsets", &Blocks::row_offsets)
      .def_rw("columns", &Blocks::columns)
      .def_rw("block_size", &Blocks::block_size);
  nb::class_<BlockLayout>(module, "BlockLayout")
      .def_static("from_mask", BlockLayout::from_mask, WithoutGil())
      .def_static(
          "local_strided",
          [](std::uint32_t block_size, const std::array<std::int64_t, 4>& sizes) {
            const auto [length, local_blocks, stride, layouts] = sizes;
            return BlockLayout::local_strided(
                {0, block_size, length, local_blocks, stride, layouts});
          },
          WithoutGil())
      .def_prop_ro("row_offsets",
                   [](const BlockLayout& layout) { return array_of(layout.blocks().row_offsets); })
      .def_prop_ro("columns",
                   [](const BlockLayout& layout) { return array_of(layout.blocks().columns); });
}

void bind_selection(nb::module_& module) {
  bind_indexer<Score>(module, "Score");
  bind_indexer<Select>(module, "Select")
      .def_rw("budget", &Select::budget)
      .def_rw("fill_budget", &Select::fill_budget);
  nb::class_<TopK>(module, "TopK")
      .def(nb::init<>())
      .def_rw("scores", &TopK::scores)
      .def_rw("out", &TopK::out)
      .def_rw("lengths", &TopK::lengths);
  nb::class_<Pool>(module, "Pool")
      .def(nb::init<>())
      .def_rw("k", &Pool::k)
      .def_rw("out", &Pool::out)
      .def_rw("block_size", &Pool::block_size)
      .def_rw("kv_lengths", &Pool::kv_lengths)
      .def_rw("q_lengths", &Pool::q_lengths)
      .def_rw("norm", &Pool::norm)
      .def_rw("rotary", &Pool::rotary);
}

}  // namespace foveal::python
