// A product of floats: matrix multiply, fully connected, and direct convolution.
//
// Each output pixel is a row of the left operand, A. In a convolution that row is the pixel's
// window, so the depth runs over taps and then channels; otherwise the window is the one pixel.
// Each output channel is a column of the right operand, B.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "src/operators/gemm/prepared.h"
#include "src/operators/gemm/right_operand.h"
#include "src/operators/geometry.h"
#include "src/operators/operator.h"

namespace tw {

struct Product {
  // A dimension of a batch of matrices, with each operand's stride in bytes.
  struct Batch {
    size_t length, input, right, output, residual;
  };

  size_t depth() const { return geometry.taps() * inputs; }
  // Whether the rows of A are its columns in memory.
  bool transposed() const { return inputs > 1 && channel_stride != size_of(type); }

  Geometry geometry;
  Type type;               // of A, the output and the residual
  size_t inputs, outputs;  // channels in each group
  size_t groups = 1;
  size_t channel_stride = size_of(type);  // of A
  RightOperand right;
  ChannelEpilogue epilogue;
  // If B is not the same for every pixel: its stride from one row of pixels to the next, and the
  // dimensions that count images, innermost first. Otherwise the geometry gives the images.
  size_t right_row_stride = 0;
  std::vector<Batch> batch = {};
  // The share of its taps that a tile multiplies, on average. Under 1, tiles skip the taps that are
  // in the padding for all their pixels, so B must be finite.
  double live_share = 1;
  std::shared_ptr<const PreparedPanels> prepared = nullptr;  // B's panels again, if they are that
  size_t copied_bytes = 0;  // of those, if the operator keeps the plain ones too
};

// The slots that the whole product would take with these prepared rows, or with plain ones if null.
double product_slots(const Product& product, const PreparedKernel* kernel,
                     const PlanOptions& options);

// The kernel of prepared rows that the options ask for, or else the one that gains most, or null.
const PreparedKernel* choose_preparation(const Product& product, const PlanOptions& options);

// Makes the product one of that kernel. `make` returns null if the weights do not suit, which is a
// failure if the options asked for it.
bool try_preparing(Product& product, const PreparedKernel& kernel, const PlanOptions& options,
                   const std::function<std::shared_ptr<const PreparedPanels>()>& make);

std::unique_ptr<Plan> plan_product(const Tensors& tensors, const PlanOptions& options,
                                   Product product);

}  // namespace tw
