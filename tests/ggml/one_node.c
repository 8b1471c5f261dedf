/* one_node HEAD_SIZE N_KV_MAX: one query of zeros over 64 keys, of which the mask shows the first
 * eight. Key j has the value j, so it prints 3.5. */
#include <ggml-alloc.h>
#include <ggml-backend.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { keys = 64, shown_keys = 8 };

int main(int count, char** arguments) {
  if (count != 3) return 2;
  const int head_size = atoi(arguments[1]);
  ggml_backend_load_all();
  ggml_backend_t backend = ggml_backend_init_by_name("Vulkan0", NULL);
  struct ggml_context* context = ggml_init((struct ggml_init_params){1 << 20, NULL, true});
  struct ggml_tensor* q = ggml_new_tensor_2d(context, GGML_TYPE_F32, head_size, 1);
  struct ggml_tensor* cache = ggml_new_tensor_2d(context, GGML_TYPE_F16, head_size, keys);
  struct ggml_tensor* mask = ggml_new_tensor_2d(context, GGML_TYPE_F16, keys, 1);
  /* A wide V would take lavapipe minutes to compile in ggml's kernel. */
  struct ggml_tensor* values = ggml_view_2d(context, cache, 64, keys, cache->nb[1], 0);
  struct ggml_tensor* out = ggml_flash_attn_ext(context, q, cache, values, mask, 1, 0, 0);
  ggml_flash_attn_ext_set_n_kv_max(out, atoi(arguments[2]));
  if (!ggml_backend_supports_op(backend, out)) return 3;

  ggml_backend_buffer_clear(ggml_backend_alloc_ctx_tensors(context, backend), 0);
  for (size_t key = 0; key < keys; ++key) {
    const ggml_fp16_t value = ggml_fp32_to_fp16((float)key);
    const ggml_fp16_t addend = ggml_fp32_to_fp16(key < shown_keys ? 0 : -INFINITY);
    ggml_backend_tensor_set(cache, &value, key * cache->nb[1], sizeof value);
    ggml_backend_tensor_set(mask, &addend, key * sizeof addend, sizeof addend);
  }
  struct ggml_cgraph* graph = ggml_new_graph(context);
  ggml_build_forward_expand(graph, out);
  ggml_backend_graph_compute(backend, graph);
  float first = 0;
  ggml_backend_tensor_get(out, &first, 0, sizeof first);
  printf("%.1f\n", first);
  ggml_backend_free(backend);
  return 0;
}
