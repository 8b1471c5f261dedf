// Several requests start with the same prompt. It is stored once and read once for all of them, and
// `merge` joins that with each request's own keys.
#include <array>
#include <cmath>
#include <cstdio>
#include <foveal/foveal.hpp>
#include <random>

namespace {

constexpr std::int64_t requests = 4;
constexpr std::int64_t heads = 2;
constexpr std::int64_t head_dim = 64;
constexpr std::int64_t prefix_keys = 200;
constexpr std::int64_t own_keys = 7;

struct Array {
  foveal::Shape shape;
  std::vector<float> values;

  explicit Array(foveal::Shape sizes) : shape(std::move(sizes)) {
    static std::minstd_rand engine;  // NOLINT(*-random-generator-seed): any numbers will do.
    std::int64_t count = 1;
    for (const std::int64_t size : shape) count *= size;
    while (std::ssize(values) < count) values.push_back(std::normal_distribution<float>()(engine));
  }
  foveal::Tensor view() { return foveal::tensor(values.data(), shape); }
};

// Reads [requests, heads, 1, channels] as [1, heads, requests, channels]: one sequence's queries.
foveal::Tensor as_one_sequence(Array& rows, std::int64_t channels) {
  foveal::Tensor view = rows.view();
  std::swap(view.shape[0], view.shape[2]);
  std::ranges::copy(std::array<std::int64_t, 4>{0, channels, heads * channels, 1}, view.strides);
  return view;
}

// What each request would hold if nothing were shared.
Array concatenated(const Array& prefix, const Array& own) {
  Array whole({requests, heads, prefix_keys + own_keys, head_dim});
  auto next = whole.values.begin();
  for (std::int64_t head = 0; head < requests * heads; ++head) {
    next = std::copy_n(prefix.values.begin() + head % heads * prefix_keys * head_dim,
                       prefix_keys * head_dim, next);
    next = std::copy_n(own.values.begin() + head * own_keys * head_dim, own_keys * head_dim, next);
  }
  return whole;
}

}  // namespace

int main() {  // NOLINT(bugprone-exception-escape): kept short.
  const foveal::Device device;
  const foveal::Shape rows{requests, heads, 1, head_dim};
  Array q(rows);
  Array prefix_k({1, heads, prefix_keys, head_dim});
  Array prefix_v(prefix_k.shape);
  Array own_k({requests, heads, own_keys, head_dim});
  Array own_v(own_k.shape);
  std::array parts{Array(rows), Array(rows)};
  std::array lses{Array({requests, heads, 1}), Array({requests, heads, 1})};
  Array merged(rows);

  device.run(foveal::Attend{.q = as_one_sequence(q, head_dim),
                            .k = prefix_k.view(),
                            .v = prefix_v.view(),
                            .out = as_one_sequence(parts[0], head_dim),
                            .lse = as_one_sequence(lses[0], 1)});
  device.run(foveal::Attend{.q = q.view(),
                            .k = own_k.view(),
                            .v = own_v.view(),
                            .out = parts[1].view(),
                            .lse = lses[1].view()});
  const std::array part_views{parts[0].view(), parts[1].view()};
  const std::array lse_views{lses[0].view(), lses[1].view()};
  device.run(foveal::Merge{.part_count = 2,
                           .outputs = part_views.data(),
                           .lses = lse_views.data(),
                           .out = merged.view()});

  Array k = concatenated(prefix_k, own_k);
  Array v = concatenated(prefix_v, own_v);
  Array expected(rows);
  device.run(foveal::Attend{.q = q.view(), .k = k.view(), .v = v.view(), .out = expected.view()});
  const bool agree = std::ranges::equal(merged.values, expected.values,
                                        [](float a, float b) { return std::abs(a - b) < 1e-5F; });
  std::printf("%d requests %s with attention over their whole text\n", int{requests},
              agree ? "agree" : "DISAGREE");
  return agree ? 0 : 1;
}
