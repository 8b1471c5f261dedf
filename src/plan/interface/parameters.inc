// The kernels' parameter blocks, in the syntax that C++ and GLSL have in common, which the build
// rewrites as WGSL. To lie alike in all three, a struct starts with its structs, then its uvec2s,
// and is a multiple of 16 bytes long.

const uint FORMAT_NONE = 0;
const uint FORMAT_F32 = 1;
const uint FORMAT_F16 = 2;
const uint FORMAT_BF16 = 3;
const uint FORMAT_I32 = 4;
const uint FORMAT_BOOL = 5;
const uint FORMAT_I8 = 6;
const uint FORMAT_I64 = 7;
const uint FORMAT_F8_E4M3 = 9;
// Integers with no scales of their own; see core::Append.
const uint FORMAT_PLAIN_I8 = 128;
const uint FORMAT_PLAIN_I4 = 129;
// A format of blocks adds its core::BlockCoding to its dtype, so kernels need no list of them.
const uint FORMAT_QUANT_BITS_UNIT = 256;
const uint FORMAT_ZERO_POINT_UNIT = 4096;
const uint FORMAT_HAS_MINIMUM = 131072;
const uint FORMAT_HAS_LEVELS = 262144;

const uint BLOCK_CHANNELS = 32;
const uint SCALE_GROUP = 64;  // Of int8.

const uint SLOTS_IN_ORDER = 0;
const uint SLOTS_IN_RING = 1;
const uint SLOTS_IN_PAGES = 2;

const uint PATTERN_RANGE = 0;
const uint PATTERN_BLOCKS = 1;
const uint PATTERN_INDICES = 2;
const uint PATTERN_MASK = 3;

// A mask's summary; see core/mask.hpp.
const uint SUMMARY_QUERIES = 4;
const uint SUMMARY_BLOCKS = 16;
const uint SUMMARY_BLOCK_KEYS = 64;
// In an index list that was made from a mask: the mask also adds to this key's score.
const uint NEEDS_MASK = 1073741824;

const uint FAULT_KV_LENGTH = 1;
const uint FAULT_Q_LENGTH = 2;
const uint FAULT_QUERY_OFFSET = 4;
const uint FAULT_Q_START = 8;
const uint FAULT_PAGE = 16;
const uint FAULT_ROTARY_POSITION = 32;
const uint FAULT_BLOCK_ROW = 64;
const uint FAULT_BLOCK_COLUMN = 128;
const uint FAULT_INDEX = 256;
const uint FAULT_SCORE = 512;
const uint FAULT_KV_START = 1024;
const uint FAULT_VISIBLE_KEYS = 2048;
const uint FAULT_MOVE = 4096;
const uint FAULT_NOT_FINITE = 8192;

const int MAX_POSITION = 268435456;
const uint MAX_MERGE_PARTS = 128;

// Every tensor has the axes [sequence, head, token, channel]. Addresses and strides are 64-bit
// numbers of bytes, low word first. On WebGPU an address is an offset into a binding, then that
// binding.
struct TensorView {
  uvec2 address;
  uvec2 sequence_stride;
  uvec2 head_stride;
  uvec2 token_stride;
  uvec2 channel_stride;
  uint format;      // FORMAT_NONE if the tensor is not given
  uint vectorized;  // Rows can be moved a chunk at a time.
};

// An i32 for each sequence.
struct NumbersView {
  uvec2 address;
  uvec2 sequence_stride;
};

// A grid too large for one dispatch is cut into several, each with its own origin.
struct GridOrigin {
  uint x;
  uint y;
  uint z;
  uint zero;  // One that no compiler can fold away.
};

// For dividing numbers below 2^31 with a multiplication, which takes a tenth of the time.
struct Divisor {
  uint value;
  uint multiplier;
  uint shift;
  uint unused;
};

struct BatchSizes {
  uint sequences;
  uint tokens;  // On the token axis: of one padded sequence, or of all packed ones.
  uint most_sequence_tokens;
  uint short_sequence_tokens;  // The most that a short sequence has.
};

struct SlotMap {
  Divisor ring_slots;
  NumbersView page_table;
  uvec2 page_table_stride;  // From one of a sequence's pages to the next.
  uint page_bits;
  uint pages;
};

struct BlockSizes {
  Divisor layouts;
  Divisor groups_per_kv_head;
  uint size_bits;
  uint rows;
  uint columns;
  uint most_listed;
};

struct ListSizes {
  uint indices;
  uint group_heads;  // Without the padding.
  uint fixed_share;  // If not 0, each split but the last has so many indices, however long the list.
  uint unused;
};

struct MaskSizes {
  Divisor sequences;  // After which the mask repeats,
  Divisor heads;    // and here too.
  uvec2 unused;
  uint tile_heads;  // Those of a tile that may have rows of their own in the summary.
  uint max_visible_keys;
};

struct AttendSizes {
  Divisor group_size;  // The rows of a token: query heads that share their tiles, and any padding.
  Divisor key_splits;
  uint q_heads;  // Whose splits are reduced.
  uint q_length;  // The tokens of a sequence that the grid covers.
  uint kv_length;
  uint row_tiles;
};

const uint HAS_KEY_RANGES = 1;
const uint HAS_QUERY_OFFSET = 2;
const uint HAS_QUERY_OFFSETS = 4;
const uint HAS_KV_LENGTHS = 8;
const uint HAS_Q_LENGTHS = 16;
const uint HAS_LSE = 32;
const uint HAS_SINKS = 64;
const uint HAS_GATE = 128;
const uint HAS_MASK_SUMMARY = 256;
const uint HAS_ALIBI = 512;
const uint HAS_STATUS = 1024;
const uint HAS_Q_STARTS = 2048;
const uint SKIPS_SHORT_SEQUENCES = 4096;
const uint SKIPS_LONG_SEQUENCES = 8192;
const uint HAS_PACKED_GRID = 16384;  // It runs along the packed tokens, not over the sequences.
const uint HAS_PACKED_PARTIALS = 32768;
const uint HAS_ROTARY_POSITIONS = 65536;
const uint IS_INTERLEAVED = 131072;
const uint WRITES_UNSEEN = 262144;  // As -inf.
const uint FILLS_BUDGET = 524288;
const uint WRITES_CANDIDATES = 1048576;
const uint READS_CANDIDATES = 2097152;
const uint REDUCES_OWN_SPLITS = 4194304;
const uint ADDS_LOWEST_MASK_VALUE = 8388608;
const uint HAS_KV_STARTS = 16777216;
const uint HAS_MASK_FACTORS = 33554432;
const uint LISTS_COME_FROM_MASK = 67108864;
const uint SPLITS_BY_POSITION = 134217728;  // Not by what the mask shows.
const uint HAS_PRODUCT_OFFSETS = 268435456;
const uint CHANGES_BASIS = 536870912;
const uint INTERLEAVES_AXES = 1073741824;
const uint MASKS_MISSING_PAGES = 2147483648u;

// The splits that a thread fetches at once, in reduce_splits and in the last split of a tile.
const uint REDUCTION_PASS_FETCHES = 4;
const uint FUSED_REDUCTION_FETCHES = 8;

struct AttendOptions {
  uint flags;
  float scale;
  float softcap;
  int window_left;
  int window_right;
  int query_offset;
  uint min_split_keys;
  uint reduction_lane_bits;  // Two to this many threads share the splits of one output chunk.
};

// A short kernel waits for each line of this block that it touches. So the first 256 bytes have all
// that leads to the keys, and the flags say which of the rest to look at.
struct AttendParameters {
  GridOrigin origin;
  AttendSizes sizes;
  AttendOptions options;
  NumbersView kv_lengths;
  TensorView k;
  TensorView v;
  SlotMap slots;
  TensorView q;
  TensorView partial_values;      // The channel stride leads to the next split,
  TensorView partial_statistics;  // here too.
  NumbersView counters;           // With REDUCES_OWN_SPLITS: the finished splits of each tile.
  TensorView destination;
  TensorView k_scales;
  TensorView v_scales;
  ListSizes lists;
  TensorView indices;
  BlockSizes blocks;
  TensorView row_offsets;
  TensorView columns;
  BatchSizes batch;
  NumbersView q_starts;
  NumbersView q_lengths;
  NumbersView query_offsets;
  TensorView lse;
  TensorView sinks;
  TensorView gate;
  TensorView alibi_slopes;
  TensorView status;
  MaskSizes masks;
  TensorView mask_summary;
  TensorView mask;
  TensorView mask_factors;
  TensorView key_ranges;
  TensorView product_offsets;
  Divisor kv_group;  // The query heads of a KV head.
  NumbersView kv_starts;
  uvec2 unused;
  uint packed_keys;        // With kv_starts: of all sequences.
  uint first_value_chunk;  // With VALUES_IN_KEYS: where V starts in a row of K.
};

struct SummaryOptions {
  uint flags;
  uint queries;
  uint keys;
  uint unused;
};

struct SummaryParameters {
  GridOrigin origin;
  SummaryOptions options;
  Divisor row_words;
  TensorView mask;
  TensorView summary;
};

// The way of q, k or v through `append`.
struct RowStream {
  TensorView source;
  TensorView destination;
  TensorView scales;
  TensorView norm_weight;
  Divisor heads;
  uint channels;
  uint rotated_pairs;
  float eps;
  uint first_workgroup;
};

const uint Q_STREAM = 0;
const uint K_STREAM = 1;
const uint V_STREAM = 2;

struct AppendOptions {
  uint flags;
  uint most_keys;
  uint first_table_position;
  uint table_rows;
};

// The pairs that rotate by a token's height, and by its width.
struct RotaryAxes {
  uint height_pairs;
  uint width_pairs;
  uint unused_0;
  uint unused_1;
};

// See core::BasisChange.
struct BasisChange {
  TensorView centers;
  TensorView product_offsets;
  Divisor heads_per_center;
  uint centered_stream;
  uint rotated_streams;  // A bit for each.
  uint rotated_chunks;
  uint unused;
};

// See core::ChannelTerms.
struct ChannelTerms {
  TensorView values;
  Divisor group_heads;
};

const uint TERMS_ARE_BIASES = 1;
const uint TERMS_ARE_SCALES = 2;

struct AppendParameters {
  GridOrigin origin;
  AppendOptions options;
  BatchSizes batch;
  SlotMap slots;
  RowStream streams[3];
  NumbersView kv_lengths;
  NumbersView q_lengths;
  NumbersView q_starts;
  TensorView cosines;
  TensorView sines;
  TensorView positions;
  TensorView status;
  RotaryAxes axes;
  BasisChange basis;
  ChannelTerms terms[3];
};

// K, V or their scales, on the way between a cache and the scratch.
struct CopiedPart {
  TensorView cached;  // It is vectorized if its rows are whole, aligned words.
  TensorView staged;
  Divisor row_words;
  uint row_bytes;
  uint element_bytes;
  uint first_workgroup;
  uint unused;
};

const uint COPIED_PARTS = 4;

struct CopyOptions {
  uint flags;
  uint rows;
  uint sequences;
  uint last_start;  // The last position at which a move's rows fit.
};

struct CopyParameters {
  GridOrigin origin;
  CopyOptions options;
  Divisor heads;
  SlotMap slots;
  CopiedPart parts[COPIED_PARTS];
  TensorView moves;
  TensorView found;  // A word for each row of a move: whether its source exists.
  TensorView status;
};

struct PoolParameters {
  GridOrigin origin;
  AppendOptions options;
  Divisor block_size;
  Divisor slots;
  RowStream stream;
  NumbersView kv_lengths;
  NumbersView q_lengths;
  TensorView cosines;
  TensorView sines;
  TensorView positions;
  TensorView status;
  RotaryAxes axes;
  uint new_tokens;
  uint keys;  // Without kv_lengths.
  uvec2 unused;
};

struct SelectOptions {
  uint flags;
  uint heads;
  uint chosen_blocks;
  uint run_tokens;  // That a workgroup scores.
};

// A pass has a tile of the queries, and its tensors start there.
struct SelectSizes {
  Divisor block_size;
  Divisor splits;
  uint blocks;
  uint tokens;  // Of the whole call.
  uint first_token;
  uint tile_tokens;
};

struct SelectParameters {
  GridOrigin origin;
  SelectOptions options;
  SelectSizes sizes;
  NumbersView kv_lengths;
  NumbersView q_lengths;
  TensorView scores;
  TensorView q;
  TensorView k;
  TensorView weights;
  TensorView candidate_scores;
  TensorView candidate_blocks;
  TensorView indices;
  TensorView status;
};

const uint SCORED_HEADS = 4;  // At a time, in score_tiled.
const uint DIGIT_BITS = 11;   // In top_k.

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

const uint MAX_COUNTS = 6;

// See core/recount.hpp.
struct Count {
  TensorView source;
  TensorView destination;
  Divisor tokens;
  uint size;
  int least_valid;
  int most_valid;
  int addend;
  int step;
  int least_kept;
  int most_kept;
  uint unused;
};

struct RecountParameters {
  GridOrigin origin;
  Count counts[MAX_COUNTS];
};

const uint CENTER_SAMPLES = 32;

struct CenterSizes {
  uint flags;
  uint tokens;
  uint channels;
  uint unused;
};

struct CenterParameters {
  GridOrigin origin;
  CenterSizes options;
  TensorView new_keys;
  TensorView centers;
  NumbersView kv_lengths;
  NumbersView q_lengths;
};

const uint PROBED_ELEMENTS = 16;  // The most that a lane reports of one matrix.

struct ProbeParameters {
  GridOrigin origin;
  TensorView report;
};
