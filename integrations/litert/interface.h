// The parts of LiteRT's binary interface for external delegates that this one uses, on 64-bit
// Linux. No package has its headers. The tests check each field against the stock interpreter.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace tw::litert {

enum class Status : int32_t { ok = 0, error = 1 };

// A count, and then the items.
template <class T>
struct List {
  std::span<const T> items() const {
    return {reinterpret_cast<const T*>(this + 1), static_cast<size_t>(count)};
  }

  int32_t count;
};
using IntList = List<int32_t>;

enum class ElementType : int32_t { f32 = 1, s32 = 2, u8 = 3, s64 = 4, s8 = 9, f16 = 10 };

struct Affine {
  const List<float>* scales;
  const IntList* zero_points;
  int32_t axis;
};

// A tree with a level for each axis, and then one for each axis of its blocks.
struct Sparsity {
  struct Level {
    int32_t is_compressed;
    int32_t length;                     // if it is not
    const IntList *segments, *indices;  // if it is
  };

  const IntList *level_axes, *block_axes;
  const Level* levels;
  int32_t level_count;
};

struct HostTensor {
  static constexpr int32_t kConstant = 1, kAffine = 1;

  ElementType type;
  void* data;
  const IntList* shape;
  std::byte unused_24[8];
  int32_t allocation;
  size_t bytes;
  std::byte unused_48[8];
  const char* name;
  std::byte unused_64[13];
  bool is_variable;
  int32_t quantization_kind;
  const Affine* affine;
  const Sparsity* sparsity;
  std::byte unused_104[8];
};

struct HostNode {
  const IntList *inputs, *outputs;  // -1 is one that is left out
  std::byte unused_16[16];
  void* state;
  const void* options;
};

struct Context;
struct Delegate;

// Nodes that become one.
struct Subset {
  Delegate* delegate;
  const IntList *nodes, *inputs, *outputs;
};

struct Kernel {
  static constexpr int32_t kDelegate = 51;

  void* (*init)(Context*, const Subset*, size_t);
  void (*free)(Context*, void* state);
  Status (*prepare)(Context*, HostNode*);
  Status (*run)(Context*, HostNode*);
  std::byte unused_32[8];
  int32_t code;
  const char* name;
  int32_t version;
  std::byte unused_60[28];
};

struct Context {
  size_t tensor_count;
  Status (*get_order)(Context*, const IntList** nodes);
  HostTensor* tensors;
  std::byte unused_24[8];
  Status (*resize)(Context*, HostTensor*, IntList* shape);  // which frees the shape
  void (*report)(Context*, const char* format, ...);
  std::byte unused_48[8];
  Status (*get_node)(Context*, int32_t index, const HostNode**, const Kernel**);
  Status (*replace)(Context*, Kernel, const IntList* nodes, Delegate*);
  int32_t threads;
  std::byte unused_76[76];
  Status (*preview)(Context*, const IntList* nodes, const Subset** subsets, int32_t* count);
};

struct Delegate {
  // Its kernels then outlive a resize, and work out their own outputs' shapes.
  static constexpr int64_t kTakesAnyShapes = 1;

  void* data;
  Status (*prepare)(Context*, Delegate*);
  std::byte unused_16[24];
  int64_t flags;
  std::byte unused_48[8];
};

static_assert(sizeof(HostTensor) == 112 && offsetof(HostTensor, allocation) == 32 &&
              offsetof(HostTensor, name) == 56 && offsetof(HostTensor, is_variable) == 77 &&
              offsetof(HostTensor, affine) == 88);
static_assert(offsetof(HostNode, state) == 32 && offsetof(HostNode, options) == 40);
static_assert(sizeof(Kernel) == 88 && offsetof(Kernel, code) == 40 &&
              offsetof(Kernel, version) == 56);
static_assert(offsetof(Context, resize) == 32 && offsetof(Context, get_node) == 56 &&
              offsetof(Context, threads) == 72 && offsetof(Context, preview) == 152);
static_assert(sizeof(Delegate) == 56 && offsetof(Delegate, flags) == 40);

// ---- The options of operators

enum class Padding : int32_t { same = 1, valid = 2 };
enum class Activation : int32_t { none = 0, relu = 1, within_one = 2, relu6 = 3 };

struct Sliding {
  Padding padding;
  int32_t stride_width, stride_height;
};
struct ConvOptions : Sliding {
  Activation activation;
  int32_t dilation_width, dilation_height;
};
struct DepthwiseOptions : Sliding {
  int32_t multiplier;
  Activation activation;
  int32_t dilation_width, dilation_height;
};
struct TransposedOptions : Sliding {
  Activation activation;
};
struct PoolOptions : Sliding {
  int32_t width, height;
  Activation activation;
};
struct FullyConnectedOptions {
  Activation activation;
  int32_t weight_format;
  bool keeps_rank;
};
struct MatmulOptions {
  bool transposes_left, transposes_right;
};
struct ConcatOptions {
  int32_t axis;
  Activation activation;
};
struct ResizeOptions {
  bool aligns_corners, has_half_pixels;
};
struct ReshapeOptions {
  int32_t dims[8], rank;
};
struct StridedSliceOptions {
  int32_t open_starts, open_stops, ellipses, new_axes, dropped_axes;  // a bit for each axis
  bool stops_are_lengths;
};

}  // namespace tw::litert
