// Random graphs against their nodes' definitions, on machines whose caches cut the work
// differently.
#include <numeric>

#include "test/support/functions.h"
#include "test/support/graph_case.h"

namespace tw::test {
namespace {

constexpr size_t kMostElements = 40'000;

// Grows a graph by nodes that mostly read the latest value, so that there is much to fuse.
class RandomGraph : public GraphCase {
 public:
  RandomGraph(tw_type type, size_t longest_side) : GraphCase(type) {
    const Shape image = {pick(1, 2), pick(1, longest_side), pick(1, longest_side), some_channels()};
    values_ = {input(image, random_gaps(3))};
    if (chance(0.3))
      values_ = {transpose(input({image[0], image[3], image[1], image[2]}), {0, 2, 3, 1})};
    for (size_t nodes = pick(1, 14); nodes-- > 0;) {
      const Known x = chance(0.75) ? values_.back() : any_value();
      Known y = grow(x);
      // Larger values would magnify the errors of those before them.
      if (largest_magnitude(y.values) > 20)
        y = function(TW_MULTIPLY, {y, number(std::exp2(-std::ilogb(largest_magnitude(y.values))))});
      if (y.values.size() <= kMostElements) values_.push_back(y);
    }
    output(values_.back());
    while (chance(0.3)) output(any_value());
  }

 private:
  static size_t some_channels() {
    return chance(0.3) ? pick(1, 4) : chance(0.5) ? pick(1, 24) : 8 * pick(1, 5);
  }
  const Known& any_value() const { return values_[pick(0, values_.size() - 1)]; }

  Known grow(const Known& x) {
    const size_t kind = pick(0, 15);
    if (x.values.empty() || x.rank() == 0 || kind < 3) return unary(x);
    if (kind < 6) return with_operands(x);
    if (kind < 10 && x.rank() == 4) return kind < 9 ? random_conv(x) : random_pool(x);
    if (kind < 11 && x.rank() >= 2) return random_product(x);
    if (kind == 11)
      return batch_norm(x, -static_cast<int32_t>(chance(0.7) ? 1 : pick(1, x.rank())));
    if (kind == 12 && chance(0.5)) return random_reduce(x);
    return random_view(x);
  }

  // None of these functions has a jump or a steep slope, which would turn a rounding into an error.
  Known unary(const Known& x) {
    const tw_function which =
        pick_from<tw_function>({TW_CLAMP, TW_RELU, TW_RELU, TW_LEAKY_RELU, TW_SIGMOID, TW_SILU,
                                TW_HARD_SIGMOID, TW_HARD_SWISH, TW_GELU, TW_GELU_TANH, TW_ERF,
                                TW_TANH, TW_SIN, TW_COS, TW_ABS, TW_NEGATE, TW_CAST});
    if (chance(0.1)) return function(TW_MULTIPLY, {x, function(TW_SIGMOID, {x})});
    return function(which, {x}, which == TW_CLAMP ? -0.5F : 0.25F, 0.5F);
  }

  Known with_operands(const Known& x) {
    const tw_function which =
        pick_from<tw_function>({TW_ADD, TW_ADD, TW_ADD, TW_SUBTRACT, TW_MULTIPLY, TW_MULTIPLY,
                                TW_MIN, TW_MAX, TW_PRELU, TW_MULTIPLY_ADD});
    if (chance(0.05)) return function(TW_DIVIDE, {x, number(pick_from({2.0, -3.0}))});
    std::vector<Known> inputs = {x};
    while (inputs.size() < arity_of(which)) inputs.push_back(operand_for(x));
    std::swap(inputs[0], inputs[chance(0.7) ? 0 : 1]);
    return function(which, inputs);
  }

  // Something that broadcasts to x.
  Known operand_for(const Known& x) {
    for (int tries = 0; tries < 3; ++tries) {
      if (const Known& other = any_value();
          other.shape == x.shape && (other.id != x.id || chance(0.1)))
        return other;
    }
    if (chance(0.3)) return constant({x.shape.back()});
    Shape shape(x.shape.begin() + static_cast<ptrdiff_t>(chance(0.5) ? 0 : pick(0, x.rank())),
                x.shape.end());
    const bool whole = chance(0.3);
    for (size_t& length : shape) length = whole || chance(0.5) ? length : 1;
    return chance(0.5) ? constant(shape) : input(shape, random_outer_gaps(shape));
  }

  static tw_window window_for(const Known& x) {
    tw_window window = TW_WINDOW_INIT;
    const size_t kernel = pick_from<size_t>({1, 1, 2, 3, 3, 3, 5}),
                 stride = pick_from<size_t>({1, 1, 1, 2});
    for (size_t axis = 0; axis < 2; ++axis) {
      window.kernel[axis] = kernel, window.stride[axis] = stride;
      window.padding[axis] = window.padding[axis + 2] =
          x.shape[1 + axis] < kernel || chance(0.8) ? kernel / 2 : 0;
    }
    return window;
  }

  Known random_conv(const Known& x) {
    ConvCase layer;
    layer.window = window_for(x);
    layer.groups = chance(0.3) ? x.shape[3] : chance(0.2) && x.shape[3] % 2 == 0 ? 2 : 1;
    layer.outputs =
        layer.groups * (layer.groups == x.shape[3] && layer.groups > 1 ? 1 : some_channels());
    if (chance(0.2)) layer.clamp = {0, 2};
    return conv(x, layer);
  }

  Known random_pool(const Known& x) {
    return pool(x, chance(0.5) ? TW_REDUCE_MAX : TW_REDUCE_MEAN, window_for(x));
  }

  Known random_product(const Known& x) {
    if (chance(0.6)) return fully_connected(x, some_channels());
    const Shape shape = {x.shape.back(), some_channels()};
    return matmul(x, chance(0.5) ? input(shape) : transpose(input({shape[1], shape[0]}), {1, 0}));
  }

  Known random_reduce(const Known& x) {
    std::vector<int32_t> axes;
    for (size_t axis = 0; axis < x.rank(); ++axis) {
      if (chance(0.4)) axes.push_back(static_cast<int32_t>(axis));
    }
    return reduce(x, pick_from<tw_reduction>({TW_REDUCE_MEAN, TW_REDUCE_MIN, TW_REDUCE_MAX}), axes,
                  chance(0.7));
  }

  Known random_view(const Known& x) {
    const size_t axis = chance(0.5) ? x.rank() - 1 : pick(0, x.rank() - 1), length = x.shape[axis];
    switch (pick(0, 4)) {
      case 0: {
        std::vector<int32_t> permutation;
        for (size_t i = 0; i < x.rank(); ++i)
          permutation.insert(permutation.begin() + static_cast<ptrdiff_t>(pick(0, i)),
                             static_cast<int32_t>(i));
        return transpose(x, permutation);
      }
      case 1:
        return reshape(x, refactored(x.shape, axis));
      case 2: {
        const size_t step = chance(0.3) ? pick(2, 3) : 1, start = pick(0, length - 1);
        return slice(x, axis, start, pick(chance(0.05) ? 0 : 1, (length - start + step - 1) / step),
                     step);
      }
      case 3: {
        const size_t first = pick(1, length);
        const std::vector<Known> parts = split(x, axis, {first, length - first});
        return concat({parts[1], unary(parts[0])}, axis);
      }
      default:
        return concat_with_others(x, axis);
    }
  }

  // Joins an axis to the next, or splits it in two.
  static Shape refactored(Shape shape, size_t axis) {
    const auto next = shape.begin() + static_cast<ptrdiff_t>(axis) + 1;
    if (next != shape.end() && (shape.size() > 4 || chance(0.5))) {
      shape[axis] *= *next;
      shape.erase(next);
    } else if (shape.size() < TW_MAX_RANK) {
      const size_t factor = std::gcd(shape[axis], pick(2, 6));
      shape[axis] /= factor;
      shape.insert(next, factor);
    }
    return shape;
  }

  Known concat_with_others(const Known& x, size_t axis) {
    std::vector<Known> parts = {x};
    for (int tries = 0; tries < 3; ++tries) {
      const Known& other = any_value();
      Shape shape = other.shape;
      if (shape.size() == x.rank()) shape[axis] = x.shape[axis];
      if (shape == x.shape) parts.insert(chance(0.5) ? parts.begin() : parts.end(), other);
    }
    if (parts.size() > 1 && chance(0.3)) parts.push_back(unary(concat(parts, axis)));
    return concat(parts, axis);
  }

  std::vector<Known> values_;
};

void check_random_graphs(int count, size_t longest_side) {
  for (int i = 0; i < cases(count) && !testing::Test::HasFailure(); ++i) {
    Machine made_up = machine();
    if (chance(0.5))
      made_up.l1_bytes = 1024 << pick(0, 5), made_up.l2_bytes = made_up.l1_bytes << pick(1, 4);
    const ScopedMachine scope(made_up);
    RandomGraph(chance(0.75) ? TW_F32 : TW_F16, longest_side).check();
  }
}

TEST(RandomGraphs, SmallImages) { check_random_graphs(800, 7); }
TEST(RandomGraphs, LargerImages) { check_random_graphs(60, 30); }

}  // namespace
}  // namespace tw::test
