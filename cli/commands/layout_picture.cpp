#include "commands/layout_picture.hpp"

#include <algorithm>

#include "core/arithmetic.hpp"
#include "core/text.hpp"

namespace foveal::cli {
namespace {

constexpr std::int64_t most_panels = 8;
constexpr std::int64_t panels_across = 4;
constexpr std::int64_t panel_pixels = 256;
constexpr std::int64_t gap_pixels = 16;
constexpr std::int64_t caption_pixels = 24;

// The columns that a row could see.
std::int64_t reach_of(const core::Attend& call, std::int64_t row) {
  return call.causal ? row + 1 : call.blocks.column_count(call.kv_length);
}

// A rectangle for each run of neighbours in a row.
std::string outline_of(const core::Blocks& blocks, std::int64_t layout) {
  std::string path;
  for (std::int64_t row = 0; row < blocks.rows(); ++row) {
    std::vector<std::int64_t> columns = blocks.listed(layout, row);
    std::ranges::sort(columns);
    for (std::size_t first = 0, end = 0; first < columns.size(); first = end) {
      for (end = first + 1; end < columns.size() && columns[end] == columns[end - 1] + 1;) ++end;
      path += core::format("M{0} {1}h{2}v1h-{2}z", columns[first], row, end - first);
    }
  }
  return path;
}

std::string panel_of(const core::Attend& call, std::int64_t layout) {
  const core::Blocks& blocks = call.blocks;
  const std::int64_t x = gap_pixels + layout % panels_across * (panel_pixels + gap_pixels);
  const std::int64_t y = 3 * caption_pixels + gap_pixels +
                         layout / panels_across * (panel_pixels + caption_pixels + gap_pixels);
  return core::format(R"(<text x="{0}" y="{1}" dy="-6">layout {2}: {3:.1f}%</text>
<svg x="{0}" y="{1}" width="{4}" height="{4}" viewBox="0 0 {5} {6}" preserveAspectRatio="xMinYMin">
<rect width="{5}" height="{6}" fill="#e9edf2"/><path fill="#1f5fa8" d="{7}"/>
</svg>
)",
                      x, y, layout, 100 * density_of(call, layout, layout + 1), panel_pixels,
                      blocks.column_count(call.kv_length), blocks.rows(),
                      outline_of(blocks, layout));
}

}  // namespace

double density_of(const core::Attend& call, std::int64_t first, std::int64_t end) {
  core::check_layout(call.blocks, call.kv_length, std::nullopt);  // Also the rows without queries.
  std::int64_t listed = 0;
  std::int64_t dense = 0;
  for (std::int64_t layout = first; layout < end; ++layout) {
    for (std::int64_t row = 0; row < call.blocks.rows(); ++row) {
      const std::int64_t reach = reach_of(call, row);
      dense += reach;
      listed += std::ranges::count_if(call.blocks.listed(layout, row),
                                      [&](std::int64_t column) { return column < reach; });
    }
  }
  return static_cast<double>(listed) / static_cast<double>(std::max<std::int64_t>(dense, 1));
}

std::string picture_of(const core::Attend& call) {
  const core::Blocks& blocks = call.blocks;
  const std::int64_t panels = std::min(blocks.layouts(), most_panels);
  const std::int64_t across = std::clamp<std::int64_t>(panels, 2, panels_across);
  const std::int64_t down = core::divide_up(panels, panels_across);
  std::string picture = core::format(
      R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1}" font-family="sans-serif" font-size="14">
<rect width="{0}" height="{1}" fill="white"/>
<text x="{2}" y="{3}" font-weight="bold">Density {4:.1f}% of {5} blocks</text>
<text x="{2}" y="{3}" dy="20">{6} of {7} layouts; blocks of {8} tokens; queries run down, keys across</text>
)",
      gap_pixels + across * (panel_pixels + gap_pixels),
      2 * caption_pixels + gap_pixels + down * (panel_pixels + caption_pixels + gap_pixels),
      gap_pixels, caption_pixels, 100 * density_of(call, 0, blocks.layouts()),
      call.causal ? "the causal" : "all", panels, blocks.layouts(), blocks.size);
  for (std::int64_t layout = 0; layout < panels; ++layout) picture += panel_of(call, layout);
  return picture + "</svg>\n";
}

}  // namespace foveal::cli
