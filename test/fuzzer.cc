// A libFuzzer target. The first byte picks one of the random operator tests, and the others make
// its choices: descriptors, shapes, strides and threads. The test holds the reference.
#include <gtest/gtest.h>

#include <cstdlib>

#include "test/support/choices.h"

// NOLINTBEGIN(readability-identifier-naming): libFuzzer's names
extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  testing::InitGoogleTest(argc, *argv);
  auto& listeners = testing::UnitTest::GetInstance()->listeners();
  struct Abort : testing::EmptyTestEventListener {
    void OnTestPartResult(const testing::TestPartResult& result) override {
      if (!result.failed()) return;
      std::cerr << result;
      std::abort();
    }
  };
  delete listeners.Release(listeners.default_result_printer());
  listeners.Append(new Abort);
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  // clang-format off
  static constexpr const char* kTests[] = {
      "Wild.Convolution", "Wild.Products", "Wild.Pooling", "Wild.Reduce", "Wild.Moves",
      "Wild.WinogradStages", "Conv.RandomDense", "Conv.RandomGrouped", "Conv.RandomDepthwise",
      "Conv.Depthwise3x3", "FullyConnected.RandomShapes", "F16Conv.Random", "F16Conv.Pointwise",
      "QuantizedConv.Random", "QuantizedConv.ThreeByThreeAndPointwise", "Guard.ScatteredOutliers",
      "MatMul.RandomShapes", "MatMul.EmptyDimensions", "Pool.SmallWindows", "Pool.Global",
      "LargePool.LargeWindows", "Reduce.RandomShapes", "Reduce.EmptyAxes", "Transpose.Random",
      "F16Conv.Depthwise", "QuantizedConv.Depthwise", "DepthToSpace.Random",
      "LargePacking.LargeMatrices", "Winograd.StagesMakeAConvolution",
      "Elementwise.RandomShapes", "Wild.Elementwise", "Wild.Graphs", "RandomGraphs.SmallImages",
      "RandomGraphs.LargerImages", "Pool.FewChannels", "Resize.RandomNearest",
      "Resize.RandomBilinear", "Pad.Random", "Wild.Resize", "Wild.Pad", "Prepared.RandomShapes",
      "Prepared.RowsOfEveryKind", "Fast.WinogradKeepsOutliersAndZerosInTheirWindows",
      "Wild.TransposedConvolution", "ConvTranspose.Random",
      "Wild.Norms", "Softmax.RandomShapes", "LayerNorm.RandomShapes", "GroupNorm.RandomShapes",
      "NormGraph.RandomLayouts", "Volumes.RandomConvolution", "Volumes.RandomTransposedConvolution",
      "Volumes.RandomPooling", "Volumes.RandomResizing", "Volumes.QuantizedConvolution",
      "Volumes.OutliersStayInTheirOwnWindows", "Wild.Volumes", "Attention.RandomShapes",
      "AttentionGraph.EverySpellingBecomesOneStep", "DynamicConv.Random", "DynamicConv.Depthwise"};
  // clang-format on
  if (size == 0) return 0;
  GTEST_FLAG_SET(filter, kTests[data[0] % std::size(kTests)]);
  tw::test::steer({data + 1, size - 1});
  if (RUN_ALL_TESTS() != 0 || testing::UnitTest::GetInstance()->test_to_run_count() != 1)
    std::abort();
  return 0;
}
// NOLINTEND(readability-identifier-naming)
