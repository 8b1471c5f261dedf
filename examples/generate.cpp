// A generate loop over a KVCache. The model is a single attention head, which continues a text
// with the token that followed the present one before.
#include <algorithm>
#include <cstdio>
#include <foveal/foveal.hpp>

namespace {

constexpr int vocabulary = 16;
using Tokens = std::vector<int>;

// Feeds the tokens that the cache has not seen, and returns the next one.
int predict(foveal::KVCache& cache, const Tokens& text) {
  const std::int64_t first = cache.lengths().front();
  const foveal::Shape shape{1, 1, std::ssize(text) - first, vocabulary};
  const auto one_hot = [&](std::int64_t shift) {
    std::vector<float> rows;
    for (auto token = text.begin() + first; token != text.end(); ++token) {
      for (int word = 0; word < vocabulary; ++word)
        rows.push_back(token - text.begin() + shift >= 0 && token[shift] == word ? 1 : 0);
    }
    return rows;
  };
  const std::vector<float> present = one_hot(0);
  const std::vector<float> previous = one_hot(-1);
  std::vector<float> out(present.size());

  cache.append(
      {.k = foveal::tensor(previous.data(), shape), .v = foveal::tensor(present.data(), shape)});
  cache.attend({.q = foveal::tensor(present.data(), shape),
                .out = foveal::tensor(out.data(), shape),
                .scale = 20,
                .causal = true});
  const auto logits = out.end() - vocabulary;
  return static_cast<int>(std::max_element(logits, out.end()) - logits);
}

void generate(foveal::KVCache& cache, Tokens& text, int count, const char* label) {
  std::printf("%s:", label);
  for (int step = 0; step < count; ++step) {
    text.push_back(predict(cache, text));
    std::printf(" %d", text.back());
  }
  std::printf("\n");
}

}  // namespace

int main() {  // NOLINT(bugprone-exception-escape): kept short.
  foveal::KVCache cache(foveal::Device(), {.batch = 1,
                                           .kv_heads = 1,
                                           .capacity = 64,
                                           .head_dim = vocabulary,
                                           .dtype = FOVEAL_DTYPE_I8});
  Tokens text{3, 1, 4, 5, 9, 2, 6, 3};
  generate(cache, text, 8, "generated");

  // As after a rejected draft. The last token kept is fed again, for its prediction.
  text.resize(12);
  cache.truncate({11});
  generate(cache, text, 4, "rolled back, then");
}
