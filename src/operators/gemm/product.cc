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

const char* obstacle_to_pairing(const Product& product) {
  if (product.right.type != Type::f32 || product.depth() == 0) return "it takes weights of f32";
  if (product.groups != 1 || !product.batch.empty() || by_rows(product))
    return "it takes one matrix of weights, and an input that is not transposed";
  return nullptr;
}

// The kernel takes the product of each column's own scale and the epilogue's.
bool scales_combine(const PairedPanels& pairs, const ChannelEpilogue& epilogue) {
  for (size_t j = 0; j < std::min(epilogue.scales.size(), pairs.columns()); ++j) {
    const float own = pairs.column_scales[j], given = epilogue.scales[j];
    if (own != 0 && given != 0 && given != 1 && !std::isnormal(own * given)) return false;
  }
  return true;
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
    if (p.pairs != nullptr) facts.algorithm = "paired";
    facts.multiply_adds = p.live_share * extents.pixels() * extents.channels * p.depth();

    constexpr double kStoreSlots = 0.5, kRowSlots = 10;
    const double rows = rows_of_a(p), matrices = extents.pixels() / rows;
    const double right_bytes = p.live_share * p.depth() * extents.channels * size_of(p.right.type);
    const double products =
        p.pairs != nullptr
            ? paired_row_slots(p.pairs->kernel, p.depth(), p.outputs)
            : p.live_share * row_slots(driver_.kernel(), p.geometry.taps(), p.inputs, p.outputs);
    const double row = products + kStoreSlots * p.outputs + kRowSlots;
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

double pairing_gain(const Product& product) {
  // With fewer rows, the time goes to reading the weights.
  constexpr size_t kFewestRows = 12;
  constexpr double kGatherSlots = 4;
  if ((machine().features & feature::kSeparateAdders) == 0 ||
      obstacle_to_pairing(product) != nullptr || rows_of_a(product) < kFewestRows)
    return 0;
  const PairedKernel& kernel = *find_kernel<PairedKernel>();
  const double gathering = product.geometry.taps() > 1 && product.type == Type::f32
                               ? kGatherSlots * product.depth() / kernel.lanes
                               : 0;
  const double plain =
      product.live_share *
      row_slots(*product.right.kernel, product.geometry.taps(), product.inputs, product.outputs);
  return std::max(plain - paired_row_slots(kernel, product.depth(), product.outputs) - gathering,
                  0.0);
}

bool try_pairing(
    Product& product, const PlanOptions& options,
    const std::function<std::shared_ptr<const PairedPanels>(const PairedKernel&)>& make) {
  const bool forced = options.algorithm == "paired";
  if (!forced && (options.algorithm != "auto" || pairing_gain(product) == 0)) return false;
  const char* obstacle = obstacle_to_pairing(product);
  std::shared_ptr<const PairedPanels> pairs =
      obstacle == nullptr ? make(*find_kernel<PairedKernel>()) : nullptr;
  if (pairs && !scales_combine(*pairs, product.epilogue))
    pairs = nullptr, obstacle = "the scale after it is too large or too small";
  if (!pairs && forced) {
    unsupported(
        R"(algorithm is "paired": %s)",
        obstacle != nullptr
            ? obstacle
            : "the weights are written, not finite or too uneven, or would pass max_weight_bytes");
  }
  if (!pairs) return false;
  product.right = {.kernel = &pairs->kernel, .panels = pairs.get()};
  product.pairs = pairs, product.live_share = 1;
  return true;
}

std::unique_ptr<Plan> plan_product(const Tensors& tensors, const PlanOptions& options,
                                   Product product) {
  return std::make_unique<ProductPlan>(tensors, options, std::move(product));
}

}  // namespace tw
