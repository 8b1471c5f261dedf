// The execution provider of one session.
#pragma once

#include "ort.hpp"

namespace foveal::ort {

OrtEp* new_provider(const OrtSessionOptions& options, const OrtLogger* logger);
void delete_provider(OrtEp* provider) noexcept;

}  // namespace foveal::ort
