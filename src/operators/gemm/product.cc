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

const char* obstacle_to_preparing(const Product& product) {
  if (product.right.type != Type::f32 || product.depth() == 0) return "it takes weights of f32";
  if (product.groups != 1 || !product.batch.empty() || by_rows(product))
    return "it takes one matrix of weights, and an input that is not transposed";
  return nullptr;
}

// The kernel takes the product of each column's own scale and the epilogue's.
bool scales_combine(const PreparedPanels& panels, const ChannelEpilogue& epilogue) {
  for (size_t j = 0; j < std::min(epilogue.scales.size(), panels.columns()); ++j) {
    const float own = panels.column_scales[j], given = epilogue.scales[j];
    if (own != 0 && given != 0 && given != 1 && !std::isnormal(own * given)) return false;
  }
  return true;
}

// Of the weights that a row meets.
double right_bytes(const Product& p, const PreparedKernel* prepared) {
  const double share = prepared != nullptr ? 1.0 / prepared->word_values : p.live_share;
  return share * p.depth() * p.groups * p.outputs * size_of(p.right.type);
}

double slots_with(const Product& p, const IgemmKernel& plain, const PreparedKernel* prepared,
                  const PlanOptions& options) {
  constexpr double kStoreSlots = 0.35, kRowSlots = 15, kGatherSlots = 4;
  double row = kStoreSlots * p.outputs + kRowSlots;
  if (prepared == nullptr) {
    row += p.live_share * row_slots(plain, p.geometry.taps(), p.inputs, p.outputs);
  } else {
    row += prepared_row_slots(*prepared, p.depth(), p.outputs);
    if (p.geometry.taps() > 1 && p.type == Type::f32)
      row += kGatherSlots * p.depth() / prepared->lanes;
  }
  const double rows = rows_of_a(p);
  return p.geometry.pixels() / rows *
         overlapped(rows * p.groups * row, weight_slots(right_bytes(p, prepared), options));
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
    if (p.prepared != nullptr) facts.algorithm = algorithm_of(p.prepared->kernel);
    facts.weight_bytes = p.copied_bytes;
    facts.multiply_adds = p.live_share * extents.pixels() * extents.channels * p.depth();

    const double rows = rows_of_a(p);
    const PreparedKernel* prepared = p.prepared != nullptr ? &p.prepared->kernel : nullptr;
    cost = {.slots = slots_with(p, driver_.kernel(), prepared, options),
            .blocks = extents.pixels() / rows * std::max(rows / driver_.strip_rows(), 1.0),
            .block_slots = rereading_slots(right_bytes(p, prepared)),
            .input_slots = p.groups == 1
                               ? sharing_slots(element_count(tensors.input()) * size_of(p.type))
                               : 0};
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

double product_slots(const Product& product, const PreparedKernel* kernel,
                     const PlanOptions& options) {
  return slots_with(product, *product.right.kernel, kernel, options);
}

const PreparedKernel* choose_preparation(const Product& product, const PlanOptions& options) {
  if (options.algorithm == "paired") return &paired_kernel();
  if (options.algorithm == "int16") return &int16_kernel();
  if (options.algorithm != "auto" || obstacle_to_preparing(product) != nullptr) return nullptr;
  const PreparedKernel* best = nullptr;
  const auto consider = [&](const PreparedKernel& kernel, double margin) {
    if (margin * product_slots(product, &kernel, options) < product_slots(product, best, options))
      best = &kernel;
  };
  // With fewer rows, the time goes to reading the weights.
  constexpr size_t kFewestPairedRows = 12;
  if ((machine().features & feature::kSeparateAdders) != 0 &&
      rows_of_a(product) >= kFewestPairedRows)
    consider(paired_kernel(), 1);
  if (options.fast && product.depth() <= kLongestInt16Sum) consider(int16_kernel(), kLeastFastGain);
  return best;
}

bool try_preparing(Product& product, const PreparedKernel& kernel, const PlanOptions& options,
                   const std::function<std::shared_ptr<const PreparedPanels>()>& make) {
  const char* obstacle = obstacle_to_preparing(product);
  std::shared_ptr<const PreparedPanels> panels = obstacle == nullptr ? make() : nullptr;
  if (panels && !scales_combine(*panels, product.epilogue))
    panels = nullptr, obstacle = "the scale after it is too large or too small";
  if (!panels && options.algorithm != "auto") {
    unsupported(R"(algorithm is "%s": %s)", algorithm_of(kernel),
                obstacle != nullptr ? obstacle
                                    : "the weights are written, not finite, too uneven or too "
                                      "many, or would pass max_weight_bytes");
  }
  if (!panels) return false;
  product.right = {.kernel = &panels->kernel, .panels = panels.get()};
  product.prepared = panels, product.live_share = 1;
  return true;
}

std::unique_ptr<Plan> plan_product(const Tensors& tensors, const PlanOptions& options,
                                   Product product) {
  return std::make_unique<ProductPlan>(tensors, options, std::move(product));
}

}  // namespace tw
