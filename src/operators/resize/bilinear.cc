// Bilinear resizing, in two passes.
//
// The first pass interpolates an input row across, into a line of f32 that is as wide as a strip of
// the output. The second mixes two such lines into an output row. A strip is walked from top to
// bottom, and the lines of the last even and odd input rows are kept, so each is made only once.
// When enlarging, nearly all the work is then the second pass, which reads L1 and writes in order.
//
// In a volume, a line is itself mixed from those of two slices.
//
// A pixel whose weight is 0 is left out, so that an infinity or a NaN in it does not spread.
#include <optional>
#include <utility>

#include "src/operators/resize/resize_plan.h"
#include "src/operators/resize/step_table.h"

namespace tw {
namespace {

const BilinearKernel& bilinear_kernel(Type type) {
  return *find_kernel<BilinearKernel>([&](const BilinearKernel& k) { return k.type == type; });
}

class BilinearPlan final : public ResizePlan {
 public:
  BilinearPlan(const Tensors& layouts, LinearTaps slices, LinearTaps rows, LinearTaps columns)
      : ResizePlan(layouts, 2 * sizeof(float)),
        kernel_(bilinear_kernel(type_of(tensors.input().type))),
        floats_(bilinear_kernel(Type::f32)),
        slices_(std::move(slices)),
        rows_(std::move(rows)),
        columns_(std::move(columns)) {
    facts.kernel = kernel_.name;
    for (auto& line : lines_)
      line = reserve<float>(scratch_bytes, grain.columns * extents.channels + kernel_.lanes);
    const StepShape shape = {.lanes = kernel_.lanes,
                             .pixel_units = extents.channels,
                             .src_unit = element_,
                             .dst_unit = sizeof(float),
                             .src_pixels = across.input,
                             .dst_pixels = extents.columns,
                             .strip_pixels = grain.columns};
    if (input_.pixel == pixel_bytes_ && shape.suits_steps())
      step_weights_ = steps_.emplace(shape, columns_.sources, true).in_lanes(columns_.weights);
    for (size_t& column : columns_.sources) column *= input_.pixel;

    constexpr double kSlotsPerVector = 6;
    const double line_slots = (slices_.sources.empty() ? 1 : 2.5) * kSlotsPerVector *
                              extents.columns * extents.channels / kernel_.lanes;
    cost.slots += line_slots * extents.images * std::min(down.input, 2 * extents.rows);
    // Each band of rows starts with no lines.
    cost.block_slots = line_slots;
  }

  void compute(const Buffers& buffers, const Region& region, std::byte* scratch) const override {
    for (size_t n = region.images.begin; n < region.images.end; ++n) {
      for (size_t x = region.columns.begin; x < region.columns.end; x += grain.columns) {
        const bool is_volume = !slices_.sources.empty();
        resize_strip(input_.at(buffers.inputs[kInput], is_volume ? slices_.sources[n] : n, 0, 0),
                     is_volume ? slices_.weights[n] : 0, region.rows, strip_at(x),
                     output_.at(buffers.outputs[kOutput], n, 0, x), scratch);
      }
    }
  }

 private:
  void resize_strip(const void* image, float next_slice_weight, Range rows, Range strip, void* dst,
                    std::byte* scratch) const {
    size_t held[2] = {SIZE_MAX, SIZE_MAX};
    const auto line_of = [&](size_t row) {
      float* line = lines_[row % 2].in(scratch);
      if (std::exchange(held[row % 2], row) == row) return line;
      const void* src = advance(image, row * input_.row);
      next_slice_weight == 0 ? make_line(src, strip, line)
                             : mix_slices(src, next_slice_weight, strip, line, scratch);
      return line;
    };
    // A dense row of output is mixed as if it were one pixel.
    const bool dense = output_.pixel == pixel_bytes_;
    for (size_t y = rows.begin; y < rows.end; ++y) {
      const size_t row = rows_.sources[y];
      const float weight = rows_.weights[y];
      kernel_.down({.first = line_of(row),
                    .second = line_of(weight != 0 ? row + 1 : row),
                    .weight = weight,
                    .pixels = dense ? 1 : strip.size(),
                    .channels = extents.channels * (dense ? strip.size() : 1),
                    .dst = advance(dst, y * output_.row),
                    .dst_stride = output_.pixel});
    }
  }

  void mix_slices(const void* src, float weight, Range strip, float* line,
                  std::byte* scratch) const {
    float *const first = lines_[2].in(scratch), *const second = lines_[3].in(scratch);
    make_line(src, strip, first);
    make_line(advance(src, input_.image), strip, second);
    floats_.down({.first = first,
                  .second = second,
                  .weight = weight,
                  .pixels = 1,
                  .channels = extents.channels * strip.size(),
                  .dst = line,
                  .dst_stride = 0});
  }

  void make_line(const void* src, Range strip, float* line) const {
    if (steps_) {
      const Range steps = steps_->strip(strip.begin / grain.columns);
      kernel_.across_steps({.src = src,
                            .first = steps_->steps(steps, 0),
                            .second = steps_->steps(steps, 1),
                            .weights = &step_weights_[steps.begin * kernel_.lanes],
                            .line = line});
    } else {
      kernel_.across({.src = src,
                      .sources = &columns_.sources[strip.begin],
                      .weights = &columns_.weights[strip.begin],
                      .pixels = strip.size(),
                      .channels = extents.channels,
                      .next = input_.pixel,
                      .line = line});
    }
  }

  const BilinearKernel &kernel_, &floats_;
  LinearTaps slices_, rows_, columns_;  // a column's source is an offset in bytes
  std::optional<StepTable> steps_;
  std::vector<float> step_weights_;
  ScratchArray<float> lines_[4];  // of an even row and an odd one, then of two slices
};

}  // namespace

std::unique_ptr<Plan> plan_bilinear(const Tensors& tensors, LinearTaps slices, LinearTaps rows,
                                    LinearTaps columns) {
  return std::make_unique<BilinearPlan>(tensors, std::move(slices), std::move(rows),
                                        std::move(columns));
}

}  // namespace tw
