// Copies between the plugin's memory and the host's.
#pragma once

#include "ort.hpp"

namespace foveal::ort {

OrtDataTransferImpl* new_data_transfer();

}  // namespace foveal::ort
