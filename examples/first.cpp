#include <cstdio>
#include <foveal/foveal.hpp>

int main() {                              // NOLINT(bugprone-exception-escape): kept short.
  const foveal::Shape shape{1, 1, 2, 2};  // batch, heads, tokens, head size
  const std::vector<float> q{1, 0, 0, 1};
  const std::vector<float> v{1, 2, 3, 4};
  std::vector<float> out(4);
  foveal::Device().run(foveal::Attend{.q = foveal::tensor(q.data(), shape),
                                      .k = foveal::tensor(q.data(), shape),
                                      .v = foveal::tensor(v.data(), shape),
                                      .out = foveal::tensor(out.data(), shape),
                                      .causal = true});
  std::printf("%.3f %.3f %.3f %.3f\n", out[0], out[1], out[2], out[3]);
}
