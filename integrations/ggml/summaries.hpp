// The layers of a graph share their mask, so they can share its summary too.
#pragma once

#include <foveal/foveal.h>
#include <ggml.h>

#include <cstddef>
#include <map>
#include <memory>
#include <optional>
#include <vector>

namespace foveal_ggml {

class MaskSummaries {
 public:
  explicit MaskSummaries(foveal_device* device) : device_(device) {}

  // Gives `call`, which is node `index`, a summary if one pays. Returns what has to run first.
  std::optional<foveal_summarize_mask> provide(const ggml_cgraph& graph, int index,
                                               foveal_attend& call);
  // For a node whose summary was not recorded after all.
  void forget(const ggml_tensor& node) { by_node_.erase(&node); }
  // The GPU has finished with all of them.
  void reset();

 private:
  struct Room {
    std::shared_ptr<foveal_buffer> buffer;
    std::size_t size_bytes = 0;
  };

  foveal_buffer* take_room(std::size_t size_bytes);

  foveal_device* device_;
  std::map<const ggml_tensor*, foveal_tensor> by_node_;
  std::vector<Room> rooms_;
  std::size_t taken_rooms_ = 0;
};

}  // namespace foveal_ggml
