// Recognising a node, and its neighbours, as a layer that the library can compute.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "integrations/onnxruntime/graph.h"
#include "integrations/onnxruntime/program.h"

namespace tw::ort {

// Adds a layer's steps to a program, and returns a buffer of its own with the result.
using Emit = std::function<View(Program&, std::span<const View> inputs)>;

// What running a layer here is worth.
enum class Worth : uint8_t {
  glue,  // only that its neighbours stay together
  even,  // about the host's speed, so no reason to part the host's own nodes
  gains,
};

struct Layer {
  std::vector<const Node*> nodes;  // the last one gives the output
  std::vector<const Value*> inputs;
  const Value* output = nullptr;
  Worth worth = Worth::gains;
  std::function<Emit()> compile;  // packs the weights, while the graph lasts
};

// Thrown to leave a node to the host.
struct Left {
  std::string reason;
};

inline void need(bool condition, const char* reason) {
  if (!condition) throw Left{reason};
}

inline bool is_float(tw_type type) { return type == TW_F32 || type == TW_F16; }
inline bool is_quantized(tw_type type) { return type == TW_S8 || type == TW_U8; }

size_t rank_of(const Value& value);
const Value& constant(const Value* value, const char* reason);
// A constant's elements.
std::vector<float> floats(const Value& value);
Integers integers(const Value& value);
// Of a whole tensor.
tw_quantization quantization(const Value* scale, const Value* zero_point);

class Match {
 public:
  Match(const Node& first, const std::vector<bool>& taken);

  // The node that alone reads the layer's output, if it is this operator and is free.
  const Node* next(const char* op) const;
  void append(const Node& follower);
  // Its other input.
  const Value* operand(const Node& follower) const;

  // Each of these takes in the nodes that follow, if they are of its kind.
  tw_clamp fuse_clamp();
  void fuse_residual();  // which becomes the last input
  // A Mul or an Add of a constant that varies only along the last axis, of `channels`.
  std::optional<std::vector<float>> fuse_channels(const char* op, size_t channels);

  // Whether the first input comes from a DequantizeLinear of codes.
  bool reads_codes() const;
  // Takes that in, and the QuantizeLinear that follows. Empty, and with no change, if it cannot.
  struct Codes {
    tw_quantization input, output;
    tw_clamp clamp;
  };
  std::optional<Codes> fuse_codes();
  // Takes in the producer of an input, unless others need it too.
  void absorb(const Node& producer);

  const Node& node;
  Layer layer;

 private:
  const std::vector<bool>& taken_;
};

// The geometry of a node that takes images. Its layer is written for NHWC, and runs on one spatial
// axis or two, with channels first or last.
struct Images {
  explicit Images(const Node& source, std::optional<size_t> known_rank = std::nullopt);

  std::string auto_pad() const;
  tw_window window(const Integers& kernel) const;
  int64_t channels() const;
  Emit wrap(const Emit& emit) const;

  const Node& node;
  size_t rank;
  bool nhwc;
};

void match_conv(Match& match);
void match_conv_transpose(Match& match);
void match_batch_norm(Match& match);
void match_matrix_product(Match& match);
void match_pool(Match& match);
void match_reduce(Match& match);
void match_transpose(Match& match);
void match_reshape(Match& match);
bool match_shuffle(Match& match);  // changes nothing if it fails
void match_blocks(Match& match);
void match_concat(Match& match);
void match_resize(Match& match);

// For a layer that is one operator, on the first input and a residual if there is a second.
Emit applying(const SharedOperator& op);

}  // namespace tw::ort
