// Loops over a line of adjacent elements.
//
// A sum along a line ends by adding up the lanes of a vector, which takes longer than a short line
// itself. So the kernels take a block of lines through each pass together. Each line leaves one
// vector, and one tree of shuffles turns those into a vector with a lane for each line. Divisions
// and square roots are then shared by the block too.
#pragma once

namespace tw::TW_ISA {

using F64 = Vector<double, 2 * sizeof(F32)>;

// Sums continue in f64 after this many terms in a lane, so their error does not grow with length.
inline constexpr size_t kTermsInF32 = 128, kLongLine = kTermsInF32 * kLanes;
// The independent vectors that hide the latency of an addition.
inline constexpr size_t kWays = 4;

// A block stays in L1 from one pass to the next.
TW_INLINE size_t lines_in_block(size_t length) {
  constexpr size_t kBlockElements = 2048;
  if (length <= kBlockElements / kLanes) return kLanes;
  return length < kBlockElements ? kBlockElements / length : 1;
}

// The last, partial vector of a line.
struct LineEnd : Tail {
  I32 inside;
};

TW_INLINE LineEnd end_of_line(size_t length) {
  static constexpr int32_t kMasks[2 * kMaxLanes] = {-1, -1, -1, -1, -1, -1, -1, -1,
                                                    -1, -1, -1, -1, -1, -1, -1, -1};
  return {tail(length % kLanes), load_as<I32>(kMasks + kMaxLanes - length % kLanes)};
}

// Replaces the lanes that are past the end of the line.
TW_INLINE F32 within(F32 v, Whole, F32 = F32{}) { return v; }
TW_INLINE F32 within(F32 v, const LineEnd& end, F32 outside = F32{}) {
  return F32((I32(v) & end.inside) | (I32(outside) & ~end.inside));
}

// A lambda that is not inlined would pass its vectors through memory.
#define TW_LAMBDA __attribute__((always_inline))

// Calls visit(index, span) for each vector of a line.
TW_INLINE void for_each_vector(size_t length, const LineEnd& end, auto visit) {
  size_t i = 0;
  for (const size_t whole = length / kLanes * kLanes; i < whole; i += kLanes) visit(i, Whole{});
  if (i < length) visit(i, end);
}

// Has add(state, index, span) take in each vector of a line of T, from `i` up to `stop`. Several
// states run side by side, and join(a, b) makes one of them. That gains nothing where each load of
// f16 is a slow conversion.
template <class T, class State>
TW_INLINE State gather(size_t i, size_t stop, const LineEnd& end, State start, auto add,
                       auto join) {
  State a = start;
  constexpr bool kLoadsFast = std::is_same_v<T, float> || kHasFma;
  if (kLoadsFast && i + kWays * kLanes <= stop) {
    State b = start, c = start, d = start;
    for (; i + kWays * kLanes <= stop; i += kWays * kLanes) {
      add(a, i, Whole{}), add(b, i + kLanes, Whole{});
      add(c, i + 2 * kLanes, Whole{}), add(d, i + 3 * kLanes, Whole{});
    }
    a = join(join(a, b), join(c, d));
  }
  for (; i + kLanes <= stop; i += kLanes) add(a, i, Whole{});
  if (i < stop) add(a, i, end);
  return a;
}

// A sum of f32 vectors that are themselves sums of many terms.
struct LongSum {
  F64 total;
};
TW_INLINE void add_to(LongSum& sum, F32 v) { sum.total += __builtin_convertvector(v, F64); }
TW_INLINE F32 rounded(const LongSum& sum) { return __builtin_convertvector(sum.total, F32); }

// Adds `part` to the total, or starts the total with it, and returns the total so far. Short
// lines thus pay nothing to clear it.
TW_INLINE F32 carry(LongSum& sum, F32 part, bool first) {
  if (first) sum.total = F64{};
  add_to(sum, part);
  return rounded(sum);
}

// Adds up part(start, count) over the parts of a line. A result is one vector, or a struct of them.
TW_INLINE auto long_sum(size_t length, auto part) {
  using State = decltype(part(0, 0));
  constexpr size_t kVectors = sizeof(State) / (kLanes * sizeof(float));
  LongSum totals[kVectors];
  for (size_t start = 0;; start += kLongLine) {
    const State state = part(start, smaller(kLongLine, length - start));
    if (length <= kLongLine) [[likely]] {
      return state;
    }
    F32 vectors[kVectors];
    store_as(vectors, state);
    for (size_t i = 0; i < kVectors; ++i) vectors[i] = carry(totals[i], vectors[i], start == 0);
    if (start + kLongLine >= length) return load_as<State>(vectors);
  }
}

// The sums of some values and of their squares.
struct Sums {
  F32 plain, squares;
};
TW_INLINE Sums operator+(Sums a, Sums b) { return {a.plain + b.plain, a.squares + b.squares}; }
TW_INLINE void add_term(Sums& sums, F32 v) { sums = {sums.plain + v, fma(v, v, sums.squares)}; }

// Each lane's share of the sums that add(sums, index, span) makes along a line.
template <class T, class State>
TW_INLINE State sum_along(size_t length, const LineEnd& end, auto add) {
  return long_sum(length, [&](size_t start, size_t count) TW_LAMBDA {
    return gather<T>(start, start + count, end, State{}, add,
                     [](State a, State b) TW_LAMBDA { return a + b; });
  });
}

}  // namespace tw::TW_ISA
