// One case on one device with one kernel: what a case builds its tensors with, and runs them
// through.
#pragma once

#include <functional>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "check/arena.hpp"
#include "check/compare.hpp"
#include "check/compare_selection.hpp"
#include "check/random.hpp"

namespace foveal::check {

inline constexpr foveal_dtype f32 = FOVEAL_DTYPE_F32;
inline constexpr foveal_dtype f16 = FOVEAL_DTYPE_F16;
inline constexpr foveal_dtype bf16 = FOVEAL_DTYPE_BF16;
inline constexpr foveal_dtype i8 = FOVEAL_DTYPE_I8;

class Failure : public std::runtime_error {
  using std::runtime_error::runtime_error;
};

// The device cannot run the case, through no fault of Foveal's.
class Skip : public std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct Sizes {
  std::int64_t batch = 1;
  std::int64_t q_heads = 1;
  std::int64_t kv_heads = 1;
  std::int64_t q_length = 1;
  std::int64_t kv_length = 1;
  std::int64_t head_dim = 64;
  std::int64_t value_dim = 0;  // 0 is the head_dim.
  foveal_dtype dtype = f16;
  foveal_dtype value_dtype = FOVEAL_DTYPE_NONE;  // Of a cache. None is the dtype.
};

// What a run is held to, where its inputs are not of unit variance.
struct Accuracy {
  double tolerance = 0;  // 0 is the documented one.
  double value_scale = 1;
};

// Is shown each operation that has run, in the arena's mirror, and what that held before.
using Witness = std::function<void(const core::Operation& done, std::span<const std::byte> before)>;

class Trial {
 public:
  Trial(Device device, Arena& arena, foveal_kernel kernel, Witness witness = {});

  [[nodiscard]] const Device& device() const { return device_; }
  [[nodiscard]] foveal_kernel kernel() const { return kernel_; }
  [[nodiscard]] Arena& arena() { return arena_; }
  [[nodiscard]] Random& random() { return random_; }
  // Of all runs so far, as a share of their tolerance.
  [[nodiscard]] double worst_error() const { return worst_error_; }
  [[nodiscard]] bool has_attended() const { return has_attended_; }

  Values normal(double deviation = 1);
  Tensor tensor(foveal_dtype dtype, const Shape& shape, const Values& values,
                const Layout& layout = {});
  Tensor integers(const std::vector<std::int64_t>& values);
  // With normal inputs, and a log-sum-exp.
  Attend random_attend(const Sizes& sizes);
  // With q all 0 and K all 1, so that the result is the mean of the visible rows of V.
  Attend mean_attend(const Sizes& sizes, const Values& values);

  // Runs it through prepare, bind and record. Every row must agree with the reference, and no byte
  // outside the outputs and the scratch may change.
  void run(Attend attend, const Accuracy& accuracy = {});
  void run(SummarizeMask summarize);
  void run(Merge merge);
  void run(Append append);
  void run(NormRotary norm_rotary);
  // It has to set exactly these faults, if it has a status.
  void run(CopyRows copy, std::uint32_t faults = 0);
  void run(Pool pool);
  void run(Score score);
  void run(TopK top_k);
  void run(Select select, Ties ties = Ties::within_error);
  // Runs a recording that has to set exactly these faults. Without any, its rows are compared.
  void replay(Recording& recording, const Attend& attend, std::uint32_t faults = 0);
  // The same in steps, to run a recording again, or for inputs that the reference cannot take.
  Recording record(Attend attend);
  void execute(Recording& recording, Attend attend);
  void execute(Append append);
  void execute(Pool pool);
  void execute(Select select);
  void compare(Attend attend, const Accuracy& accuracy = {});

  void expect_values(const Tensor& tensor, const Values& expected);
  static void expect(bool holds, const std::string& what);

 private:
  [[nodiscard]] Attend tuned(Attend attend) const;
  template <class Operation>
  Recording record_operation(const Operation& operation);
  void execute(Recording& recording, const foveal_operation* operation);
  void expect_tolerable(const RowError& error, const Index& row);
  template <class Operation>
  void run_append(Operation operation);
  template <class Operation>
  void run_selection(Operation operation, Ties ties);
  void expect_only_changes_in(const std::vector<std::byte>& expected);

  Device device_;
  Arena& arena_;
  foveal_kernel kernel_;
  Witness witness_;
  Random random_{0};
  std::vector<core::ByteRange> scratch_;
  double tolerance_ = 0;  // Of the last run.
  double worst_error_ = 0;
  bool has_attended_ = false;
};

struct Case {
  std::string name;
  std::function<void(Trial&)> body;
  bool depends_on_kernel = true;  // If not, forcing one would only repeat it.
};

Values constant(double value);
// The index along an axis, plus `first`.
Values counting(std::size_t axis, double first = 0);
// values[index along the axis]
Values listed(std::size_t axis, std::vector<double> values);

}  // namespace foveal::check
