/* The operations of top-k sparse attention, which pick the `indices` of foveal_attend.
 *
 * docs/reference/top-k.md defines them. IH is the indexer's heads and ID their size; N counts
 * blocks of r tokens. Members named as in foveal.h mean the same.
 */
#ifndef FOVEAL_TOP_K_H
#define FOVEAL_TOP_K_H

/* NOLINTBEGIN(modernize-*,readability-identifier-naming): this is C. */
#include <foveal/foveal.h>

/* The mean of a block's keys, then norm, then rotary at the block's first position. It writes the
 * blocks that a sequence's new tokens complete, and leaves the others. */
typedef struct foveal_pool {
  foveal_operation operation; /* FOVEAL_POOL */
  foveal_tensor k;            /* [B, capacity, ID], with the new tokens in it already */
  foveal_tensor out;          /* [B, N, ID] */
  int64_t block_size;         /* r */

  /* The rest is optional. */
  foveal_tensor kv_lengths;
  int64_t new_tokens;      /* At the end of each sequence. 0 is all of them. */
  foveal_tensor q_lengths; /* The same for each sequence; at most new_tokens. */
  bool ring;               /* Of k. Needs kv_lengths, and new_tokens + r - 1 slots. */
  foveal_rms_norm norm;
  foveal_rotary rotary; /* Its positions are those of all of k, slot by slot. */
  foveal_tensor status;
} foveal_pool;
#define FOVEAL_POOL {FOVEAL_OPERATION_POOL, sizeof(foveal_pool)}

/* The sum over heads of weight * max(0, q . k), or -inf for a block that a query does not see
 * whole. For this and foveal_select, tuning.kernel picks the scoring kernel of the same kind. */
typedef struct foveal_score {
  foveal_operation operation; /* FOVEAL_SCORE */
  foveal_tensor index_q;      /* [B, IH, S, ID] */
  foveal_tensor index_k;      /* [B, N, ID] */
  foveal_tensor out;          /* f32 [B, S, N] */

  /* The rest is optional. */
  int64_t block_size;       /* r; 0 is 1. */
  foveal_tensor weights;    /* [B, IH, S] */
  foveal_tensor kv_lengths; /* In tokens; N * r by default. */
  foveal_tensor q_lengths;
  foveal_tensor status;
  foveal_tuning tuning;
} foveal_score;
#define FOVEAL_SCORE {FOVEAL_OPERATION_SCORE, sizeof(foveal_score)}

/* The places of each row's k largest scores, ascending and padded with -1. */
typedef struct foveal_top_k {
  foveal_operation operation; /* FOVEAL_TOP_K */
  foveal_tensor scores;       /* [rows, N] */
  foveal_tensor out;          /* i32 [rows, k] */

  /* The rest is optional. */
  foveal_tensor lengths; /* i32 [rows]: the scores that count. A bad one is a KV_LENGTH fault. */
  foveal_tensor status;
  foveal_tuning tuning;
} foveal_top_k;
#define FOVEAL_TOP_K {FOVEAL_OPERATION_TOP_K, sizeof(foveal_top_k)}

/* foveal_score, then the tokens of the best blocks and of the unfinished one. */
typedef struct foveal_select {
  foveal_operation operation; /* FOVEAL_SELECT */
  foveal_tensor index_q;
  foveal_tensor index_k;
  foveal_tensor out; /* i32 [B, 1, S, budget + r - 1] */
  int64_t budget;    /* In tokens; a multiple of r. */

  /* The rest is optional. */
  int64_t block_size;
  bool fill_budget; /* Fills the padding from the next best block. */
  foveal_tensor weights;
  foveal_tensor kv_lengths;
  foveal_tensor q_lengths;
  foveal_tensor status;
  foveal_tuning tuning;
} foveal_select;
#define FOVEAL_SELECT {FOVEAL_OPERATION_SELECT, sizeof(foveal_select)}

/* One step of Qwen's sparse attention, from the projections to the gated output. */
typedef struct foveal_qwen_sparse {
  foveal_operation operation; /* FOVEAL_QWEN_SPARSE */
  foveal_tensor q;            /* [B, H, S, D] */
  foveal_tensor k;            /* [B, Hkv, S, D] */
  foveal_tensor v;            /* [B, Hkv, S, Dv] */
  foveal_tensor index_q;      /* [B, IH, S, ID] */
  foveal_tensor index_k;      /* [B, S, ID] */
  foveal_tensor out;          /* [B, H, S, Dv] */

  /* What a sequence keeps. */
  foveal_tensor k_cache;
  foveal_tensor v_cache;
  foveal_tensor k_scales;
  foveal_tensor v_scales;
  foveal_tensor page_table;
  foveal_tensor raw_index_cache;    /* [B, at least capacity, ID], or a ring */
  foveal_tensor pooled_index_cache; /* [B, at least capacity / r, ID] */
  foveal_tensor kv_lengths;         /* The totals after this step. */

  /* The rest is optional. */
  bool raw_index_ring; /* Needs S + r - 1 slots, and more for roll-backs. */
  foveal_tensor gate;
  foveal_tensor q_lengths;
  foveal_rms_norm q_norm;
  foveal_rms_norm k_norm;
  foveal_rms_norm index_q_norm;
  foveal_rms_norm index_k_norm;
  foveal_rotary rotary; /* For all four. With positions it needs a position_cache. */
  int64_t budget;       /* 0 is 2048. */
  int64_t block_size;   /* 0 is 4. */
  bool fill_budget;
  float scale;
  foveal_tensor indices; /* Output: the selection, i32 [B, 1, S, budget + r - 1]. */
  foveal_tensor status;
  foveal_tensor position_cache; /* i32 [3, B, the slots of raw_index_cache] */
  /* f32 [B, Hkv, D], which a sequence's first step fills. With it, k_cache holds its keys centred
   * and rotated, which keeps outliers from ruining a quantised one. */
  foveal_tensor key_centers;
} foveal_qwen_sparse;
#define FOVEAL_QWEN_SPARSE {FOVEAL_OPERATION_QWEN_SPARSE, sizeof(foveal_qwen_sparse)}

/* NOLINTEND(modernize-*,readability-identifier-naming) */

#endif
