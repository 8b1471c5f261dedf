// The best blocks of a row of scores, in order, as a list of their tokens.
//
// Grid: x is the split, y the token, z the sequence. Scores become integers of the same order.
// Histograms find the digits of the last one to take, and prefix sums give each taken one its
// place, so no atomic decides an order. A long row is split: each split leaves its own best as
// candidates, and a second pass picks among those.
// Precision: exact.
#include "indexer.wgsl"
#include "prefix_sum.wgsl"

const DIGITS = 2048u;
const_assert DIGITS == 1u << DIGIT_BITS;  // The count of an UNROLLED loop cannot have a shift.
const THREAD_DIGITS = DIGITS / WORKGROUP_THREADS;
const FETCHES_IN_FLIGHT = 8u;

// Followed by the three numbers of a verdict. Once the cut is found, it lines up what is taken.
var<workgroup> histogram: array<atomic<u32>, 4 * ROW_TILE_VECTORS>;

fn count_of(digit: u32) -> u32 { return atomicLoad(&histogram[digit]); }

// The scores to choose from.
struct Share {
  sequence: u32,
  token: u32,
  begin: u32,
  end: u32,
}

fn address_in(tensor: TensorView, share: Share, place: u32) -> u32 {
  return element_address(tensor, share.sequence, 0, share.token, place);
}

// As the bits of an f32, without meeting any arithmetic that could flush it to zero.
fn load_score(share: Share, place: u32) -> u32 {
  if has(READS_CANDIDATES) {
    return load_u32(SCRATCH, address_in(call.candidate_scores, share, place));
  }
  let bits = load_bits(scores_ref(), address_in(call.scores, share, place));
  // Only the order matters, and a shifted f16 keeps it. Its NaNs have to stay NaNs.
  if scores_ref().format == FORMAT_F16 && (bits & 0x7fffu) > 0x7c00u { return 0x7fc00000u; }
  if scores_ref().format == FORMAT_F16 {
    return ((bits & 0x8000u) << 16) | ((bits & 0x7fffu) << 15);
  }
  return select(bits << 16, bits, scores_ref().format == FORMAT_F32);
}

// NaN is last, and the two zeros are one. Past the end, a rank means nothing.
fn rank_at(share: Share, place: u32) -> u32 {
  let bits = load_score(share, min(place, share.end - 1));
  let magnitude = bits & 0x7fffffffu;
  let rank = select(0x80000000u - magnitude, 0x80000000u + magnitude, bits == magnitude);
  return select(rank, 0, magnitude > 0x7f800000u);
}

// A score is taken if its rank's bits under `mask` are above `bits`. So are the first `ties` of
// those where they are equal.
struct Cut {
  bits: u32,
  mask: u32,
  ties: u32,
}

fn count_digits(share: Share, cut: Cut, shift: u32) {
  UNROLLED(i, THREAD_DIGITS) { atomicStore(&histogram[i * WORKGROUP_THREADS + thread], 0); }
  workgroupBarrier();
  for (var first = share.begin + thread; first < share.end;
       first += FETCHES_IN_FLIGHT * WORKGROUP_THREADS) {
    var ranks: array<u32, FETCHES_IN_FLIGHT>;
    UNROLLED(i, FETCHES_IN_FLIGHT) { ranks[i] = rank_at(share, first + i * WORKGROUP_THREADS); }
    UNROLLED(i, FETCHES_IN_FLIGHT) {
      if first + i * WORKGROUP_THREADS < share.end && (ranks[i] & cut.mask) == cut.bits {
        atomicAdd(&histogram[(ranks[i] >> shift) % DIGITS], 1);
      }
    }
  }
  workgroupBarrier();
}

// The digit of the last of `wanted` scores, the scores above that digit, and those that have it.
fn find_digit(wanted: u32) -> vec3u {
  var digit = DIGITS - 1 - thread * THREAD_DIGITS;
  var own = 0u;
  UNROLLED(i, THREAD_DIGITS) { own += count_of(digit - i); }
  var above = prefix_sum(own);
  if above < wanted && wanted <= above + own {
    for (; above + count_of(digit) < wanted; digit--) { above += count_of(digit); }
    atomicStore(&histogram[DIGITS], digit);
    atomicStore(&histogram[DIGITS + 1], above);
    atomicStore(&histogram[DIGITS + 2], count_of(digit));
  }
  workgroupBarrier();
  return in_common(vec4u(count_of(DIGITS), count_of(DIGITS + 1), count_of(DIGITS + 2), 0)).xyz;
}

// It stops as soon as all ties are taken, unless the last tie has to be the very worst.
fn find_cut(share: Share, wanted: u32, singles_out_worst: bool) -> Cut {
  var tied = share.end - share.begin;
  var cut = Cut(0, 0, min(wanted, tied));
  var shift = 32u;
  while shift != 0 && (tied > cut.ties || (singles_out_worst && tied > 1)) {
    shift -= min(shift, DIGIT_BITS);
    count_digits(share, cut, shift);
    let found = find_digit(cut.ties);
    cut =
        Cut(cut.bits | (found.x << shift), cut.mask | ((DIGITS - 1) << shift), cut.ties - found.y);
    tied = found.z;
  }
  return cut;
}

fn store_index(share: Share, place: u32, index: u32) {
  store_u32(INDICES, address_in(call.indices, share, place), index);
}

// Writes `count` of its tokens, or a candidate, at a place of the list.
fn store_block(share: Share, source_place: u32, place: u32, count: u32) {
  if has(WRITES_CANDIDATES) {
    store_u32(SCRATCH, address_in(call.candidate_scores, share, place),
              load_score(share, source_place));
    store_u32(SCRATCH, address_in(call.candidate_blocks, share, place), source_place);
    return;
  }
  var block = source_place;
  if has(READS_CANDIDATES) {
    block = load_u32(SCRATCH, address_in(call.candidate_blocks, share, source_place));
  }
  for (var i = 0u; i < count; i++) { store_index(share, place + i, block * block_size() + i); }
}

// In the line-up, these mark the last of the ties and the blocks after it.
const IS_LAST_TIE = 1u << 30;
const IS_PAST_TIES = 1u << 31;

// A bit for each of the 32 scores from `first` on: in x if it is above the cut, in y if tied with
// it.
fn compare_run(share: Share, cut: Cut, first: u32) -> vec2u {
  var run = vec2u();
  UNROLLED(i, 32) {
    let rank = rank_at(share, first + i) & cut.mask;
    run |= vec2u(u32(rank > cut.bits), u32(rank == cut.bits)) << vec2u(i);
  }
  let count = share.end - min(first, share.end);
  return run & vec2u(select((1u << count) - 1, 0xffffffffu, count >= 32));
}

// Of `counts`, which are above the cut and tied with it.
fn taken_of(cut: Cut, counts: vec2u) -> u32 { return counts.x + min(counts.y, cut.ties); }

fn halves_of(word: u32) -> vec2u { return vec2u(word & 0xffffu, word >> 16); }

// Those of a thread's run that are taken, from the `first_taken`-th of the whole row on.
fn line_up(cut: Cut, first: u32, run: vec2u, before_run: vec2u, first_taken: u32) {
  var before = before_run;
  for (var left = run.x | select(0, run.y, before.y < cut.ties); left != 0; left &= left - 1) {
    let bit = firstTrailingBit(left);
    let is_tied = (run.y >> bit) & 1;
    let spot = taken_of(cut, before) - first_taken;
    let is_past = before.y >= cut.ties;
    before += vec2u(1 - is_tied, is_tied);
    let mark = select(select(0, IS_LAST_TIE, before.y == cut.ties), IS_PAST_TIES, is_past);
    if spot < DIGITS && !(is_past && is_tied != 0) {
      atomicStore(&histogram[spot], (first + bit) | mark);
    }
  }
}

// A block takes `width` places, but the last of the ties takes `shortfall` fewer. Lining them up
// first spreads the stores, and the loads before them, over all threads.
fn store_taken(share: Share, cut: Cut, first_place: u32, width: u32, shortfall: u32) {
  var earlier = vec2u();
  for (var round = share.begin; round < share.end; round += 32 * WORKGROUP_THREADS) {
    let first = round + 32 * thread;
    let run = compare_run(share, cut, first);
    let before = earlier + halves_of(prefix_sum(countOneBits(run.x) | (countOneBits(run.y) << 16)));
    var first_taken = taken_of(cut, earlier);
    earlier += halves_of(total_sum());

    for (; first_taken < taken_of(cut, earlier); first_taken += DIGITS) {
      line_up(cut, first, run, before, first_taken);
      workgroupBarrier();
      for (var spot = thread; spot < min(taken_of(cut, earlier) - first_taken, DIGITS);
           spot += WORKGROUP_THREADS) {
        let marked = atomicLoad(&histogram[spot]);
        let place = first_place + (first_taken + spot) * width -
            select(0, shortfall, marked >= IS_PAST_TIES);
        store_block(share, marked % IS_LAST_TIE, place,
                    width - select(0, shortfall, (marked & IS_LAST_TIE) != 0));
      }
      workgroupBarrier();
    }
  }
}

@compute @workgroup_size(WORKGROUP_THREADS)
fn main(@builtin(local_invocation_index) index: u32, @builtin(workgroup_id) workgroup: vec3u) {
  let position = start_thread(index, workgroup);
  let chosen = call.options.chosen_blocks;
  let tokens = seen_tokens(find_queries(position.z), position.y);
  let blocks = tokens / block_size();
  let tail = tokens - blocks * block_size();
  let fills = has(FILLS_BUDGET) && blocks > chosen;
  let wanted = chosen + u32(fills);

  // A share is no shorter than what is wanted of it, so the candidates lie side by side.
  let length = divide_up(max(divide_up(blocks, call.sizes.splits.value), wanted), 8) * 8;
  let is_last_pass = !has(WRITES_CANDIDATES);
  var share = Share(position.z, position.y, min(position.x * length, blocks), blocks);
  if !is_last_pass { share.end = min(share.begin + length, blocks); }
  if has(READS_CANDIDATES) { share.end = blocks / length * wanted + min(blocks % length, wanted); }

  // The block that fills the padding gives as many tokens as the unfinished one lacks.
  let shortfall = select(0, tail + 1, fills && is_last_pass);
  store_taken(share, find_cut(share, wanted, shortfall != 0), position.x * wanted,
              select(1, block_size(), is_last_pass), shortfall);
  if !is_last_pass { return; }
  let taken = min(blocks, wanted) * block_size() - shortfall;
  for (var i = thread; taken + i < (chosen + 1) * block_size() - 1; i += WORKGROUP_THREADS) {
    store_index(share, taken + i, select(0xffffffffu, blocks * block_size() + i, i < tail));
  }
}
