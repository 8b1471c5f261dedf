#include "cpu/binding.hpp"

#include <cfenv>
#include <chrono>

#include "core/error.hpp"
#include "cpu/buffer.hpp"
#include "cpu/steps.hpp"

namespace foveal::cpu {
namespace {

std::byte* start_of(const Executor& executor, const core::Buffer& buffer, std::string_view name) {
  const auto* own = dynamic_cast<const Buffer*>(&buffer);
  core::require(own != nullptr && &own->executor() == &executor,
                "the buffer of {} belongs to another device", name);
  return own->bytes().data();
}

// A caller that flushes subnormals, or rounds another way, would get other bits from its own thread
// than from the helpers.
class DefaultFloatEnvironment {
 public:
  DefaultFloatEnvironment() {
    std::fegetenv(&callers_);
    std::fesetenv(FE_DFL_ENV);
  }
  DefaultFloatEnvironment(const DefaultFloatEnvironment&) = delete;
  DefaultFloatEnvironment& operator=(const DefaultFloatEnvironment&) = delete;
  ~DefaultFloatEnvironment() { std::fesetenv(&callers_); }

 private:
  std::fenv_t callers_{};
};

}  // namespace

Binding::Binding(std::shared_ptr<Executor> executor, const core::Operation& call,
                 const core::Scratch& scratch, std::uint64_t scratch_bytes)
    : executor_(std::move(executor)), calls_{std::make_shared<Bound>(Bound{call, scratch.buffer})} {
  Bound& bound = *calls_.front();
  for (core::Tensor* tensor : core::tensors_of(bound.call)) {
    if (tensor->buffer) tensor->host = start_of(*executor_, *tensor->buffer, tensor->name);
    // An empty tensor may have no memory, and must not get addresses from its strides.
    if (tensor->is_empty()) {
      tensor->offset_bytes = 0;
      tensor->strides = {};
    }
  }
  Resources resources{.threads = executor_->threads()};
  if (scratch_bytes != 0) {
    std::byte* start = start_of(*executor_, *scratch.buffer, "scratch") + scratch.offset_bytes;
    resources.scratch = {reinterpret_cast<float*>(start), scratch_bytes / sizeof(float)};
  }
  bound.step =
      std::visit([&](const auto& typed) { return make_step(typed, resources); }, bound.call);
}

std::shared_ptr<const core::Binding> Binding::followed_by(const core::Binding& next) const {
  auto both = std::make_shared<Binding>(*this);
  const auto& later = dynamic_cast<const Binding&>(next).calls_;
  both->calls_.insert(both->calls_.end(), later.begin(), later.end());
  return both;
}

void Binding::run(Executor& executor) const {
  for (const std::shared_ptr<Bound>& bound : calls_) {
    bound->step->run(executor);
    executor.report_faults(core::status_of(bound->call));
  }
}

void Recording::record(std::shared_ptr<const core::Binding> binding) {
  auto own = std::dynamic_pointer_cast<const Binding>(std::move(binding));
  core::require(own && &own->executor() == executor_.get(),
                "the binding belongs to another device");
  bindings_.push_back(std::move(own));
}

double Recording::run() {
  // A call from within should_stop cannot wait for the threads, which wait for it.
  const std::shared_ptr<Executor> executor = executor_->is_reserved_by_this_thread()
                                                 ? std::make_shared<Executor>(executor_->simd(), 1)
                                                 : executor_;
  const Executor::Reservation reservation(*executor);
  const DefaultFloatEnvironment environment;
  const auto start = std::chrono::steady_clock::now();
  executor->poller().enable(start);
  for (const auto& binding : bindings_) binding->run(*executor);
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace foveal::cpu
