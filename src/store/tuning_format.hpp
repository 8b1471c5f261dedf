// The text of a tuning file, which docs/guides/tuning.md defines. These functions touch no file.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "plan/kernels/tuned_rows.hpp"

namespace foveal::store {

struct ParsedTuning {
  std::vector<plan::TunedRow> rows;
  std::vector<std::string> complaints;  // One for each row that was left out.
};

// Throws a core::Error if the text is corrupt, of a newer format, or not for `device`.
ParsedTuning parse_tuning(std::string_view text, std::string_view device);

// A file with no rows.
std::string empty_tuning(std::string_view device);

// With the row of `key` set, or removed if `setting` is null. Other rows stay, even those that this
// release cannot use. Throws as parse_tuning does.
std::string with_row(std::string_view text, std::string_view device, const plan::TunedKey& key,
                     const plan::Setting* setting);

}  // namespace foveal::store
