// For each operation: what the CPU would do, and a step that does it.
#pragma once

#include <cstdint>
#include <memory>

#include "core/explanation.hpp"
#include "core/operation.hpp"
#include "cpu/executor.hpp"

namespace foveal::cpu {

// The scratch is enough for all smaller calls too. Workgroups stand for the tasks of the threads.
core::Explanation explain(const core::Attend& call);
core::Explanation explain(const core::SummarizeMask& call);
core::Explanation explain(const core::Merge& call);
core::Explanation explain(const core::Append& call);
core::Explanation explain(const core::CopyRows& call);
core::Explanation explain(const core::Recount& call);
core::Explanation explain(const core::FindCenters& call);
core::Explanation explain(const core::Pool& call);
core::Explanation explain(const core::Select& call);

// The call has to outlive its step.
std::unique_ptr<Step> make_step(const core::Attend& call, const Resources& resources);
std::unique_ptr<Step> make_step(const core::SummarizeMask& call, const Resources& resources);
std::unique_ptr<Step> make_step(const core::Merge& call, const Resources& resources);
std::unique_ptr<Step> make_step(const core::Append& call, const Resources& resources);
std::unique_ptr<Step> make_step(const core::CopyRows& call, const Resources& resources);
std::unique_ptr<Step> make_step(const core::Recount& call, const Resources& resources);
std::unique_ptr<Step> make_step(const core::FindCenters& call, const Resources& resources);
std::unique_ptr<Step> make_step(const core::Pool& call, const Resources& resources);
std::unique_ptr<Step> make_step(const core::Select& call, const Resources& resources);

inline core::Explanation::Step pass_of(const char* kernel, const char* reason, std::int64_t tasks) {
  return {kernel, reason, 1, static_cast<std::uint64_t>(tasks)};
}

// A step that has nothing to keep.
template <class Call, void (*Run)(const Call&, Executor&)>
class PlainStep final : public Step {
 public:
  explicit PlainStep(const Call& call) : call_(call) {}
  void run(Executor& executor) override { Run(call_, executor); }

 private:
  const Call& call_;
};

}  // namespace foveal::cpu
