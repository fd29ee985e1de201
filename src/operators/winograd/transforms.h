// Takes runs of tiles into Winograd's domain, and back. Tensors of f16 are converted a run at a
// time.
#pragma once

#include <optional>

#include "src/operators/winograd/guard.h"

namespace tw {

class TileTransforms {
 public:
  // The geometry, the epilogue and the blocking must outlive it.
  TileTransforms(Type type, const Geometry& geometry, const ChannelEpilogue& epilogue,
                 const WinogradBlocking& blocking, size_t columns, size_t& scratch_bytes);

  // A run's input as floats, under one slice of the kernel. `input` starts at the group's channels.
  RunInput input_of(const void* input, const TileRun& run, size_t slice, std::byte* scratch) const;

  // Bt d B, to the rows of planes that start at `planes`. The phases of the height are
  // `phase_stride` floats apart. Returns the energy that it measured.
  float transform_input(const TileRun& run, const RunInput& input, float* planes,
                        const PlaneStrides& strides, size_t phase_stride, std::byte* scratch) const;

  // At m A and the epilogue, for these channels of the outputs that the guard has not withheld.
  void transform_output(const ProductDriver::Operands& operands, const TileRun& run,
                        const Withheld& withheld, Range channels, const float* planes,
                        const PlaneStrides& strides, std::byte* scratch) const;

 private:
  size_t input_columns(size_t tiles) const;
  void store_narrowed(const PassArgs& wanted, size_t channel, std::byte* scratch) const;

  const Geometry& geometry_;
  const ChannelEpilogue& epilogue_;
  Tile tile_;
  size_t element_;  // bytes, in the tensors
  size_t inputs_, lanes_;
  size_t columns_;  // output channels at a time, in whole vectors
  std::optional<Widener> widen_;
  std::optional<Narrower> narrow_;

  // Scratch arrays, and their strides in floats.
  ScratchArray<float> between_;    // [point of the height][column][channel], between the two passes
  ScratchArray<float> converted_;  // [slice][row][column][channel]: a run's input, or its output
  size_t input_ahead_, output_ahead_;  // in bytes, to the run that is prefetched
  size_t between_row_, converted_row_ = 0;
};

}  // namespace tw
