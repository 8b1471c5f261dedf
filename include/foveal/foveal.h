/* Foveal's C ABI.
 *
 * Describe an operation in a struct, where zero always means the default. Then either hand it to
 * foveal_run, or take the three steps of an engine: foveal_prepare once, foveal_bind for each set
 * of tensors, foveal_record as often as needed. docs/reference/operations.md defines what is
 * computed.
 *
 * Handles may be released in any order: each keeps alive what it needs. All of them may be shared
 * between threads, except graphs, recordings and caches. vulkan.h and webgpu.h run Foveal on an
 * engine's own device. A forked child may release its parent's handles, which does nothing; using
 * one is an error.
 */
#ifndef FOVEAL_FOVEAL_H
#define FOVEAL_FOVEAL_H

/* NOLINTBEGIN(modernize-*,performance-enum-size,readability-identifier-naming): this is C. */
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifndef FOVEAL_BUILDING_LIBRARY
#define FOVEAL_API
#elif defined(_WIN32)
#define FOVEAL_API __declspec(dllexport)
#else
#define FOVEAL_API __attribute__((visibility("default")))
#endif

/* A C caller can store any int in an enum, so C++ has to be able to read any int from one. */
#ifdef __cplusplus
#define FOVEAL_ENUM(name) enum name : int
extern "C" {
#else
#define FOVEAL_ENUM(name) enum name
#endif

/* ---- Errors ---- */

typedef FOVEAL_ENUM(foveal_status) {
  FOVEAL_OK = 0,
  FOVEAL_ERROR_INVALID_ARGUMENT = 1,
  FOVEAL_ERROR_UNSUPPORTED = 2, /* Valid, but this device or the forced kernel cannot run it. */
  FOVEAL_ERROR_NO_DEVICE = 3,
  FOVEAL_ERROR_OUT_OF_MEMORY = 4,
  FOVEAL_ERROR_DEVICE_LOST = 5, /* Release the device and open it again. */
  FOVEAL_ERROR_INTERNAL = 6,
  FOVEAL_ERROR_INTERRUPTED = 7, /* foveal_device_options.should_stop ended the call. */
} foveal_status;

/* The message of this thread's last failed call. It lasts until the thread's next failure. */
FOVEAL_API const char* foveal_last_error(void);

/* "major.minor.patch" */
FOVEAL_API const char* foveal_version(void);

/* ---- Devices ---- */

typedef struct foveal_device foveal_device;

typedef struct foveal_device_info {
  uint32_t struct_size; /* Set it to sizeof(foveal_device_info) before the call. */
  bool is_software;     /* A GPU driver that runs on the CPU, far slower than "cpu". */
  char name[32];        /* What foveal_device_options.name takes, such as "vulkan:0". */
  char description[256];
  char driver[256];
  uint64_t memory_bytes; /* 0 where the API does not say. */
} foveal_device_info;

typedef FOVEAL_ENUM(foveal_feature) {
  FOVEAL_FEATURE_MATRICES = 1,      /* Matrix units. */
  FOVEAL_FEATURE_LANE_LAYOUT = 2,   /* The measured assignment of matrix elements to lanes. */
  FOVEAL_FEATURE_HIGHER_LIMITS = 4, /* On WebGPU, any limit above the default. */
  FOVEAL_FEATURE_SUBGROUPS = 8,     /* Subgroups, and with them matrices, f16 and int64. */
} foveal_feature;

typedef void (*foveal_warning_function)(void* user_data, const char* message);
typedef bool (*foveal_stop_function)(void* user_data);

typedef struct foveal_device_options {
  uint32_t struct_size; /* sizeof(foveal_device_options) */
  const char* name;     /* "vulkan", "webgpu:1", "cpu"; NULL takes a GPU, else the CPU. */
  bool validate;        /* Make errors of the validation layer's messages. WebGPU always does. */
  /* These make a GPU act as a smaller one. */
  uint32_t without; /* The foveal_feature bits to leave unused. */
  uint32_t max_shared_bytes;
  uint32_t max_workgroup_threads;
  /* Longer calls are cut into slices of about this estimated time, to stay under a driver's
   * watchdog. 0 is 0.1 s; INFINITY never cuts. */
  double slice_seconds;
  /* That run the CPU's calls, or copy a GPU's large tensors, the caller included. 0 is one a
   * processor. */
  uint32_t cpu_threads;
  /* Where `foveal tune` stores its results, and Vulkan its compiled kernels; see
   * docs/guides/tuning.md. NULL is $FOVEAL_CACHE_DIR, or else the user's cache folder. "" keeps
   * Foveal off the disk. An adopted device reads its tuning there, and writes nothing. */
  const char* cache_folder;
  /* Is told what was ignored in that folder, and only during the call that opens or adopts the
   * device. NULL prints to stderr. */
  foveal_warning_function warn;
  void* warn_user_data;
  /* A call that waits for the device asks this between its slices, on the calling thread. If it
   * returns true, the call fails with FOVEAL_ERROR_INTERRUPTED, and its outputs are undefined. It
   * must not use the recording or the cache whose call is asking. */
  foveal_stop_function should_stop;
  void* should_stop_user_data;
} foveal_device_options;

/* Devices are listed best first: GPUs, the CPU, and then software drivers. */
FOVEAL_API foveal_status foveal_count_devices(uint32_t* count);
FOVEAL_API foveal_status foveal_describe_listed_device(uint32_t index, foveal_device_info* info);

/* options may be NULL. */
FOVEAL_API foveal_status foveal_open_device(const foveal_device_options* options,
                                            foveal_device** device);
FOVEAL_API foveal_status foveal_describe_device(const foveal_device* device,
                                                foveal_device_info* info);
FOVEAL_API void foveal_release_device(foveal_device* device);

/* ---- Buffers and tensors ---- */

typedef struct foveal_buffer foveal_buffer;

/* A new buffer's contents are undefined. Writing and reading return when the copy is done. */
FOVEAL_API foveal_status foveal_create_buffer(foveal_device* device, uint64_t size_bytes,
                                              foveal_buffer** buffer);
FOVEAL_API foveal_status foveal_write_buffer(foveal_buffer* buffer, uint64_t offset_bytes,
                                             const void* source, uint64_t size_bytes);
FOVEAL_API foveal_status foveal_read_buffer(const foveal_buffer* buffer, uint64_t offset_bytes,
                                            void* destination, uint64_t size_bytes);
/* For the CPU: a buffer that is the caller's own memory, which starts on a multiple of 16 bytes and
 * has to outlast the buffer's last use. */
FOVEAL_API foveal_status foveal_adopt_memory(foveal_device* device, void* memory,
                                             uint64_t size_bytes, foveal_buffer** buffer);
FOVEAL_API void foveal_release_buffer(foveal_buffer* buffer);

typedef FOVEAL_ENUM(foveal_dtype) {
  FOVEAL_DTYPE_NONE = 0, /* The tensor is not given. */
  FOVEAL_DTYPE_F32 = 1,
  FOVEAL_DTYPE_F16 = 2,
  FOVEAL_DTYPE_BF16 = 3,
  FOVEAL_DTYPE_I32 = 4,
  FOVEAL_DTYPE_BOOL = 5, /* One byte; anything but 0 is true. */
  FOVEAL_DTYPE_I8 = 6,   /* The codes of a cache. */
  FOVEAL_DTYPE_I64 = 7,  /* Only where an ONNX operator has it. */
  FOVEAL_DTYPE_F64 = 8,  /* Only rotary tables in host memory; foveal_run rounds them to f32. */
  /* Formats of a cache; see foveal_format. */
  FOVEAL_DTYPE_F8_E4M3 = 9,
  /* ggml's blocks. An element of such a tensor is a byte, so its last axis is the bytes of a row.
   */
  FOVEAL_DTYPE_Q8_0 = 10,
  FOVEAL_DTYPE_Q4_0 = 11,
  FOVEAL_DTYPE_Q4_1 = 12,
  FOVEAL_DTYPE_Q5_0 = 13,
  FOVEAL_DTYPE_Q5_1 = 14,
  FOVEAL_DTYPE_IQ4_NL = 15,
} foveal_dtype;

/* Where a format has its scales. */
typedef FOVEAL_ENUM(foveal_scales) {
  FOVEAL_SCALES_NONE = 0,
  FOVEAL_SCALES_IN_BLOCKS = 1,
  FOVEAL_SCALES_PER_ROW = 2,  /* k_scales is f16, of k's shape but for ceil(D / scale_channels). */
  FOVEAL_SCALES_PER_HEAD = 3, /* k_scales is optional: f32 [1] or [Hkv]. */
} foveal_scales;

/* A dtype that K or V can have. docs/reference/formats.md has their layouts. */
typedef struct foveal_format {
  foveal_dtype dtype;
  const char* name;        /* As NumPy or ggml has it. */
  uint32_t block_channels; /* The head size has to be a multiple of it. */
  uint32_t block_bytes;
  foveal_scales scales;
  uint32_t scale_channels; /* That share a scale; 0 is all of a row. */
  bool can_append;
} foveal_format;

/* Counts from 0, and is NULL past the last format. */
FOVEAL_API const foveal_format* foveal_format_at(uint32_t index);

typedef FOVEAL_ENUM(foveal_tensor_flag) {
  /* Strides of all zeros repeat one element. Set it when the strides come from another library. */
  FOVEAL_TENSOR_EXACT_STRIDES = 1,
  FOVEAL_TENSOR_READ_ONLY = 2, /* Using it as an output is an error. */
} foveal_tensor_flag;

#define FOVEAL_MAX_RANK 4

/* A view of a buffer or, for foveal_run only, of host memory. */
typedef struct foveal_tensor {
  foveal_buffer* buffer;
  const void* host;      /* Written to if the tensor is an output. */
  uint64_t offset_bytes; /* Of the element whose indices are all 0. */
  foveal_dtype dtype;
  uint32_t rank;
  int64_t shape[FOVEAL_MAX_RANK];
  int64_t strides[FOVEAL_MAX_RANK]; /* In elements, of either sign. All zeros: dense, row-major. */
  uint32_t flags;                   /* foveal_tensor_flag bits */
  uint32_t reserved[5];             /* Zero. Operations embed this struct, so it cannot grow. */
} foveal_tensor;

/* ---- Operations ---- */

typedef FOVEAL_ENUM(foveal_operation_kind) {
  FOVEAL_OPERATION_NONE = 0,
  FOVEAL_OPERATION_ATTEND = 1,
  FOVEAL_OPERATION_MERGE = 2,
  FOVEAL_OPERATION_APPEND = 3,
  FOVEAL_OPERATION_NORM_ROTARY = 4,
  FOVEAL_OPERATION_ONNX_SPARSE_ATTENTION = 5, /* onnx.h has the ONNX operators. */
  FOVEAL_OPERATION_ONNX_GROUP_QUERY_ATTENTION = 6,
  FOVEAL_OPERATION_ONNX_ATTENTION = 7,
  FOVEAL_OPERATION_POOL = 8, /* top_k.h has this and the next four. */
  FOVEAL_OPERATION_SCORE = 9,
  FOVEAL_OPERATION_TOP_K = 10,
  FOVEAL_OPERATION_SELECT = 11,
  FOVEAL_OPERATION_QWEN_SPARSE = 12,
  FOVEAL_OPERATION_SUMMARIZE_MASK = 13,
  FOVEAL_OPERATION_COPY_ROWS = 14,
  FOVEAL_OPERATION_ONNX_MULTI_HEAD_ATTENTION = 15,
} foveal_operation_kind;

/* The first member of every operation. Its size lets the struct grow in later releases. */
typedef struct foveal_operation {
  foveal_operation_kind kind;
  uint32_t struct_size;
} foveal_operation;

typedef FOVEAL_ENUM(foveal_kernel) {
  FOVEAL_KERNEL_AUTO = 0,
  FOVEAL_KERNEL_PREFILL_MATRIX = 1,
  FOVEAL_KERNEL_PREFILL_MATRIX_SHARED = 2,
  FOVEAL_KERNEL_PREFILL_TILED = 3,
  FOVEAL_KERNEL_DECODE_MATRIX = 4,
  FOVEAL_KERNEL_DECODE_TILED = 5,
  FOVEAL_KERNEL_DECODE_SUBGROUP = 6,
  FOVEAL_KERNEL_PREFILL_MATRIX_TALL = 7,
  FOVEAL_KERNEL_PREFILL_DOT2 = 8,
} foveal_kernel;

/* Overrides of the planner, for tests and measurements. What cannot run is an error. */
typedef struct foveal_tuning {
  foveal_kernel kernel;
  uint32_t key_splits;
  const char* tunables; /* "name=value,...", with names that may change between releases. */
} foveal_tuning;

/* Where the queries sit among the keys, which matters to causal, window and ALiBi. */
typedef FOVEAL_ENUM(foveal_alignment) {
  FOVEAL_ALIGN_TO_LAST_KEY = 0, /* The last query sits at the last key. */
  FOVEAL_ALIGN_TO_OFFSET = 1,   /* The first query sits at query_offset or query_offsets. */
} foveal_alignment;

/* What a kernel sets in the status word when it meets a bad value that the host could not see. */
typedef FOVEAL_ENUM(foveal_fault) {
  FOVEAL_FAULT_KV_LENGTH = 1,        /* kv_lengths is out of range. */
  FOVEAL_FAULT_Q_LENGTH = 2,         /* q_lengths is out of range. */
  FOVEAL_FAULT_QUERY_OFFSET = 4,     /* A query offset is out of range. */
  FOVEAL_FAULT_Q_START = 8,          /* q_starts falls, or is out of range. */
  FOVEAL_FAULT_PAGE = 16,            /* The page table names no page of the pool. */
  FOVEAL_FAULT_ROTARY_POSITION = 32, /* A position is outside the rotary tables. */
  FOVEAL_FAULT_BLOCK_ROW = 64,       /* A block layout's row offsets are bad. */
  FOVEAL_FAULT_BLOCK_COLUMN = 128,   /* A block layout's column is bad. */
  FOVEAL_FAULT_INDEX = 256,          /* An index list names no key. */
  FOVEAL_FAULT_SCORE = 512,     /* An indexer's score, on its way to a selection, is not finite. */
  FOVEAL_FAULT_KV_START = 1024, /* kv_starts falls, or is out of range. */
  FOVEAL_FAULT_VISIBLE_KEYS = 2048, /* A query sees more than max_visible_keys. */
  FOVEAL_FAULT_MOVE = 4096,         /* A move of copy_rows is outside its cache. */
  FOVEAL_FAULT_NOT_FINITE = 8192,   /* A new key or value, for an ONNX cache of integers. */
} foveal_fault;

/* Says, for a person, what the bits of a status word mean; for zero the text is empty. It lasts
 * until this thread calls foveal_describe_faults again. */
FOVEAL_API foveal_status foveal_describe_faults(uint32_t faults, const char** text);

/* Channels of an int8 row that share a scale. */
#define FOVEAL_SCALE_GROUP 64

/* The blocks of keys that each block of queries sees, as compressed rows; see
 * docs/reference/blocks.md. Head h uses layout h mod NL. Off without row_offsets. */
typedef struct foveal_blocks {
  foveal_tensor row_offsets; /* i32 [NL, block rows + 1] */
  foveal_tensor columns;     /* i32 [NL, max_nnz] */
  uint32_t block_size;       /* 16, 32, 64 or 128 */
  uint32_t reserved[3];      /* Zero. */
} foveal_blocks;

/* A query at position p sees the keys from p - left to p + right. -1 is no limit. */
typedef struct foveal_two_sided_window {
  bool enabled;
  int64_t left;
  int64_t right;
} foveal_two_sided_window;

/* Attention of q over k and v, into out.
 *
 * B batch, H query heads, Hkv KV heads, S queries, L keys, D and Dv head sizes.
 *
 * docs/reference/caches.md describes the kinds of cache, and packed batches. With q_starts, a
 * tensor that is [B, heads, S, ...] below is [tokens, heads, ...] instead. */
typedef struct foveal_attend {
  foveal_operation operation; /* FOVEAL_ATTEND */
  foveal_tensor q;            /* [B, H, S, D] */
  foveal_tensor k;            /* [B, Hkv, L, D] */
  foveal_tensor v;            /* [B, Hkv, L, Dv]. k and v may each have any foveal_format. */
  foveal_tensor out;          /* [B, H, S, Dv] */

  /* The rest is optional. */
  foveal_tensor lse; /* Output: the log-sum-exp, f32 [B, H, S]. */
  float scale;       /* 0 is 1 / sqrt(D). For equal weights pass FLT_MIN. */
  float softcap;
  bool causal;
  int64_t window; /* Keys that a query sees, its own included. Needs causal. */
  foveal_alignment alignment;
  int64_t query_offset;
  foveal_tensor query_offsets; /* i32 [B] */
  foveal_tensor mask;          /* bool or additive; [B, H, S, L], or one that repeats to that */
  foveal_tensor alibi_slopes;  /* [H] */
  foveal_tensor sinks;         /* [H] */
  foveal_tensor gate;          /* [B, H, S, Dv] */
  foveal_blocks blocks;        /* Hides the blocks that it does not list. */
  foveal_tensor indices;       /* i32 [B, 1 or Hkv, S, K]: the only keys to see; -1 is none. */
  foveal_tensor kv_lengths;    /* i32 [B] */
  foveal_tensor q_lengths;     /* i32 [B] */
  foveal_tensor q_starts;      /* i32 [B + 1]: sequence b has the tokens from [b] up to [b + 1]. */
  foveal_tensor k_scales;      /* If k's format has them; see foveal_scales. */
  foveal_tensor v_scales;      /* The same for v. */
  foveal_tensor page_table;    /* i32 [B, max_pages]; k and v are [pages, Hkv, page_size, D]. */
  bool ring;                   /* Position j is in slot j mod L. Needs a window and kv_lengths. */
  foveal_tensor status;        /* i32 [1]. Kernels add foveal_fault bits and never clear them. */
  bool round_cache_to_f16;     /* Lets f32 or ggml's blocks be rounded, which is faster. */
  bool batch_invariant; /* A sequence's bits depend on no other sequence, and on no padding. */
  foveal_tuning tuning;
  /* Only -inf hides a key, as in ONNX. Without it the mask's lowest finite value does too. */
  bool adds_lowest_mask_value;
  foveal_two_sided_window two_sided_window; /* In the place of `window`. It needs no causal. */
  foveal_tensor key_ranges;   /* i32 [B or 1, S, 2]: each query sees only begin <= j < end. */
  foveal_tensor kv_starts;    /* i32 [B + 1], like q_starts. k and v are [tokens, Hkv, ...]. */
  foveal_tensor mask_factors; /* [H]: multiplies an additive mask. */
  foveal_tensor mask_summary; /* From foveal_summarize_mask. Without it the call makes its own. */
  /* A promise that the mask shows no query more keys, which makes a sparse one faster. A prepared
   * call that gives it needs a status. */
  int64_t max_visible_keys;
  /* A promise that the mask hides each key whose page is not in the pool. That is then no fault. */
  bool masks_missing_pages;
} foveal_attend;
#define FOVEAL_ATTEND {FOVEAL_OPERATION_ATTEND, sizeof(foveal_attend)}

/* The queries and the keys of a mask that one element of its summary covers. */
#define FOVEAL_SUMMARY_QUERIES 4
#define FOVEAL_SUMMARY_KEYS 1024

/* Finds the blocks that a mask hides, and those that it leaves as they are, once for all the calls
 * that use it. The meaning of the bits may change between releases. */
typedef struct foveal_summarize_mask {
  foveal_operation operation; /* FOVEAL_SUMMARIZE_MASK */
  foveal_tensor mask;         /* [B, H, S, L], or the last axes of that */
  foveal_tensor summary;      /* i32 [B, H, ceil(S / 4), ceil(L / 1024)] */

  /* The rest is optional. */
  bool packed;                 /* The mask is [S, H, L], for calls with q_starts. */
  bool adds_lowest_mask_value; /* As in those calls. */
} foveal_summarize_mask;
#define FOVEAL_SUMMARIZE_MASK {FOVEAL_OPERATION_SUMMARIZE_MASK, sizeof(foveal_summarize_mask)}

/* Combines the results of attention over disjoint sets of keys. Packed ones are [tokens, H, Dv],
 * with log-sum-exps of [tokens, H]. */
typedef struct foveal_merge {
  foveal_operation operation; /* FOVEAL_MERGE */
  uint32_t part_count;
  const foveal_tensor* outputs; /* part_count of [B, H, S, Dv] */
  const foveal_tensor* lses;    /* part_count of f32 [B, H, S] */
  foveal_tensor out;            /* [B, H, S, Dv] */
  foveal_tensor lse;            /* Optional: f32 [B, H, S] */
} foveal_merge;
#define FOVEAL_MERGE {FOVEAL_OPERATION_MERGE, sizeof(foveal_merge)}

/* x * weight / sqrt(mean(x^2) + eps) over each head. Off without a weight. */
typedef struct foveal_rms_norm {
  foveal_tensor weight; /* [D] */
  float eps;            /* 0 is 1e-6. For none pass FLT_MIN. */
  uint32_t reserved[3]; /* Zero. */
} foveal_rms_norm;

/* Rotates the first R channels of each head in pairs. Off without tables. */
typedef struct foveal_rotary {
  foveal_tensor cos;       /* [positions, R / 2] */
  foveal_tensor sin;       /* [positions, R / 2] */
  foveal_tensor positions; /* Optional: i32 [B or 1, S], each token's row of the tables. */
  bool interleaved;        /* Pairs are (2i, 2i + 1), not (i, i + R / 2). */
  /* With these, positions may be [3, B or 1, S], for time, height and width. The last pairs go by
   * the width, those before them by the height, and the rest by time. */
  uint32_t height_pairs;
  uint32_t width_pairs;
  bool interleaved_axes; /* Instead the pairs take turns, while height and width have any left. */
  uint8_t reserved[3];   /* Zero. */
} foveal_rotary;

/* Norm, rotary, conversion and the write to a cache, in one pass. Row s of sequence b goes to
 * position kv_lengths[b] - q_lengths[b] + s. Members named as in foveal_attend mean the same. */
typedef struct foveal_append {
  foveal_operation operation; /* FOVEAL_APPEND */
  foveal_tensor k;            /* [B, Hkv, S, D] */
  foveal_tensor v;            /* [B, Hkv, S, Dv]. Leave it and v_cache out if V is a part of K. */
  foveal_tensor k_cache;      /* [B, Hkv, capacity, D] */
  foveal_tensor v_cache;      /* [B, Hkv, capacity, Dv] */

  /* The rest is optional. */
  foveal_tensor kv_lengths; /* The totals after this step. Without it the cache starts empty. */
  foveal_tensor q_lengths;
  foveal_tensor q_starts;
  foveal_tensor k_scales;
  foveal_tensor v_scales;
  foveal_tensor page_table;
  bool ring;
  foveal_rms_norm k_norm;
  foveal_rotary rotary;
  foveal_tensor q;     /* [B, H, S, D]: queries that get their norm and rotary in the same pass. */
  foveal_tensor q_out; /* Of q's shape. It may be q itself. */
  foveal_rms_norm q_norm;
  foveal_tensor status;
} foveal_append;
#define FOVEAL_APPEND {FOVEAL_OPERATION_APPEND, sizeof(foveal_append)}

/* What foveal_append does to its queries, alone. */
typedef struct foveal_norm_rotary {
  foveal_operation operation; /* FOVEAL_NORM_ROTARY */
  foveal_tensor x;            /* [B, H, S, D] */
  foveal_tensor out;          /* Of x's shape. It may be x itself. */

  /* The rest is optional. */
  foveal_rms_norm norm;
  foveal_rotary rotary;
  foveal_tensor kv_lengths;
  foveal_tensor q_lengths;
  foveal_tensor q_starts;
  foveal_tensor status;
} foveal_norm_rotary;
#define FOVEAL_NORM_ROTARY {FOVEAL_OPERATION_NORM_ROTARY, sizeof(foveal_norm_rotary)}

/* The members of foveal_attend that describe a cache. v is optional. */
typedef struct foveal_cache_view {
  foveal_tensor k;
  foveal_tensor v;
  foveal_tensor k_scales; /* Only those of FOVEAL_SCALES_PER_ROW, as the others are not copied. */
  foveal_tensor v_scales;
  foveal_tensor page_table;
  bool ring;
  uint32_t reserved[3]; /* Zero. */
} foveal_cache_view;

/* Copies runs of rows, with all their heads and scales, within a cache or to another of the same
 * formats. All are read before any is written. Without a page table, a pool's pages are sequences.
 */
typedef struct foveal_copy_rows {
  foveal_operation operation; /* FOVEAL_COPY_ROWS */
  foveal_cache_view source;
  /* i32 [N, 4]: the source's sequence and position, then the destination's. A move that starts with
   * -1 is padding. */
  foveal_tensor moves;

  /* The rest is optional. */
  foveal_cache_view destination; /* By default the source. */
  int64_t rows;                  /* Of each move; 0 is 1. */
  foveal_tensor status;
} foveal_copy_rows;
#define FOVEAL_COPY_ROWS {FOVEAL_OPERATION_COPY_ROWS, sizeof(foveal_copy_rows)}

/* ---- Building block layouts ---- */

typedef struct foveal_block_layout foveal_block_layout;

/* Layout y keeps block (r, c) if c <= r, and r - c < local_blocks or stride divides
 * c + 1 + y * max(1, stride / layouts). */
typedef struct foveal_local_strided {
  uint32_t struct_size; /* sizeof(foveal_local_strided) */
  uint32_t block_size;
  int64_t length; /* The tokens to cover. */
  int64_t local_blocks;
  int64_t stride;  /* 0 keeps only the local blocks. */
  int64_t layouts; /* 0 is 1. */
} foveal_local_strided;

/* mask is bool [NL, block rows, block columns], or the last two, in host memory. */
FOVEAL_API foveal_status foveal_block_layout_from_mask(const foveal_tensor* mask,
                                                       uint32_t block_size,
                                                       foveal_block_layout** layout);
FOVEAL_API foveal_status foveal_block_layout_local_strided(const foveal_local_strided* recipe,
                                                           foveal_block_layout** layout);
/* Dense tensors in host memory, which last as long as the layout. */
FOVEAL_API const foveal_blocks* foveal_block_layout_blocks(const foveal_block_layout* layout);
FOVEAL_API void foveal_release_block_layout(foveal_block_layout* layout);

/* ---- One call ---- */

/* Runs an operation and waits for it. Tensors may be in host memory or in buffers, in any mix.
 * The CPU works on host memory where it lies. After a failure other than
 * FOVEAL_ERROR_INTERRUPTED, outputs in host memory are untouched. */
FOVEAL_API foveal_status foveal_run(foveal_device* device, const foveal_operation* operation);

/* Says, for a person, which kernels would run and why. The first line is a summary. The tensors
 * need no memory. The text lasts until this thread calls foveal_explain again. */
FOVEAL_API foveal_status foveal_explain(foveal_device* device, const foveal_operation* operation,
                                        const char** text);

/* FOVEAL_OK if the device can run a call, and else the error that running it would give, with the
 * reason in foveal_last_error. It compiles nothing, and the tensors need no memory. */
FOVEAL_API foveal_status foveal_can_run(foveal_device* device, const foveal_operation* operation);

/* ---- Graphs ---- */

typedef struct foveal_graph foveal_graph;

/* A list of calls that is replayed as a whole, and reports faults as foveal_run does. */
FOVEAL_API foveal_status foveal_create_graph(foveal_device* device, foveal_graph** graph);
/* Adds a call, and does not run it. Its outputs have to be in buffers. An input in host memory is
 * copied now, and is a constant of the graph. */
FOVEAL_API foveal_status foveal_capture(foveal_graph* graph, const foveal_operation* call);
/* Runs the calls on what their buffers hold by now, and waits. */
FOVEAL_API foveal_status foveal_replay(foveal_graph* graph);
FOVEAL_API void foveal_release_graph(foveal_graph* graph);

/* ---- Three steps ---- */

typedef struct foveal_prepared foveal_prepared;
typedef struct foveal_binding foveal_binding;
typedef struct foveal_recording foveal_recording;

/* Compiles for every call like `signature`: the same dtypes, heads, head sizes and optional
 * tensors; at most its batch, queries and keys; q, k, v and out aligned as well. The tensors need
 * no memory. On WebGPU, kernels also depend on which tensors share a buffer with an output, and on
 * whether they lie within 256 bytes of each other there; if a call differs in that, bind compiles.
 */
FOVEAL_API foveal_status foveal_prepare(foveal_device* device, const foveal_operation* signature,
                                        foveal_prepared** prepared);
/* Enough for any of those calls. Calls that run one after another can share their scratch. */
FOVEAL_API uint64_t foveal_scratch_bytes(const foveal_prepared* prepared);
FOVEAL_API void foveal_release_prepared(foveal_prepared* prepared);

/* Ties one call's tensors and parameters to a prepared operation. The scratch offset is a multiple
 * of 16; scratch may be NULL if none is needed. */
FOVEAL_API foveal_status foveal_bind(const foveal_prepared* prepared, const foveal_operation* call,
                                     foveal_buffer* scratch, uint64_t scratch_offset_bytes,
                                     foveal_binding** binding);
/* The pieces of bounded work that the call can be submitted in; see slice_seconds. */
FOVEAL_API uint32_t foveal_slice_count(const foveal_binding* binding);
FOVEAL_API void foveal_release_binding(foveal_binding* binding);

/* A list of calls for the device's own queue. Each call sees the results of those before it. */
FOVEAL_API foveal_status foveal_create_recording(foveal_device* device,
                                                 foveal_recording** recording);
FOVEAL_API foveal_status foveal_record(foveal_recording* recording, const foveal_binding* binding);
/* Runs the calls, in as many submissions as slice_seconds asks for, and waits; it can be repeated.
 * device_seconds, if not NULL, gets the time that they took on the device. */
FOVEAL_API foveal_status foveal_run_recording(foveal_recording* recording, double* device_seconds);
/* Empties it, to be filled again. */
FOVEAL_API foveal_status foveal_reset_recording(foveal_recording* recording);
FOVEAL_API void foveal_release_recording(foveal_recording* recording);

/* ---- A KV cache that keeps its own memory and lengths ---- */

typedef struct foveal_kv_cache foveal_kv_cache;

typedef struct foveal_kv_cache_options {
  uint32_t struct_size; /* sizeof(foveal_kv_cache_options) */
  int64_t batch;
  int64_t kv_heads;
  int64_t capacity;
  int64_t head_dim;
  int64_t value_dim;        /* 0 is the head_dim. */
  foveal_dtype dtype;       /* Any format that can be appended to; none is f16. */
  int64_t window;           /* Makes it a ring, for causal attention with at most this window. */
  foveal_dtype value_dtype; /* None is the dtype. */
} foveal_kv_cache_options;

/* Its calls run like foveal_run. One that fails leaves the lengths and their keys as they were. */
FOVEAL_API foveal_status foveal_create_kv_cache(foveal_device* device,
                                                const foveal_kv_cache_options* options,
                                                foveal_kv_cache** cache);
/* The cache fills in the members that describe it, and kv_lengths; leave those zero. q_lengths,
 * q_starts and rotary positions have to be in host memory. */
FOVEAL_API foveal_status foveal_kv_cache_append(foveal_kv_cache* cache, const foveal_append* step);
/* Likewise. The queries of the step just appended get its q_lengths by default; see
 * docs/reference/caches.md. norm and rotary, for q, may be NULL. */
FOVEAL_API foveal_status foveal_kv_cache_attend(foveal_kv_cache* cache, const foveal_attend* call,
                                                const foveal_rms_norm* norm,
                                                const foveal_rotary* rotary);
/* The same, as if each sequence began at first_key: masks, ranges, indices and query offsets count
 * from there. Not for a ring. */
FOVEAL_API foveal_status foveal_kv_cache_attend_from(foveal_kv_cache* cache, int64_t first_key,
                                                     const foveal_attend* call,
                                                     const foveal_rms_norm* norm,
                                                     const foveal_rotary* rotary);
/* Here and in the next two functions, count is the length of the array, and has to be the batch. */
FOVEAL_API foveal_status foveal_kv_cache_lengths(const foveal_kv_cache* cache, int32_t* lengths,
                                                 uint64_t count);
FOVEAL_API foveal_status foveal_kv_cache_truncate(foveal_kv_cache* cache, const int32_t* lengths,
                                                  uint64_t count);
/* Sequence b becomes a copy of what sequence entries[b] was. */
FOVEAL_API foveal_status foveal_kv_cache_reorder(foveal_kv_cache* cache, const int32_t* entries,
                                                 uint64_t count);
/* Fills two float tensors in host memory, [B, Hkv, capacity, D] and [B, Hkv, capacity, Dv], slot
 * by slot. Slots without a key read as zero. */
FOVEAL_API foveal_status foveal_kv_cache_read(const foveal_kv_cache* cache, const foveal_tensor* k,
                                              const foveal_tensor* v);
/* Set options->struct_size before the call. */
FOVEAL_API foveal_status foveal_describe_kv_cache(const foveal_kv_cache* cache,
                                                  foveal_kv_cache_options* options);
/* Moves the keys to new memory with at least as many slots. */
FOVEAL_API foveal_status foveal_kv_cache_grow(foveal_kv_cache* cache, int64_t capacity);
/* A new cache on the same device, whose sequence b has the keys of sequence entries[b] from
 * first_key on. If sequences is NULL, it has them all. A capacity of 0 is the same one. */
FOVEAL_API foveal_status foveal_copy_kv_cache(const foveal_kv_cache* cache, const int32_t* entries,
                                              uint64_t count, int64_t first_key, int64_t capacity,
                                              foveal_kv_cache** copy);
/* A safetensors file, which is written whole or not at all. Any device can load it. */
FOVEAL_API foveal_status foveal_save_kv_cache(const foveal_kv_cache* cache, const char* path);
FOVEAL_API foveal_status foveal_load_kv_cache(foveal_device* device, const char* path,
                                              foveal_kv_cache** cache);
/* The same file in memory. *size_bytes is the room there, and becomes the file's size. With bytes
 * of NULL, only that is found. */
FOVEAL_API foveal_status foveal_serialize_kv_cache(const foveal_kv_cache* cache, void* bytes,
                                                   uint64_t* size_bytes);
FOVEAL_API foveal_status foveal_deserialize_kv_cache(foveal_device* device, const void* bytes,
                                                     uint64_t size_bytes, foveal_kv_cache** cache);
FOVEAL_API void foveal_release_kv_cache(foveal_kv_cache* cache);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*,performance-enum-size,readability-identifier-naming) */

#endif
