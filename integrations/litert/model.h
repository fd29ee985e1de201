// The host's nodes and tensors, and the constants that they stand for.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <stdexcept>
#include <vector>

#include "client/client.h"
#include "integrations/litert/interface.h"

namespace tw::litert {

// The reason why a node is left to the host.
struct Refusal : std::runtime_error {
  using runtime_error::runtime_error;
};

inline void require(bool condition, const char* reason) {
  if (!condition) throw Refusal(reason);
}

inline bool is_8_bit(tw_type type) { return type == TW_S8 || type == TW_U8; }

inline constexpr int32_t kDequantize = 6, kDensify = 124;

struct Node {
  bool has_input(size_t place) const { return place < inputs.size() && inputs[place] >= 0; }
  int32_t input(size_t place) const {
    require(has_input(place), "an input is missing");
    return inputs[place];
  }
  template <class Options>
  const Options& options() const {
    require(given_options != nullptr, "its options are missing");
    return *static_cast<const Options*>(given_options);
  }

  int32_t index, code, version;
  std::vector<int32_t> inputs, outputs;
  const void* given_options;
};

// A dense array, which owns its data unless the model does.
struct Constant {
  tw_layout layout;
  const void* data;
  std::shared_ptr<const void> owner = nullptr;
};

// TW_TYPE_NONE for a type that the library lacks.
tw_layout layout_of(const HostTensor& tensor);

class Model {
 public:
  explicit Model(Context* context);

  const std::vector<Node>& nodes() const { return nodes_; }
  const Node& node(int32_t index) const { return nodes_[places_.at(index)]; }
  const HostTensor& tensor(int32_t index) const { return context_->tensors[index]; }
  tw_type type(int32_t index) const { return layout_of(tensor(index)).type; }
  // A tensor's length in the file, which a resize may have left behind. -1 is its last axis.
  size_t declared_length(int32_t index, int axis) const;
  bool is_output(int32_t index) const { return std::ranges::count(outputs_, index) != 0; }

  // Of 8-bit values, with one zero point and a scale for each place along `axis`, or just one.
  struct Scales {
    std::span<const float> values;
    int32_t zero_point;
  };
  Scales scales(int32_t index, size_t axis) const;
  tw_quantization quantization(int32_t index) const;

  // What is dequantized or made dense from a constant is one too.
  bool is_constant(int32_t index) const;
  Constant constant(int32_t index) const;
  Constant floats(int32_t index) const;
  std::vector<int32_t> integers(int32_t index) const;

 private:
  Context* context_;
  std::vector<Node> nodes_;                     // in the order in which they run
  std::map<int32_t, size_t> places_, writers_;  // in that order, of nodes and of tensors' writers
  std::vector<int32_t> outputs_;
};

}  // namespace tw::litert
