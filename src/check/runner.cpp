#include "check/runner.hpp"

#include "check/cases.hpp"
#include "check/crashes.hpp"
#include "core/text.hpp"
#include "plan/kernels/variants.hpp"

namespace foveal::check {

std::vector<Case> all_cases(std::uint64_t random_count, std::uint64_t first_seed) {
  std::vector<Case> cases;
  for (const std::vector<Case>& group :
       {fault_cases(), option_cases(), non_finite_cases(), range_cases(), mask_cases(),
        schedule_cases(), merge_cases(), append_cases(), cache_cases(), format_cases(),
        copy_cases(), batch_cases(), block_cases(), index_cases(), selection_cases(),
        binding_cases()}) {
    cases.insert(cases.end(), group.begin(), group.end());
  }
  for (std::uint64_t index = 0; index < random_count; ++index)
    cases.push_back(random_case(first_seed + index));
  return cases;
}

Outcome run_case(const Case& to_run, const Device& device, Arena& arena, foveal_kernel kernel,
                 const Witness& witness) {
  const CrashNote note(
      core::format("the case {} on the kernel {}", to_run.name, plan::name_of(kernel)));
  Trial trial(device, arena, kernel, witness);
  try {
    to_run.body(trial);
  } catch (const Error& error) {
    const bool cannot_run =
        error.status() == FOVEAL_ERROR_UNSUPPORTED && kernel != FOVEAL_KERNEL_AUTO;
    return {cannot_run ? Outcome::skipped : Outcome::failed, error.what()};
  } catch (const Skip& reason) {
    return {Outcome::skipped, reason.what()};
  } catch (const std::exception& error) {
    return {Outcome::failed, error.what()};
  }
  return {.error = trial.worst_error(), .has_attended = trial.has_attended()};
}

}  // namespace foveal::check
