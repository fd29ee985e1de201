// The products of Winograd's planes in the fast precision.
//
// Each tile's channels in each plane are one prepared row, with a scale of its own, so a plane
// whose values are small loses no accuracy to one whose values are large. The weights are kept in
// the tile's domain, at half the size that floats would have.
#pragma once

#include "src/operators/winograd/blocking.h"

namespace tw {

class Int16Products {
 public:
  Int16Products(const WinogradWeights& weights, const WinogradBlocking& blocking,
                size_t& scratch_bytes);

  const char* kernel_name() const { return panels_->kernel.name; }
  size_t weight_bytes() const { return panels_->bytes(); }

  // Prepares one run's planes, as the block's rows from `first_row` on.
  void prepare(const float* planes, const PlaneStrides& strides, size_t first_row, size_t rows,
               std::byte* scratch) const;
  // The columns start at a block's, and are computed in whole panels.
  void multiply(size_t rows, Range columns, float* sums, const PlaneStrides& strides,
                std::byte* scratch) const;

 private:
  // Columns run over blocks of output channels, then planes, then a block's channels.
  size_t column_of(size_t plane, size_t channel) const;
  std::shared_ptr<const PreparedPanels> quantize(const WinogradWeights& weights) const;

  const WinogradBlocking& blocking_;
  size_t padded_outputs_;
  std::shared_ptr<const PreparedPanels> panels_;
  std::vector<float> zeros_;  // the bias that the kernel needs
  size_t row_bytes_, plane_bytes_;
  ScratchArray<std::byte> rows_;
};

}  // namespace tw
