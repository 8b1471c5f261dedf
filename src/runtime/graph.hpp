// foveal_graph: calls that are bound once, and replayed together.
#pragma once

#include <memory>
#include <vector>

#include "runtime/recorder.hpp"
#include "runtime/transfers.hpp"

namespace foveal::runtime {

class Graph {
 public:
  explicit Graph(const std::shared_ptr<core::Device>& device)
      : device_(device), recorder_(device), replays_(*device) {}

  // Changes the call's tensors.
  void capture(Call& call);
  void replay();

 private:
  std::shared_ptr<core::Device> device_;
  Recorder recorder_;
  std::vector<Transfers> constants_;
  Transfers replays_;
};

}  // namespace foveal::runtime
