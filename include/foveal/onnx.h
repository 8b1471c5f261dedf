/* ONNX's attention operators, as operations for foveal_run or the three steps.
 *
 * Members have ONNX's names and shapes; docs/reference/onnx.md has the contracts. What has no
 * member here is not supported. `status` is as in foveal_attend.
 */
#ifndef FOVEAL_ONNX_H
#define FOVEAL_ONNX_H

/* NOLINTBEGIN(modernize-*,readability-identifier-naming): this is C. */
#include <foveal/foveal.h>

/* com.microsoft.SparseAttention. T is total_sequence_length, and C the capacity. */
typedef struct foveal_onnx_sparse_attention {
  foveal_operation operation; /* FOVEAL_ONNX_SPARSE_ATTENTION */
  foveal_tensor query;        /* [B, S, H * D]; without key and value, [B, S, (H + 2 * Hkv) * D] */
  foveal_tensor key;          /* [B, S, Hkv * D] */
  foveal_tensor value;        /* [B, S, Hkv * D] */
  foveal_tensor past_key;     /* [B, Hkv, C, D], updated in place */
  foveal_tensor past_value;   /* The same. */
  foveal_tensor block_row_indices;          /* i32 [NL, block rows + 1] */
  foveal_tensor block_col_indices;          /* i32 [NL, max_nnz] */
  int64_t total_sequence_length;            /* At least the longest length. S means a prompt. */
  foveal_tensor key_total_sequence_lengths; /* i32 [B] */
  foveal_tensor cos_cache;                  /* [positions, R / 2], for do_rotary */
  foveal_tensor sin_cache;
  foveal_tensor output; /* [B, S, H * D] */
  int64_t num_heads;
  int64_t kv_num_heads;
  int64_t sparse_block_size;
  float scale; /* 0 is 1 / sqrt(D). */
  bool do_rotary;
  bool rotary_interleaved;
  foveal_tensor status;
} foveal_onnx_sparse_attention;
#define FOVEAL_ONNX_SPARSE_ATTENTION \
  {FOVEAL_OPERATION_ONNX_SPARSE_ATTENTION, sizeof(foveal_onnx_sparse_attention)}

/* com.microsoft.GroupQueryAttention. Members named as above mean the same. */
typedef struct foveal_onnx_group_query_attention {
  foveal_operation operation; /* FOVEAL_ONNX_GROUP_QUERY_ATTENTION */
  foveal_tensor query;
  foveal_tensor key; /* May have no tokens, if the past holds the queries' own keys already. */
  foveal_tensor value;
  foveal_tensor past_key; /* Optional if present_key is given. */
  foveal_tensor past_value;
  foveal_tensor seqlens_k; /* i32 [B]: each sequence's total length, less one. */
  int64_t total_sequence_length;
  foveal_tensor cos_cache;
  foveal_tensor sin_cache;
  foveal_tensor position_ids;   /* i64 or i32 [B, S] */
  foveal_tensor attention_bias; /* [B or 1, H or 1, S, at least T] */
  foveal_tensor head_sink;      /* [H] */
  foveal_tensor output;
  /* [B, Hkv, at least T, D]. Leave them out, or repeat the past, to update that in place. */
  foveal_tensor present_key;
  foveal_tensor present_value;
  int64_t num_heads;
  int64_t kv_num_heads;
  float scale;
  float softcap;
  int64_t local_window_size; /* 0 or -1 is none. */
  bool do_rotary;
  bool rotary_interleaved;
  bool smooth_softmax;
  foveal_tensor status;
  /* f32, with one number or Hkv * D. The past and the present are then i8 or fp8. */
  foveal_tensor k_scale;
  foveal_tensor v_scale;
  int64_t kv_cache_bit_width;  /* With 4, the last axis of an i8 cache is D / 2 bytes. */
  foveal_tensor q_norm_weight; /* [D] */
  foveal_tensor k_norm_weight; /* [D] */
  float q_norm_epsilon;        /* 0 is 1e-6. */
  float k_norm_epsilon;
  foveal_tensor query_seqlens; /* i32 [B]: each sequence's real tokens. */
  bool sliding_window_cache;   /* Only for foveal_run, with the lengths in host memory. */
  bool bidirectional;          /* ONNX's causal = 0. */
} foveal_onnx_group_query_attention;
#define FOVEAL_ONNX_GROUP_QUERY_ATTENTION \
  {FOVEAL_OPERATION_ONNX_GROUP_QUERY_ATTENTION, sizeof(foveal_onnx_group_query_attention)}

/* ai.onnx Attention, opsets 23 to 26. P is the length of the past. */
typedef struct foveal_onnx_attention {
  foveal_operation operation;     /* FOVEAL_ONNX_ATTENTION */
  foveal_tensor q;                /* [B, H, S, D] or [B, S, H * D] */
  foveal_tensor k;                /* [B, Hkv, L, D] or [B, L, Hkv * D] */
  foveal_tensor v;                /* [B, Hkv, L, Dv] or [B, L, Hkv * Dv] */
  foveal_tensor attn_mask;        /* Broadcasts to [B, H, S, at most P + L]. */
  foveal_tensor past_key;         /* [B, Hkv, P, D] */
  foveal_tensor past_value;       /* [B, Hkv, P, Dv] */
  foveal_tensor nonpad_kv_seqlen; /* i64 or i32 [B] */
  foveal_tensor y;                /* [B, H, S, Dv] or [B, S, H * Dv], like q */
  foveal_tensor present_key;      /* Optional: [B, Hkv, P + L, D] */
  foveal_tensor present_value;    /* Optional: [B, Hkv, P + L, Dv] */
  bool is_causal;
  int64_t q_num_heads; /* Needed for three axes. */
  int64_t kv_num_heads;
  float scale;
  float softcap;
  foveal_tensor status;
  foveal_two_sided_window two_sided_window; /* left_window_size and right_window_size */
} foveal_onnx_attention;
#define FOVEAL_ONNX_ATTENTION {FOVEAL_OPERATION_ONNX_ATTENTION, sizeof(foveal_onnx_attention)}

/* com.microsoft.MultiHeadAttention. T is P + L. */
typedef struct foveal_onnx_multi_head_attention {
  foveal_operation operation; /* FOVEAL_ONNX_MULTI_HEAD_ATTENTION */
  foveal_tensor query;        /* [B, S, H * D] */
  foveal_tensor key;          /* [B, L, H * D], or [B, H, L, D] with its bias added already */
  foveal_tensor value;        /* [B, L, H * Dv] or [B, H, L, Dv], like key */
  foveal_tensor bias;         /* [H * (D + D + Dv)] */
  /* i32 [B] of lengths, or [B, T] or [B, S, T] with 0 for padding. It has to be in host memory, and
   * so then has attention_bias. */
  foveal_tensor key_padding_mask;
  foveal_tensor attention_bias; /* [B or 1, H or 1, S, T] */
  foveal_tensor past_key;       /* [B, H, P, D] */
  foveal_tensor past_value;     /* [B, H, P, Dv] */
  foveal_tensor output;         /* [B, S, H * Dv] */
  foveal_tensor present_key;    /* Optional: [B, H, T, D] */
  foveal_tensor present_value;  /* Optional: [B, H, T, Dv] */
  int64_t num_heads;
  float scale;
  float mask_filter_value; /* 0 is -10000. */
  bool unidirectional;
} foveal_onnx_multi_head_attention;
#define FOVEAL_ONNX_MULTI_HEAD_ATTENTION \
  {FOVEAL_OPERATION_ONNX_MULTI_HEAD_ATTENTION, sizeof(foveal_onnx_multi_head_attention)}

/* NOLINTEND(modernize-*,readability-identifier-naming) */

#endif
