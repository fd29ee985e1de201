// Descriptions of operators to measure, and the built-in networks.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "tilewright.h"

namespace tw::bench {

enum class Kind : uint8_t {
  conv,
  fully_connected,
  matmul,
  max_pool,
  average_pool,
  reduce,
  transpose,
  depth_to_space,
  space_to_depth,
  pack
};

struct Layer {
  std::string name;
  Kind kind = Kind::conv;
  tw_type type = TW_F32;
  tw_type weight_type = TW_TYPE_NONE;  // by default that of the tensors, or s8 for codes
  std::vector<size_t> input;
  tw_window window = TW_WINDOW_INIT;
  size_t outputs = 0, groups = 1;
  tw_clamp clamp = TW_CLAMP_INIT;
  bool residual = false;
  tw_reduction reduction = TW_REDUCE_MEAN;
  std::vector<int32_t> axes = {1, 2};  // or the permutation
  tw_depth_to_space_desc blocks = TW_DEPTH_TO_SPACE_DESC_INIT;
  std::vector<size_t> right = {};
  tw_matmul_desc matmul = TW_MATMUL_DESC_INIT;
  bool constant_right = false;
  tw_pack_desc pack = TW_PACK_DESC_INIT;
};

// The operator and its shape, in a few words.
std::string describe(const Layer& layer);

const std::map<std::string, std::vector<Layer> (*)(size_t batch)>& networks();

}  // namespace tw::bench
