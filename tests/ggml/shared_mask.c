/* Three layers of a query of zeros share a mask, which a node replaces before the third. Key j has
 * the value j, so each prints the middle of the eight keys that it is shown. The graph runs twice,
 * with other masks. */
#include <ggml-alloc.h>
#include <ggml-backend.h>
#include <math.h>
#include <stdio.h>

enum { keys = 2048, shown_keys = 8, layers = 3 };

static void show(struct ggml_tensor* mask, size_t first_key) {
  ggml_fp16_t addends[keys];
  for (size_t key = 0; key < keys; ++key)
    addends[key] = ggml_fp32_to_fp16(key - first_key < shown_keys ? 0 : -INFINITY);
  ggml_backend_tensor_set(mask, addends, 0, sizeof addends);
}

int main(void) {
  ggml_backend_load_all();
  ggml_backend_t backend = ggml_backend_init_by_name("Vulkan0", NULL);
  struct ggml_context* context = ggml_init((struct ggml_init_params){1 << 20, NULL, true});
  struct ggml_tensor* q = ggml_new_tensor_2d(context, GGML_TYPE_F32, 64, 1);
  struct ggml_tensor* cache = ggml_new_tensor_2d(context, GGML_TYPE_F16, 64, keys);
  struct ggml_tensor* mask = ggml_new_tensor_2d(context, GGML_TYPE_F16, keys, 1);
  struct ggml_tensor* next_mask = ggml_dup_tensor(context, mask);
  struct ggml_cgraph* graph = ggml_new_graph(context);
  struct ggml_tensor* outs[layers];
  for (int layer = 0; layer < layers; ++layer) {
    if (layer == 2) ggml_build_forward_expand(graph, ggml_cpy(context, next_mask, mask));
    outs[layer] = ggml_flash_attn_ext(context, q, cache, cache, mask, 1, 0, 0);
    ggml_build_forward_expand(graph, outs[layer]);
  }

  ggml_backend_buffer_clear(ggml_backend_alloc_ctx_tensors(context, backend), 0);
  for (size_t key = 0; key < keys; ++key) {
    const ggml_fp16_t value = ggml_fp32_to_fp16((float)key);
    ggml_backend_tensor_set(cache, &value, key * cache->nb[1], sizeof value);
  }
  for (size_t first_key = 0; first_key <= 1000; first_key += 1000) {
    show(mask, first_key);
    show(next_mask, first_key + 500);
    ggml_backend_graph_compute(backend, graph);
    for (int layer = 0; layer < layers; ++layer) {
      float first = 0;
      ggml_backend_tensor_get(outs[layer], &first, 0, sizeof first);
      printf("%.1f\n", first);
    }
  }
  ggml_backend_free(backend);
  return 0;
}
