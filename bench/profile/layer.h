// Descriptions of the operators to measure, and of how they are joined.
#pragma once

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
  pack,
  elementwise,
  concat,  // of channels
  flatten
};

// One node of a graph.
struct Layer {
  bool is_filter() const { return kind == Kind::conv || kind == Kind::fully_connected; }
  // Such layers only join others, and are usually fused away.
  bool is_glue() const {
    return kind == Kind::elementwise || kind == Kind::concat || kind == Kind::flatten;
  }

  std::string name;
  Kind kind = Kind::conv;
  // The names of earlier layers. Any other name becomes an input of the graph, with the shape
  // `input` if it comes first, and otherwise `right`, or the first source's if that is empty.
  std::vector<std::string> sources = {"input"};
  std::vector<size_t> input = {}, right = {};
  tw_window window = TW_WINDOW_INIT;
  size_t outputs = 0, groups = 1;
  float gain = 1;  // of the seeded weights, over those that keep the values' size
  tw_reduction reduction = TW_REDUCE_MEAN;
  std::vector<int32_t> axes = {1, 2};  // or the permutation
  tw_depth_to_space_desc blocks = TW_DEPTH_TO_SPACE_DESC_INIT;
  tw_matmul_desc matmul = TW_MATMUL_DESC_INIT;
  bool constant_right = false;
  tw_pack_desc pack = TW_PACK_DESC_INIT;
  tw_elementwise_desc elementwise = TW_ELEMENTWISE_DESC_INIT;
};

// The last layer gives the output.
using Network = std::vector<Layer>;

size_t arity(tw_function function);

// The function with its usual parameters, by which a clamp is ReLU6.
tw_elementwise_desc usual_desc(tw_function function);

// The operator and its shape, in a few words.
std::string describe(const Layer& layer);

}  // namespace tw::bench
