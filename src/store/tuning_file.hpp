// Where a device's tuned rows are kept between runs.
#pragma once

#include <functional>

#include "plan/kernels/tuned_rows.hpp"
#include "store/files.hpp"

namespace foveal::store {

using Warn = std::function<void(const std::string&)>;

// The host's function, or else one that prints to stderr.
Warn warner_of(const foveal_device_options& options);

class TuningFile {
 public:
  TuningFile(const Path& folder, const std::string& description,
             const plan::Capabilities& capabilities, Warn warn);

  [[nodiscard]] const Path& path() const { return path_; }
  // The rows that the device can use. What is wrong with the file is only ever a warning.
  [[nodiscard]] std::vector<plan::TunedRow> load() const;
  // Sets a row, or removes it if `setting` is null. Of a file that cannot be understood, a
  // copy is kept. Throws if the folder cannot be written.
  void store(const plan::TunedKey& key, const plan::Setting* setting) const;

 private:
  plan::Capabilities capabilities_;
  std::string device_;
  Path path_;
  Warn warn_;
};

}  // namespace foveal::store
