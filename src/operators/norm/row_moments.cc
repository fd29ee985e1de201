#include "src/operators/norm/row_moments.h"

#include "src/operators/norm/normalization.h"
#include "src/operators/norm/walk.h"
#include "src/operators/tensor.h"
#include "src/runtime/memory.h"

namespace tw {
namespace {

constexpr double kVectorSlots = 4;

// Whether a channel's elements are adjacent, and not a pixel's.
bool is_planar(const tw_layout& input) {
  const size_t columns = input.rank - 2, element = element_bytes(input.type);
  return input.dims[columns] > 1 ? input.strides[columns] == element
                                 : input.strides[columns + 1] != element;
}

class RowMomentsPlan final : public Plan {
 public:
  explicit RowMomentsPlan(const Tensors& layouts)
      : Plan(layouts),
        kernel_(kernel_for<MomentsKernel>(tensors.input())),
        segments_(RowSegments::of(tensors.input())),
        rows_(tensors.input(), tensors.input(), {0, tensors.input().rank - 2}),
        planar_(is_planar(tensors.input())) {
    extents = Extents::of(tensors.input());
    grain = {.columns = segments_.length, .channels = planar_ ? kMaxLanes : extents.channels};
    down = {.input = extents.rows, .output = extents.rows};
    across = {.input = extents.columns, .output = extents.columns};
    const double vectors = 1.0 * element_count(tensors.input()) / kernel_.lanes;
    cost.slots = pass_slots(tensors.input(), 1, vectors, kVectorSlots);
    facts.kernel = kernel_.name;
  }

  // Any range of channels will do, though the grain asks for more.
  void compute(const Buffers& buffers, const Region& region, std::byte*) const override {
    const tw_layout &input = tensors.input(), &output = tensors.output();
    const size_t column_stride = input.strides[input.rank - 2],
                 channel_stride = input.strides[input.rank - 1];
    const void* const src = advance(buffers.inputs[kInput], region.channels.begin * channel_stride);
    float* const moments = static_cast<float*>(buffers.outputs[kOutput]) + region.channels.begin;
    const size_t in_row = segments_.in_row(),
                 first_segment = region.columns.begin / segments_.length;
    const auto compute_row = [&](size_t row, const void* x) {
      size_t segment = row * in_row + first_segment;
      for (size_t column = region.columns.begin; column < region.columns.end;
           column += segments_.length) {
        (planar_ ? kernel_.along : kernel_.across)(
            {.src = advance(x, column * column_stride),
             .lines = region.channels.size(),
             .line_stride = channel_stride,
             .length = std::min(segments_.length, region.columns.end - column),
             .element_stride = column_stride,
             .moments = advance(moments, segment++ * output.strides[1]),
             .moment_stride = output.strides[2]});
      }
    };
    for (size_t image = region.images.begin; image < region.images.end; ++image) {
      size_t row = image * extents.rows + region.rows.begin;
      rows_.for_each_run({row, row + region.rows.size()}, [&](size_t offset, size_t, Loop run) {
        for (size_t i = 0; i < run.length; ++i)
          compute_row(row++, advance(src, offset + i * run.src));
      });
    }
  }

 private:
  const MomentsKernel& kernel_;
  RowSegments segments_;
  Walk rows_;
  bool planar_;
};

}  // namespace

RowSegments RowSegments::of(const tw_layout& input) {
  // A segment is summed in f32, and should be a small part of the work of a thread.
  constexpr size_t kLongestRow = 4096, kPixelsInSegment = 256;
  const size_t columns = input.dims[input.rank - 2];
  const size_t rows =
      element_count(shape_only(input.type, dims_of(input).subspan(1, input.rank - 3)));
  const bool whole = rows > 1 && columns <= kLongestRow;
  const size_t longest = whole || is_planar(input) ? kLongestRow : kPixelsInSegment;
  return {.rows = rows, .columns = columns, .length = std::min(columns, longest)};
}

std::vector<tw_layout> RowMoments::infer(std::span<const tw_layout> inputs) const {
  const tw_layout& input = inputs[kInput];
  const RowSegments segments = RowSegments::of(input);
  const size_t dims[] = {input.dims[0], segments.rows * segments.in_row(), kMomentCount,
                         input.dims[input.rank - 1]};
  return {dense_layout(TW_F32, dims)};
}

std::unique_ptr<Plan> RowMoments::plan(const Tensors& tensors, const PlanOptions&) const {
  return std::make_unique<RowMomentsPlan>(tensors);
}

}  // namespace tw
