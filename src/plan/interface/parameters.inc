// The kernels' parameter blocks, in the syntax that C++ and GLSL have in common. To lie alike under
// std140, a struct starts with its structs, then its uvec2s, and is a multiple of 16 bytes long.

const uint FORMAT_NONE = 0;
const uint FORMAT_F32 = 1;
const uint FORMAT_F16 = 2;
const uint FORMAT_BF16 = 3;
const uint FORMAT_I32 = 4;
const uint FORMAT_BOOL = 5;

const uint FAULT_KV_LENGTH = 1;
const uint FAULT_Q_LENGTH = 2;
const uint FAULT_QUERY_OFFSET = 4;

const int MAX_POSITION = 268435456;
const uint MAX_MERGE_PARTS = 128;

// Every tensor has the axes [entry, head, token, channel]. Addresses and strides are 64-bit numbers
// of bytes, low word first.
struct TensorView {
  uvec2 address;
  uvec2 entry_stride;
  uvec2 head_stride;
  uvec2 token_stride;
  uvec2 channel_stride;
  uint format;      // FORMAT_NONE if the tensor is not given
  uint vectorized;  // Rows can be moved 16 bytes at a time.
};

// A grid too large for one dispatch is cut into several, each with its own origin.
struct GridOrigin {
  uint x;
  uint y;
  uint z;
  uint unused;
};

struct AttendSizes {
  uint q_heads;
  uint group_size;  // query heads for each KV head
  uint q_length;
  uint kv_length;
  uint row_tiles;
  uint key_splits;
  uint min_split_keys;
  uint join_lanes;  // threads that share the splits of one output chunk
};

struct AttendOptions {
  float scale;
  float softcap;
  uint causal;
  int window;
  uint aligns_to_offset;
  int query_offset;
  uint unused_0;
  uint unused_1;
};

struct AttendParameters {
  GridOrigin origin;
  AttendSizes sizes;
  AttendOptions options;
  TensorView kv_lengths;
  TensorView q_lengths;
  TensorView query_offsets;
  TensorView k;
  TensorView v;
  TensorView q;
  TensorView partial_values;      // The channel stride leads to the next split,
  TensorView partial_statistics;  // here too.
  TensorView destination;
  TensorView lse;
  TensorView sinks;
  TensorView gate;
  TensorView mask;
  TensorView alibi_slopes;
  TensorView status;
};

struct MergePart {
  TensorView values;
  TensorView lse;
};

struct MergeParameters {
  GridOrigin origin;
  MergePart result;
  uint part_count;
  uint q_length;
  uint value_dim;
  uint unused;
  MergePart parts[MAX_MERGE_PARTS];
};

struct ProbeParameters {
  GridOrigin origin;
  TensorView report;
};
