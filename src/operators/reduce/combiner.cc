#include "src/operators/reduce/combiner.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "src/dispatch/machine.h"
#include "src/operators/operator.h"
#include "src/operators/tensor.h"

namespace tw {
namespace {

void check_scale(float scale, const char* name) {
  if (!(scale > 0 && std::isfinite(scale)))
    invalid("the %s scale is %g: it must be positive and finite", name, scale);
}

int lowest_code(Type type) { return type == Type::s8 ? -128 : 0; }

void check_zero_point(int32_t zero_point, Type type, const char* name) {
  const int lowest = lowest_code(type);
  if (zero_point < lowest || zero_point > lowest + 255) {
    invalid("the %s zero point is %d: it must be %d to %d", name, zero_point, lowest, lowest + 255);
  }
}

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
  if (layout.type > TW_U8)
    invalid("input has type %s: it must be f32, f16, s8 or u8", type_name(layout.type));
  const auto type = static_cast<Type>(layout.type - TW_F32);
  if (is_code(type)) {
    check_zero_point(input.zero_point, type, "input");
    check_zero_point(output.zero_point, type, "output");
  }
  return type;
}

Finisher::Finisher(const OutputRule& rule, Type type)
    : base_{.clamp = rule.clamp},
      clamps_(rule.clamp.min != -kInfinity || rule.clamp.max != kInfinity) {
  if (!is_code(type)) return;
  scale_ = double{rule.input.scale} / rule.output.scale;
  input_zero_ = rule.input.zero_point;
  base_.zero_point = static_cast<float>(rule.output.zero_point);
  const auto code = [&](double real) {
    const double nearest = std::round(real / rule.output.scale) + rule.output.zero_point;
    return static_cast<float>(
        std::clamp<double>(nearest, lowest_code(type), lowest_code(type) + 255));
  };
  base_.clamp = {code(rule.clamp.min), code(rule.clamp.max)};
}

Finish Finisher::operator()(double count, double divisor) const {
  Finish finish = base_;
  finish.offset = static_cast<float>(-count * input_zero_);
  // Past these bounds every result is the zero point, or saturates.
  finish.scale = static_cast<float>(std::clamp(scale_ / divisor, 1e-30, 1e10));
  return finish;
}

}  // namespace tw
