#include "src/operators/reduce/combiner.h"

#include <algorithm>
#include <utility>

#include "src/dispatch/machine.h"
#include "src/operators/epilogue.h"

namespace tw {
namespace {

// How many of the lines can reach `bytes` from their start without passing `end`.
size_t lines_within(const void* first, size_t stride, size_t lines, size_t bytes, const void* end) {
  if (end == nullptr) return 0;
  const size_t room = reinterpret_cast<uintptr_t>(end) - reinterpret_cast<uintptr_t>(first);
  while (lines != 0 && (lines - 1) * stride + bytes > room) --lines;
  return lines;
}

}  // namespace

const CombineKernel* find_combiner(Reduction reduction, Type src, Type dst, bool finishes) {
  return find_kernel<CombineKernel>([&](const CombineKernel& k) {
    return k.reduction == reduction && k.src == src && k.dst == dst && (k.finishes || !finishes);
  });
}

const CombineKernel& narrowest(const CombineKernel& kernel, size_t columns) {
  const bool converts =
      kernel.src != kernel.dst || kernel.src != working_type(kernel.reduction, kernel.src);
  const auto* narrow = find_kernel<CombineKernel>([&](const CombineKernel& k) {
    return k.reduction == kernel.reduction && k.src == kernel.src && k.dst == kernel.dst &&
           k.width >= columns && k.width < 2 * std::max<size_t>(columns, 16 / size_of(k.src));
  });
  return converts || narrow == nullptr ? kernel : *narrow;
}

// Taps are in ascending order, and lines are written in order, so that each overwrites what the one
// before it spilled.
void combine_narrow(const CombineKernel& kernel, CombineArgs args, Slack slack) {
  const size_t reach = args.taps[args.tap_count - 1] + kernel.width * size_of(kernel.src);
  size_t whole = lines_within(args.dst, args.dst_stride, args.lines,
                              kernel.width * size_of(kernel.dst), slack.dst_end);
  whole = lines_within(args.src, args.src_stride, whole, reach, slack.src_end);
  if (whole != 0) {
    const size_t lines = std::exchange(args.lines, whole),
                 columns = std::exchange(args.columns, kernel.width);
    kernel.run(args);
    args.lines = lines - whole;
    args.columns = columns;
    args.src = advance(args.src, whole * args.src_stride);
    args.dst = advance(args.dst, whole * args.dst_stride);
  }
  if (args.lines != 0) kernel.run(args);
}

OutputRule::OutputRule(const tw_clamp& bounds, const tw_quantization& from,
                       const tw_quantization& to)
    : clamp(check_clamp(bounds)), input(from), output(to) {
  check_scale(input.scale, "input");
  check_scale(output.scale, "output");
}

Type OutputRule::check(const tw_layout& layout) const {
  const Type type = arithmetic_type(layout.type, "input.type");
  if (is_quantized(type)) {
    check_zero_point(input.zero_point, type, "input");
    check_zero_point(output.zero_point, type, "output");
  }
  return type;
}

Finisher::Finisher(const OutputRule& rule, Type type)
    : base_{.clamp = rule.clamp}, clamps_(tw::clamps(rule.clamp)) {
  if (!is_quantized(type)) return;
  scale_ = double{rule.input.scale} / rule.output.scale;
  input_zero_ = rule.input.zero_point;
  base_.zero_point = static_cast<float>(rule.output.zero_point);
  base_.clamp = quantized_bounds(rule.clamp, rule.output, type);
}

Finish Finisher::operator()(double count, double divisor) const {
  Finish finish = base_;
  finish.offset = static_cast<float>(-count * input_zero_);
  finish.scale = bounded_scale(scale_ / divisor);
  return finish;
}

}  // namespace tw
