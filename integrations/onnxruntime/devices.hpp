#pragma once

#include "ort.hpp"

namespace foveal::ort {

using SharedDevice = std::shared_ptr<const Device>;

// The device that the provider's options name. All sessions on a GPU share it, so that they can
// share a cache; it closes with the last of them and of its tensors.
SharedDevice open_device(const OrtSessionOptions& options);

std::string name_of(const Device& device);

}  // namespace foveal::ort
