#include "src/operators/gemm/product.h"

#include "src/operators/cost.h"
#include "src/operators/gemm/driver.h"
#include "src/operators/tensor.h"

namespace tw {
namespace {

bool by_rows(const Product& product) {
  return product.right_row_stride != 0 || product.transposed();
}

// The pixels that are multiplied by one B.
size_t rows_of_a(const Product& product) {
  const Geometry& geometry = product.geometry;
  return by_rows(product) ? geometry.w.output
                          : geometry.pixels() / (product.batch.empty() ? 1 : geometry.batch);
}

class ProductPlan final : public Plan {
 public:
  ProductPlan(const Tensors& layouts, const PlanOptions& options, Product product)
      : Plan(layouts),
        product_(std::move(product)),
        driver_(product_, tensors.input(), rows_of_a(product_), scratch_bytes) {
    const Product& p = product_;
    down = p.geometry.h, across = p.geometry.w;
    reads_windows = p.right.panels != nullptr && p.batch.empty() && !by_rows(p);
    grain.channels = driver_.channel_grain();
    facts.kernel = driver_.kernel().name;
    facts.multiply_adds = p.live_share * extents.pixels() * extents.channels * p.depth();

    constexpr double kStoreSlots = 0.5, kRowSlots = 10;
    const double rows = rows_of_a(p), matrices = extents.pixels() / rows;
    const double right_bytes = p.live_share * p.depth() * extents.channels * size_of(p.right.type);
    const double row =
        p.live_share * row_slots(driver_.kernel(), p.geometry.taps(), p.inputs, p.outputs) +
        kStoreSlots * p.outputs + kRowSlots;
    cost = {
        .slots = matrices * overlapped(rows * p.groups * row, weight_slots(right_bytes, options)),
        .blocks = matrices * std::max(rows / driver_.strip_rows(), 1.0),
        .block_slots = rereading_slots(right_bytes),
        .input_slots =
            p.groups == 1 ? sharing_slots(element_count(tensors.input()) * size_of(p.type)) : 0};
  }

  void compute(const Buffers& buffers, const Region& region, std::byte* scratch) const override {
    const Product& p = product_;
    const ProductDriver::Operands first = {
        .input = buffers.inputs[kInput],
        .right = p.right.panels != nullptr ? p.right.panels->panel(0, 0) : buffers.inputs[kRight],
        .output = buffers.outputs[kOutput],
        .residual = residual(buffers)};
    if (p.batch.empty() && !by_rows(p)) return driver_.compute(first, region, scratch);

    for (size_t image = region.images.begin; image < region.images.end; ++image) {
      ProductDriver::Operands at = at_image(first, image);
      Region part = region;
      part.images = {0, 1};
      const size_t step = by_rows(p) ? 1 : region.rows.size();
      const void* right = at.right;
      for (size_t y = region.rows.begin; y < region.rows.end; y += step) {
        part.rows = {y, y + step};
        at.right = advance(right, y * p.right_row_stride);
        driver_.compute(at, part, scratch);
      }
    }
  }

 private:
  ProductDriver::Operands at_image(ProductDriver::Operands at, size_t image) const {
    for (auto loop = product_.batch.begin(); image != 0; image /= loop->length, ++loop) {
      const size_t i = image % loop->length;
      at = {
          .input = advance(at.input, i * loop->input),
          .right = advance(at.right, i * loop->right),
          .output = advance(at.output, i * loop->output),
          .residual = at.residual != nullptr ? advance(at.residual, i * loop->residual) : nullptr};
    }
    return at;
  }

  Product product_;
  ProductDriver driver_;
};

}  // namespace

std::unique_ptr<Plan> plan_product(const Tensors& tensors, const PlanOptions& options,
                                   Product product) {
  return std::make_unique<ProductPlan>(tensors, options, std::move(product));
}

}  // namespace tw
