// The best blocks of a row of scores, in order, as a list of their tokens.
//
// Grid: x is the split, y the token, z the sequence. Scores become integers of the same
// order. Histograms find the digits of the last one to take, and prefix sums give each taken one
// its place, so no atomic decides an order. A long row is split: each split leaves its own best as
// candidates, and a second pass picks among those. Exact.
#version 460
#extension GL_GOOGLE_include_directive : require
#include "parts/prelude.glsl"

#include "parts/indexer.glsl"
#include "parts/prefix_sum.glsl"

const uint DIGITS = 1u << DIGIT_BITS;
const uint THREAD_DIGITS = DIGITS / WORKGROUP_THREADS;
const uint RUN_CHUNKS = 4;  // A thread fetches 32 scores at a time.

// Followed by the three numbers of a verdict. Once the cut is found, it lines up what is taken.
shared uint histogram[4 * ROW_TILE_VECTORS];

uint sequence, token;
// The scores to choose from. `begin` is a multiple of 8.
TensorView source;
uint begin, end, source_length;

// NaN is last, and the two zeros are one.
uint rank_of(float score) {
  uint bits = floatBitsToUint(score), magnitude = bits & 0x7fffffffu;
  uint rank = bits == magnitude ? 0x80000000u + magnitude : 0x80000000u - magnitude;
  return magnitude > 0x7f800000u ? 0 : rank;
}

// Of the chunks from `first` on that are `step` apart. Past the end, they mean nothing.
void fetch_ranks(uint first, uint step, out uint ranks[RUN_CHUNKS * 8]) {
  Address row = row_address(source, sequence, 0, token);
  RowFormat form = row_format(source, source_length);
  Chunk chunks[RUN_CHUNKS];
  uint last = (end - 1) / 8;
  if (form.vectorized && form.format == FORMAT_F32) {
    RowFormat usual = RowFormat(FORMAT_F32, true, source_length, uvec2(4, 0));
    UNROLLED(i, RUN_CHUNKS) chunks[i] = load_chunk(row, usual, min(first + i * step, last));
  } else {
    UNROLLED(i, RUN_CHUNKS) chunks[i] = load_chunk(row, form, min(first + i * step, last));
  }
  UNROLLED(i, RUN_CHUNKS) {
    float scores[8] = elements_of(chunks[i]);
    UNROLLED(j, 8) ranks[8 * i + j] = rank_of(scores[j]);
  }
}

// A score is taken if its rank's bits under `mask` are above `bits`. So are the first `ties` of
// those where they are equal.
struct Cut {
  uint bits;
  uint mask;
  uint ties;
};

void count_digits(Cut cut, uint shift) {
  UNROLLED(i, THREAD_DIGITS) histogram[i * WORKGROUP_THREADS + gl_LocalInvocationIndex] = 0;
  barrier();
  [[dont_unroll]] for (uint chunk = begin / 8 + gl_LocalInvocationIndex; chunk * 8 < end;
                       chunk += RUN_CHUNKS * WORKGROUP_THREADS) {
    uint ranks[RUN_CHUNKS * 8];
    fetch_ranks(chunk, WORKGROUP_THREADS, ranks);
    UNROLLED(i, RUN_CHUNKS * 8) {
      bool exists = (chunk + i / 8 * WORKGROUP_THREADS) * 8 + i % 8 < end;
      if (exists && (ranks[i] & cut.mask) == cut.bits)
        atomicAdd(histogram[(ranks[i] >> shift) % DIGITS], 1u);
    }
  }
  barrier();
}

// The digit of the last of `wanted` scores, the scores above that digit, and those that have it.
uvec3 find_digit(uint wanted) {
  uint highest = DIGITS - 1 - gl_LocalInvocationIndex * THREAD_DIGITS, own = 0, total;
  UNROLLED(i, THREAD_DIGITS) own += histogram[highest - i];
  uint above = prefix_sum(own, total);
  if (above < wanted && wanted <= above + own) {
    uint digit = highest;
    for (; above + histogram[digit] < wanted; --digit) above += histogram[digit];
    histogram[DIGITS] = digit;
    histogram[DIGITS + 1] = above;
    histogram[DIGITS + 2] = histogram[digit];
  }
  barrier();
  return uvec3(histogram[DIGITS], histogram[DIGITS + 1], histogram[DIGITS + 2]);
}

// It stops as soon as all ties are taken, unless the last tie has to be the very worst.
Cut find_cut(uint wanted, bool singles_out_worst) {
  Cut cut = Cut(0, 0, min(wanted, end - begin));
  uint tied = end - begin, shift = 32;
  [[dont_unroll]] while (shift != 0 && (tied > cut.ties || (singles_out_worst && tied > 1))) {
    shift -= min(shift, DIGIT_BITS);
    count_digits(cut, shift);
    uvec3 found = find_digit(cut.ties);
    cut = Cut(cut.bits | found.x << shift, cut.mask | (DIGITS - 1) << shift, cut.ties - found.y);
    tied = found.z;
  }
  return cut;
}

void store_index(uint place, uint index) {
  Word(element_address(call.indices, sequence, token, place)).bits = index;
}

// Writes `count` of its tokens, or a candidate, at a place of the list.
void store_block(uint source_place, uint place, uint count) {
  if (has(WRITES_CANDIDATES)) {
    float score = load_float(element_address(source, sequence, token, source_place), source.format);
    Word(element_address(call.candidate_scores, sequence, token, place)).bits =
        floatBitsToUint(score);
    Word(element_address(call.candidate_blocks, sequence, token, place)).bits = source_place;
    return;
  }
  uint block = source_place;
  if (has(READS_CANDIDATES))
    block = InputWord(element_address(call.candidate_blocks, sequence, token, source_place)).bits;
  for (uint i = 0; i < count; ++i) store_index(place + i, block * call.sizes.block_size.value + i);
}

// In the line-up, these mark the last of the ties and the blocks after it.
const uint IS_LAST_TIE = 1u << 30, IS_PAST_TIES = 1u << 31;

// A bit for each of the 32 scores from `first` on: in x if it is above the cut, in y if tied with
// it.
uvec2 compare_run(Cut cut, uint first) {
  uint ranks[RUN_CHUNKS * 8];
  fetch_ranks(first / 8, 1, ranks);
  uvec2 run = uvec2(0);
  UNROLLED(i, 32)
    run |= uvec2((ranks[i] & cut.mask) > cut.bits, (ranks[i] & cut.mask) == cut.bits) << i;
  return run & (first + 32 <= end ? 0xffffffffu : (1u << (end - min(first, end))) - 1);
}

// Of `counts`, which are above the cut and tied with it.
uint taken_of(Cut cut, uvec2 counts) { return counts.x + min(counts.y, cut.ties); }

// Those of a thread's run that are taken, from the `first_taken`-th of the whole row on.
void line_up(Cut cut, uint first, uvec2 run, uvec2 before, uint first_taken) {
  for (uint left = run.x | (before.y < cut.ties ? run.y : 0); left != 0; left &= left - 1) {
    uint bit = findLSB(left), is_tied = run.y >> bit & 1u,
         slot = taken_of(cut, before) - first_taken;
    bool is_past = before.y >= cut.ties;
    before += uvec2(1 - is_tied, is_tied);
    uint mark = is_past ? IS_PAST_TIES : before.y == cut.ties ? IS_LAST_TIE : 0;
    if (slot < DIGITS && !(is_past && is_tied != 0)) histogram[slot] = (first + bit) | mark;
  }
}

// A block takes `width` places, but the last of the ties takes `shortfall` fewer. Lining them up
// first spreads the stores, and the loads before them, over all threads.
void store_taken(Cut cut, uint first_place, uint width, uint shortfall) {
  uvec2 earlier = uvec2(0);
  [[dont_unroll]] for (uint round = begin; round < end; round += 32 * WORKGROUP_THREADS) {
    uint first = round + 32 * gl_LocalInvocationIndex, total;
    uvec2 run = compare_run(cut, first);
    uint counts = prefix_sum(bitCount(run.x) | bitCount(run.y) << 16, total);
    uvec2 before = earlier + uvec2(counts & 0xffffu, counts >> 16);
    uint first_taken = taken_of(cut, earlier);
    earlier += uvec2(total & 0xffffu, total >> 16);

    [[dont_unroll]] for (; first_taken < taken_of(cut, earlier); first_taken += DIGITS) {
      line_up(cut, first, run, before, first_taken);
      barrier();
      uint slots = min(taken_of(cut, earlier) - first_taken, DIGITS);
      for (uint slot = gl_LocalInvocationIndex; slot < slots; slot += WORKGROUP_THREADS) {
        uint marked = histogram[slot], place = first_place + (first_taken + slot) * width;
        store_block(marked % IS_LAST_TIE, place - (marked >= IS_PAST_TIES ? shortfall : 0),
                    width - ((marked & IS_LAST_TIE) != 0 ? shortfall : 0));
      }
      barrier();
    }
  }
}

void main() {
  uvec3 position = grid_position();
  sequence = position.z;
  token = position.y;
  uint size = call.sizes.block_size.value, chosen = call.options.chosen_blocks;
  uint tokens = seen_tokens(find_queries(sequence), token),
       blocks = divide(tokens, call.sizes.block_size);
  uint tail = tokens - blocks * size;
  bool fills = has(FILLS_BUDGET) && blocks > chosen;
  uint wanted = chosen + uint(fills);

  // A share is no shorter than what is wanted of it, so the candidates lie side by side.
  uint share = divide_up(max(divide_up(blocks, call.sizes.splits), wanted), 8) * 8;
  bool is_last_pass = !has(WRITES_CANDIDATES);
  source = has(READS_CANDIDATES) ? call.candidate_scores : call.scores;
  source_length = call.sizes.blocks;
  begin = min(position.x * share, blocks);
  end = is_last_pass ? blocks : min(begin + share, blocks);
  if (has(READS_CANDIDATES)) end = blocks / share * wanted + min(blocks % share, wanted);

  // The block that fills the padding gives as many tokens as the unfinished one lacks.
  uint shortfall = fills && is_last_pass ? tail + 1 : 0;
  store_taken(find_cut(wanted, shortfall != 0), position.x * wanted, is_last_pass ? size : 1,
              shortfall);
  if (!is_last_pass) return;
  uint taken = min(blocks, wanted) * size - shortfall;
  for (uint i = gl_LocalInvocationIndex; taken + i < (chosen + 1) * size - 1;
       i += WORKGROUP_THREADS)
    store_index(taken + i, i < tail ? blocks * size + i : 0xffffffffu);
}
