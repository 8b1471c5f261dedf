// The passes that read a dense mask ahead of attention: one summarises it by blocks, and one turns
// the rows of a sparse mask into index lists.
#pragma once

#include <span>

#include "plan/attention/stages.hpp"

namespace foveal::plan {

Choice choose_for(const core::SummarizeMask& signature, const Capabilities& capabilities);
std::vector<Pass> schedule_for(const Choice& choice, const core::SummarizeMask& call,
                               const core::Scratch& scratch);

// Whether the calls that a signature covers use index lists in the place of their mask.
bool is_worth_listing(const core::Attend& signature);
// With lists from the front of `scratch` as its indices.
core::Attend with_key_lists(core::Attend call, core::Scratch& scratch);

// For a choice that has its attention kernels. It adds to the scratch.
void add_mask_kernels(const core::Attend& signature, Choice& choice);

// Checks the promise of max_visible_keys. If the indices come from the mask, it writes them.
void add_list_pass(const Choice& choice, core::Attend call, bool writes_indices,
                   std::vector<Pass>& passes);

// Leaves the call with the summary that its stages should use, if any: the caller's, or one from a
// new pass, at the front of `scratch`.
void provide_summary(const Choice& choice, std::span<const Stage> stages, core::Attend& call,
                     core::Scratch& scratch, std::vector<Pass>& passes);

}  // namespace foveal::plan
