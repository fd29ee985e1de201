// Evaluates an expression over tensors that broadcast.
//
// A region is four nested loops, of which neighbours merge wherever every operand allows. The inner
// two are "lines" of elements, which is what a kernel takes. One function of floats is a single
// call. Anything longer is done a chunk at a time: each instruction's kernel writes a "register",
// which is an array in L1, and the next reads it. Other types are converted to and from registers,
// unless a ByteFormula can do without floats.
#include <algorithm>
#include <cstring>
#include <numeric>
#include <optional>

#include "src/operators/conversion.h"
#include "src/operators/cost.h"
#include "src/operators/elementwise/byte_formula.h"
#include "src/operators/elementwise/elementwise.h"
#include "src/operators/tensor.h"

namespace tw {
namespace {

constexpr size_t kChunk = 1024, kRegisterFloats = kChunk + 3 * kMaxLanes;
// The output comes after the inputs.
constexpr size_t kMaxOperands = kMaxInputs + 1;

struct Nest {
  size_t length;
  size_t strides[kMaxOperands];  // 0 for an operand that is broadcast
};

// Every dimension of the output, innermost first.
std::vector<Nest> loops_of(const Tensors& tensors) {
  const tw_layout& output = tensors.output();
  std::vector<Nest> loops(output.rank);
  for (size_t i = 0; i < output.rank; ++i) {
    loops[i].length = output.dims[output.rank - 1 - i];
    for (size_t k = 0; k <= tensors.inputs.size(); ++k) {
      const tw_layout& layout = k < tensors.inputs.size() ? tensors.inputs[k] : output;
      const size_t axis = layout.rank - 1 - i;
      loops[i].strides[k] = i < layout.rank && layout.dims[axis] != 1 ? layout.strides[axis] : 0;
    }
  }
  return loops;
}

// Merges loops that continue one another, and drops those of one iteration. Returns how many are
// left.
size_t merge_loops(Nest* loops, size_t count, size_t operands) {
  size_t kept = 0;
  for (size_t i = 0; i < count; ++i) {
    if (loops[i].length == 1) continue;
    bool continues = kept != 0;
    for (size_t k = 0; continues && k < operands; ++k)
      continues = loops[i].strides[k] == loops[kept - 1].length * loops[kept - 1].strides[k];
    if (continues) {
      loops[kept - 1].length *= loops[i].length;
    } else {
      loops[kept++] = loops[i];
    }
  }
  return kept;
}

class ExpressionPlan final : public Plan {
 public:
  ExpressionPlan(const Tensors& layouts, Expression expression)
      : Plan(layouts),
        expression_(std::move(expression)),
        inputs_(tensors.inputs.size()),
        loops_(loops_of(tensors)),
        on_bytes_(ByteFormula::of(tensors, expression_)) {
    loops_.resize(std::max<size_t>(loops_.size(), 4), Nest{1, {}});
    double bytes = 0, vector_slots = 0;
    for (size_t k = 0; k <= inputs_; ++k) {
      const tw_layout& layout = k < inputs_ ? tensors.inputs[k] : tensors.output();
      const Type type = type_of(layout.type);
      elements_[k] = size_of(type);
      bytes += 1.0 * element_count(layout) * size_of(type);
      if (k < inputs_)
        wideners_.push_back(type != Type::f32 && !on_bytes_
                                ? std::optional(Widener(type, Type::f32))
                                : std::nullopt);
      if (k == inputs_ && type != Type::f32) narrower_.emplace(Type::f32, type);
      if (k == inputs_ && is_quantized(type)) saturation_ = value_range(type);
      vector_slots += type != Type::f32 ? 2 : 0;
      needs_registers_ = needs_registers_ || type != Type::f32;
    }
    for (const Instruction& instruction : expression_) {
      kernels_.push_back(&kernel_of(instruction.function));
      vector_slots += kernels_.back()->slots;
    }
    needs_registers_ = needs_registers_ || expression_.size() > 1;
    if (needs_registers_ && !on_bytes_) try_one_kernel();
    repeats_ = reserve<std::byte>(scratch_bytes, inputs_ * kChunk * sizeof(float));
    assign_registers();
    facts.kernel = on_bytes_ ? on_bytes_->kernel_name() : kernels_.back()->name;
    if (on_bytes_) vector_slots = on_bytes_->vector_slots();
    grain.channels = kCacheLine;
    const double vectors = 1.0 * element_count(tensors.output()) / kernels_[0]->lanes;
    cost.slots = overlapped(vectors * vector_slots, streaming_slots(bytes));
    // Parts of a short line are slower to stream than whole ones.
    cost.input_slots = extents.pixels() * 20.0;
  }

  void compute(const Buffers& buffers, const Region& region, std::byte* scratch) const override {
    // Images that have several dimensions are taken one at a time.
    const size_t step = loops_.size() > 4 ? 1 : region.images.size();
    for (size_t image = region.images.begin; image < region.images.end; image += step) {
      Cursor first;
      std::copy_n(buffers.inputs, inputs_, first.at);
      first.at[inputs_] = buffers.outputs[kOutput];
      Nest loops[5];
      const Range ranges[] = {region.channels, region.columns, region.rows, {0, step}};
      for (size_t i = 0; i < 4; ++i) {
        loops[i + 1] = loops_[i], loops[i + 1].length = ranges[i].size();
        move(first, loops_[i], ranges[i].begin);
      }
      for (size_t i = 3, rest = image; rest != 0; rest /= loops_[i++].length)
        move(first, loops_[i], rest % loops_[i].length);
      run_loops(loops, first, scratch);
    }
  }

 private:
  struct Cursor {
    const void* at[kMaxOperands];
  };

  void move(Cursor& cursor, const Nest& loop, size_t steps) const {
    for (size_t k = 0; k <= inputs_; ++k)
      cursor.at[k] = advance(cursor.at[k], steps * loop.strides[k]);
  }

  // One function of f16 may have a kernel that converts as it goes.
  void try_one_kernel() {
    const Instruction& only = expression_[0];
    if (expression_.size() > 1 ||
        std::ranges::count(only.terms, Term::Kind::number, &Term::kind) != 0)
      return;
    const auto* typed = find_kernel<ElementwiseKernel>([&](const ElementwiseKernel& kernel) {
      return kernel.function == only.function && kernel.dst == type_of(tensors.output().type) &&
             std::ranges::all_of(tensors.inputs, [&](const tw_layout& input) {
               return type_of(input.type) == kernel.src;
             });
    });
    if (typed == nullptr) return;
    kernels_ = {typed}, needs_registers_ = false;
    for (std::optional<Widener>& widener : wideners_) widener.reset();
    narrower_.reset();
  }

  // Each input has a register. A result takes the lowest of the others that is free.
  void assign_registers() {
    size_t count = inputs_;
    for (size_t i = 0; i < expression_.size(); ++i) {
      const auto is_live = [&](size_t earlier) {
        return std::any_of(expression_.begin() + static_cast<ptrdiff_t>(i), expression_.end(),
                           [&](const Instruction& later) {
                             return std::ranges::count(later.terms, Term::result(earlier)) != 0;
                           });
      };
      std::vector<bool> taken(count + 1);
      for (size_t earlier = 0; earlier < i; ++earlier)
        taken[result_registers_[earlier]] = taken[result_registers_[earlier]] || is_live(earlier);
      result_registers_.push_back(
          std::find(taken.begin() + static_cast<ptrdiff_t>(inputs_), taken.end(), false) -
          taken.begin());
      count = std::max(count, result_registers_.back() + 1);
    }
    registers_ = reserve<float>(scratch_bytes,
                                (on_bytes_ ? on_bytes_->registers() : count) * kRegisterFloats);
  }

  // `loops` has room for one more before its four.
  void run_loops(Nest* loops, const Cursor& first, std::byte* scratch) const {
    size_t count = merge_loops(loops + 1, 4, inputs_ + 1);
    bool dense = count != 0;
    for (size_t k = 0; dense && k <= inputs_; ++k)
      dense = loops[1].strides[k] == elements_[k] || loops[1].strides[k] == 0;
    if (dense) {
      ++loops;
    } else {
      loops[0] = {1, {}}, ++count;
    }
    std::fill(loops + count, loops + 4, Nest{1, {}});
    for (size_t i = 0; i < loops[3].length; ++i) {
      Cursor cursor = first;
      move(cursor, loops[3], i);
      for (size_t j = 0; j < loops[2].length; ++j, move(cursor, loops[2], 1))
        join_lines(loops[0], loops[1], cursor, scratch);
    }
  }

  // Short lines waste lanes and time. If each input is dense or the same for every line, several
  // can be taken as one, against repeated copies of the latter. Returns how many.
  size_t lines_to_join(const Nest& line, const Nest& lines) const {
    constexpr size_t kLongLine = 16 * kMaxLanes, kFewLines = 16, kLeastUses = 4;
    if (line.length >= kLongLine || lines.length < kFewLines) return 1;
    for (size_t k = 0; k <= inputs_; ++k) {
      if (lines.strides[k] != 0 &&
          (line.strides[k] == 0 || lines.strides[k] != line.length * elements_[k]))
        return 1;
    }
    const size_t most = std::min(kChunk / line.length, lines.length / kLeastUses);
    const size_t for_whole_vectors = kMaxLanes / std::gcd(line.length, kMaxLanes);
    return most >= for_whole_vectors ? round_down(most, for_whole_vectors) : most;
  }

  void join_lines(Nest line, Nest lines, Cursor cursor, std::byte* scratch) const {
    float* const registers = registers_.in(scratch);
    const size_t joined = lines_to_join(line, lines);
    if (joined == 1) return run_lines(line, lines, cursor, registers);
    for (size_t k = 0; k <= inputs_; ++k) {
      if ((lines.strides[k] *= joined) != 0 || line.strides[k] == 0) continue;
      std::byte* const copies = repeats_.in(scratch) + k * kChunk * sizeof(float);
      const size_t bytes = line.length * elements_[k];
      std::memcpy(copies, cursor.at[k], bytes);
      for (size_t filled = bytes; filled < joined * bytes; filled *= 2)
        std::memcpy(copies + filled, copies, std::min(filled, joined * bytes - filled));
      cursor.at[k] = copies;
    }
    const size_t rest = lines.length % joined * line.length;
    line.length *= joined, lines.length /= joined;
    run_lines(line, lines, cursor, registers);
    move(cursor, lines, lines.length);
    line.length = rest, lines.length = 1;
    if (rest != 0) run_lines(line, lines, cursor, registers);
  }

  void run_lines(const Nest& line, const Nest& lines, Cursor cursor, float* registers) const {
    const size_t chunk = on_bytes_ ? kChunk * sizeof(float) : kChunk;
    const size_t most_count = needs_registers_ ? std::min(line.length, chunk) : line.length;
    const size_t most_lines =
        needs_registers_ ? std::min(chunk / most_count, lines.length) : lines.length;
    ElementwiseInput inputs[kMaxInputs];
    for (size_t done = 0; done < lines.length;
         done += most_lines, move(cursor, lines, most_lines)) {
      Cursor part = cursor;
      for (size_t start = 0; start < line.length;
           start += most_count, move(part, line, most_count)) {
        const size_t count = std::min(most_count, line.length - start),
                     height = std::min(most_lines, lines.length - done);
        for (size_t k = 0; k < inputs_; ++k) {
          const bool same_again = lines.strides[k] == 0 && most_count == line.length && done != 0;
          if (!same_again)
            inputs[k] = read(k, part.at[k], {count, line.strides[k]}, {height, lines.strides[k]},
                             registers);
        }
        evaluate(inputs, height, count, const_cast<void*>(part.at[inputs_]), lines.strides[inputs_],
                 registers);
      }
    }
  }

  // Some lines of an input, in the type that the kernels read.
  ElementwiseInput read(size_t input, const void* data, Dimension line, Dimension lines,
                        float* registers) const {
    const bool broadcast = line.stride == 0;
    const std::optional<Widener>& widener = wideners_[input];
    if (!widener) return {data, lines.stride, broadcast};
    float* const floats = registers + input * kRegisterFloats;
    const size_t count = broadcast ? 1 : line.length, height = lines.stride == 0 ? 1 : lines.length;
    (*widener)({.src = data,
                .dst = floats,
                .count = count,
                .inner = {height, lines.stride, count * sizeof(float)}});
    return {floats, lines.stride == 0 ? 0 : count * sizeof(float), broadcast};
  }

  void evaluate(const ElementwiseInput* inputs, size_t lines, size_t count, void* output,
                size_t output_stride, float* registers) const {
    if (on_bytes_)
      return on_bytes_->evaluate(inputs, lines, count, output, output_stride,
                                 reinterpret_cast<uint8_t*>(registers));
    const size_t register_stride = count * sizeof(float);
    const auto result = [&](size_t instruction) {
      return registers + result_registers_[instruction] * kRegisterFloats;
    };
    for (size_t i = 0; i < expression_.size(); ++i) {
      const Instruction& instruction = expression_[i];
      const bool writes = i + 1 == expression_.size() && !narrower_;
      ElementwiseArgs args = {.lines = lines,
                              .count = count,
                              .inputs = {},
                              .out = writes ? output : result(i),
                              .out_stride = writes ? output_stride : register_stride,
                              .alpha = instruction.alpha,
                              .beta = instruction.beta,
                              .clamp = instruction.clamp};
      for (size_t k = 0; k < kernels_[i]->arity; ++k) {
        const Term& term = instruction.terms[k];
        args.inputs[k] = term.kind == Term::Kind::input ? inputs[term.index]
                         : term.kind == Term::Kind::result
                             ? ElementwiseInput{result(term.index), register_stride}
                             : ElementwiseInput{&term.value, 0, true};
      }
      kernels_[i]->run(args);
    }
    if (!narrower_) return;
    (*narrower_)({.src = result(expression_.size() - 1),
                  .dst = output,
                  .count = count,
                  .inner = {lines, register_stride, output_stride},
                  .epilogue = {.clamp = saturation_}});
  }

  Expression expression_;
  size_t inputs_;
  std::vector<Nest> loops_;  // at least four
  std::optional<ByteFormula> on_bytes_;
  size_t elements_[kMaxOperands] = {};  // the bytes in each operand's
  std::vector<const ElementwiseKernel*> kernels_;
  std::vector<std::optional<Widener>> wideners_;
  std::optional<Narrower> narrower_;
  Clamp saturation_ = kNoClamp;
  bool needs_registers_ = false;
  std::vector<size_t> result_registers_;
  ScratchArray<float> registers_;
  ScratchArray<std::byte> repeats_;  // a chunk for each input
};

}  // namespace

std::unique_ptr<Plan> plan_expression(const Tensors& tensors, const Expression& expression) {
  return std::make_unique<ExpressionPlan>(tensors, expression);
}

Tensors coalesce(const Tensors& tensors) {
  std::vector<Nest> loops = loops_of(tensors);
  const size_t inputs = tensors.inputs.size();
  loops.resize(merge_loops(loops.data(), loops.size(), inputs + 1));
  Tensors result = tensors;
  const auto operand = [&](size_t k) -> tw_layout& {
    return k < inputs ? result.inputs[k] : result.outputs[kOutput];
  };
  // A last dimension of length 1 may have hidden one that is not dense.
  for (size_t k = 0; k <= inputs && !loops.empty(); ++k) {
    if (loops[0].strides[k] != 0 && loops[0].strides[k] != element_bytes(operand(k).type))
      loops.insert(loops.begin(), Nest{1, {}});
  }
  for (size_t k = 0; k <= inputs; ++k) {
    tw_layout& layout = operand(k);
    layout.rank = loops.size();
    for (size_t i = 0; i < loops.size(); ++i) {
      layout.strides[layout.rank - 1 - i] = loops[i].strides[k];
      layout.dims[layout.rank - 1 - i] = loops[i].strides[k] != 0 ? loops[i].length : 1;
    }
  }
  return result;
}

}  // namespace tw
