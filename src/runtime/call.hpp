// A validated call: one of the kernels' operations, or a layer that comes to several of them.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/operation.hpp"
#include "runtime/table_rows.hpp"

namespace foveal::runtime {

// Each sees the results of those before it.
struct Steps {
  std::vector<core::Operation> operations;
  // What they pass on to each other lies in this stand-in, which becomes the start of the scratch.
  std::shared_ptr<core::Buffer> temporaries;
  std::int64_t temporary_bytes = 0;
};

class Call {
 public:
  virtual ~Call() = default;
  // The caller's, given or not. They may be moved to the device before the steps are made.
  [[nodiscard]] virtual std::vector<core::Tensor*> tensors() = 0;
  // Null for a call that reads no untrusted numbers.
  [[nodiscard]] virtual core::Tensor* status() = 0;
  // Whether it can fault although all its integers are sound: on an indexer's scores, or on a
  // promise about a mask.
  [[nodiscard]] virtual bool faults_on_values() const { return false; }
  // Whether it evicts keys by lengths that the host has read. Running it twice would evict twice.
  [[nodiscard]] virtual bool moves_old_rows() const { return false; }
  [[nodiscard]] virtual Steps steps() const = 0;
  // For a call that would lose keys before it faults: steps that fault alike, but write only
  // scratch.
  [[nodiscard]] virtual std::optional<Steps> dry_run() const { return std::nullopt; }
  // A status word in words, with the names of the caller's tensors.
  [[nodiscard]] virtual std::string describe(std::uint32_t faults) const;
  // Cuts tensors in host memory down to what is read, before they are copied.
  virtual void trim(TableRows& /*rows*/) {}
  // Makes a signature cover the later calls that its tensors have room for.
  virtual void widen() {}
  // Null unless the call is one attention and nothing else.
  [[nodiscard]] virtual const core::Attend* lone_attend() const { return nullptr; }

  // Whether it can fault, and the caller has given it no word to say so in.
  [[nodiscard]] bool lacks_status();
};

// Integers that only the device can see.
bool has_unchecked_numbers(const std::vector<core::Tensor*>& tensors);
void check_have_memory(const std::vector<core::Tensor*>& tensors);

class SingleCall final : public Call {
 public:
  explicit SingleCall(core::Operation operation) : operation_(std::move(operation)) {}

  [[nodiscard]] std::vector<core::Tensor*> tensors() override;
  [[nodiscard]] core::Tensor* status() override;
  [[nodiscard]] bool faults_on_values() const override;
  [[nodiscard]] Steps steps() const override;
  void trim(TableRows& rows) override;
  [[nodiscard]] const core::Attend* lone_attend() const override {
    return std::get_if<core::Attend>(&operation_);
  }

 private:
  core::Operation operation_;
};

// A call, after an append that writes its keys or its queries.
class AfterAppend final : public Call {
 public:
  AfterAppend(core::Append first, Call& rest) : first_(std::move(first)), rest_(rest) {}

  [[nodiscard]] std::vector<core::Tensor*> tensors() override;
  [[nodiscard]] core::Tensor* status() override { return rest_.status(); }
  [[nodiscard]] bool faults_on_values() const override { return rest_.faults_on_values(); }
  [[nodiscard]] Steps steps() const override;
  void trim(TableRows& rows) override;

 private:
  core::Append first_;
  Call& rest_;
};

}  // namespace foveal::runtime
