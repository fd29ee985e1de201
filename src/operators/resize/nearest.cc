// Nearest-neighbour resizing, which only copies pixels.
//
// Tables give each row's and each column's source. Large pixels are copied one by one. Small dense
// ones are picked from windows of the row, a vector at a time. An output row with the same source
// as the row above is then a plain copy of that row, made strip by strip while it is in L1.
#include <cstring>
#include <optional>

#include "src/operators/resize/resize_plan.h"
#include "src/operators/resize/step_table.h"

namespace tw {
namespace {

class NearestPlan final : public ResizePlan {
 public:
  NearestPlan(const Tensors& layouts, std::vector<size_t> slices, std::vector<size_t> rows,
              std::vector<size_t> columns)
      : ResizePlan(layouts, element_bytes(layouts.input().type)),
        pixels_(*find_kernel<PixelsKernel>()),
        slices_(std::move(slices)),
        rows_(std::move(rows)),
        columns_(std::move(columns)) {
    if (input_.pixel == pixel_bytes_ && output_.pixel == pixel_bytes_) try_steps();
    facts.kernel = steps_ ? pick_->name : pixels_.name;
    for (size_t& column : columns_) column *= input_.pixel;
  }

  void compute(const Buffers& buffers, const Region& region, std::byte*) const override {
    for (size_t n = region.images.begin; n < region.images.end; ++n) {
      for (Range rows = {0, region.rows.begin}; rows.end < region.rows.end;) {
        rows.begin = rows.end++;
        while (rows.end < region.rows.end && rows_[rows.end] == rows_[rows.begin]) ++rows.end;
        const void* src = input_.at(buffers.inputs[kInput], slices_.empty() ? n : slices_[n],
                                    rows_[rows.begin], 0);
        for (size_t x = region.columns.begin; x < region.columns.end; x += grain.columns)
          copy_strip(src, strip_at(x), rows.size(),
                     output_.at(buffers.outputs[kOutput], n, rows.begin, x));
      }
    }
  }

 private:
  void try_steps() {
    const size_t unit = pixel_bytes_ % sizeof(float) == 0 ? sizeof(float) : 1;
    pick_ = find_kernel<PickKernel>([&](const PickKernel& k) { return k.unit == unit; });
    if (pick_ == nullptr) return;
    const StepShape shape = {.lanes = pick_->width / unit,
                             .pixel_units = pixel_bytes_ / unit,
                             .src_unit = unit,
                             .dst_unit = unit,
                             .src_pixels = across.input,
                             .dst_pixels = extents.columns,
                             .strip_pixels = grain.columns};
    if (shape.suits_steps()) steps_.emplace(shape, columns_, false);
  }

  // Writes `repeats` equal rows.
  void copy_strip(const void* src, Range strip, size_t repeats, void* dst) const {
    const size_t bytes = strip.size() * pixel_bytes_;
    for (size_t i = 0; i < repeats; ++i) {
      void* row = advance(dst, i * output_.row);
      if (!steps_) {
        pixels_.run({.src = src,
                     .sources = &columns_[strip.begin],
                     .pixels = strip.size(),
                     .pixel_bytes = pixel_bytes_,
                     .dst = row,
                     .dst_stride = output_.pixel});
      } else if (i == 0) {
        pick_->run(src, steps_->steps(steps_->strip(strip.begin / grain.columns)), row, bytes);
      } else {
        std::memcpy(row, dst, bytes);
      }
    }
  }

  const PixelsKernel& pixels_;
  const PickKernel* pick_ = nullptr;
  std::vector<size_t> slices_, rows_, columns_;  // the sources; a column's is an offset in bytes
  std::optional<StepTable> steps_;
};

}  // namespace

std::unique_ptr<Plan> plan_nearest(const Tensors& tensors, std::vector<size_t> slices,
                                   std::vector<size_t> rows, std::vector<size_t> columns) {
  return std::make_unique<NearestPlan>(tensors, std::move(slices), std::move(rows),
                                       std::move(columns));
}

}  // namespace tw
