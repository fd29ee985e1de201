// Descriptors and layouts with absurd fields among sound ones. Each is refused with a message, or
// planned; and a plan that is small enough runs inside its buffers.
#include <cmath>
#include <cstring>
#include <map>

#include "client/graph.h"
#include "test/support/exact.h"
#include "test/support/run.h"

namespace tw::test {
namespace {

constexpr double kMostBytes = 1 << 20;

size_t wild(size_t usual) {
  if (chance(0.94)) return usual;
  return chance(0.4) ? pick(0, 40)
                     : (size_t{1} << pick(0, SIZE_WIDTH - 1)) * pick(1, 2) + pick(0, 2) - 1;
}
int32_t wild_int(size_t least, size_t most) {
  return static_cast<int32_t>(wild(pick(least, most)));
}
float wild_float(float usual) {
  return chance(0.95) ? usual
                      : pick_from<float>({0, -1, 1e-45F, 1e-30F, 3e38F, INFINITY, -INFINITY, NAN});
}
tw_clamp wild_clamp() { return {wild_float(-INFINITY), wild_float(6)}; }
tw_quantization wild_quantization() { return {wild_float(0.5), wild_int(0, 100)}; }

template <class Window = tw_window>
Window wild_window() {
  Window window = {};
  window.same_padding = chance(0.2);
  for (size_t axis = 0; axis < std::size(window.kernel); ++axis) {
    window.kernel[axis] = wild(pick(1, 4));
    window.stride[axis] = wild(pick(1, 2));
    window.dilation[axis] = wild(1);
  }
  for (size_t& padding : window.padding) padding = wild(window.same_padding ? 0 : pick(0, 1));
  return window;
}

tw_layout wild_strides() {
  tw_layout layout = TW_LAYOUT_INIT;
  for (size_t& stride : layout.strides) stride = chance(0.5) ? wild(0) : 0;
  return layout;
}

tw_layout wild_layout(tw_type type, const Shape& shape) {
  tw_layout layout = wild_strides();
  layout.type = static_cast<tw_type>(wild(type));
  layout.rank = wild(shape.size());
  std::ranges::transform(shape, layout.dims, wild);
  return layout;
}

Shape any_shape(size_t rank) {
  Shape shape(rank);
  std::ranges::generate(shape, [] { return pick(1, 5); });
  return shape;
}

// Of a layout that the library has accepted.
size_t bytes_of(tw_layout layout) {
  size_t dense = tw_element_bytes(layout.type);
  for (size_t i = layout.rank; i-- > 0; dense = layout.strides[i] * layout.dims[i]) {
    if (layout.strides[i] == 0) layout.strides[i] = dense;
  }
  return span(layout);
}

// Zeros, for any constant that is not too large to test.
const void* constant(std::initializer_list<size_t> dims) {
  static const std::vector<float> zeros(static_cast<size_t>(kMostBytes) / 16);
  double count = 1;
  for (const size_t length : dims) count *= static_cast<double>(std::max<size_t>(length, 1));
  return count <= static_cast<double>(zeros.size()) ? zeros.data() : nullptr;
}

struct Tally {
  int tried = 0, ran = 0;
};

// By constructor, so that one which refuses everything cannot hide among the others.
std::map<const void*, Tally> tallies;

class Wild : public testing::Test {
  void SetUp() override { tallies.clear(); }
  // Rounding down excuses the single case that the fuzzer steers, which may well be refused.
  void TearDown() override {
    for (const auto& [create, tally] : tallies) {
      EXPECT_GE(tally.ran, tally.tried / 10) << "of " << tally.tried << " cases, too few ran";
    }
  }
};

template <class Desc>
void drive(tw_status (*create)(const Desc*, tw_operator**), const Desc& desc,
           const tw_layout& input, const tw_layout& right = TW_LAYOUT_INIT) {
  static const client::ThreadPool pool = client::create_pool(2);
  Tally& tally = tallies[reinterpret_cast<const void*>(create)];
  ++tally.tried;
  tw_plan_desc layouts = TW_PLAN_DESC_INIT;
  layouts.input = input;
  layouts.output = wild_strides();
  layouts.right = right;
  layouts.max_threads = wild(pick(1, 3));
  layouts.max_weight_bytes = wild(SIZE_MAX);
  if (chance(0.1))
    layouts.algorithm = pick_from(
        {"direct", "winograd", "winograd-4x4", "winograd-0x", "paired", "int16", "int16-winograd"});
  std::optional<client::Plan> plan;
  try {
    plan.emplace(client::create(create, &desc), layouts);
  } catch (const client::Error& error) {
    EXPECT_GT(std::strlen(error.what()), 10);
    EXPECT_NE(error.status, TW_OUT_OF_MEMORY) << error.what();
    return;
  }
  const tw_plan_info& info = plan->info();
  SCOPED_TRACE(testing::PrintToString(client::shape(input)) + " to " +
               testing::PrintToString(client::shape(info.output)) + " by " + info.kernel);
  const size_t sizes[] = {bytes_of(input), bytes_of(info.output), bytes_of(info.indices),
                          bytes_of(right)};
  if (static_cast<double>(std::ranges::max(sizes)) > kMostBytes || info.multiply_adds > 1e8) return;
  ASSERT_LT(info.workspace_bytes, size_t{1} << 30) << "for tensors of a megabyte at most";
  const GuardedBytes x(sizes[0]), y(sizes[1]), indices(sizes[2]), other(sizes[3]);
  tw_buffers buffers = client::buffers(x.data(), y.data());
  if (info.indices.type != TW_TYPE_NONE) buffers.indices = indices.data();
  if (right.type != TW_TYPE_NONE) buffers.right = other.data();
  plan->run(buffers, GuardedBytes(info.workspace_bytes).data(),
            tw_thread_pool_executor(pool.get()));
  ++tally.ran;
  EXPECT_EQ(x.changed_bytes() + other.changed_bytes(), 0);
  EXPECT_LE(y.changed_bytes(), client::dense_bytes(info.output));
}

tw_arithmetic wild_arithmetic(tw_type type, const float& scale) {
  return {static_cast<tw_type>(wild(type)),
          is_quantized(type) ? wild_int(TW_S8, TW_U8) : wild_int(TW_F32, TW_F16),
          wild_quantization(),
          wild_quantization(),
          &scale,
          pick(0, 20) != 0,
          wild_int(0, 0)};
}

TEST_F(Wild, Convolution) {
  for (int i = 0; i < cases(1500); ++i) {
    const tw_type type = random_type();
    const float scale = wild_float(1);
    const size_t groups = pick_from<size_t>({1, 1, 2, 9}), channels = wild(groups * pick(1, 9));
    tw_conv2d_desc desc = {sizeof desc,     wild_window(),
                           channels,        wild(groups * pick(1, 9)),
                           wild(groups),    nullptr,
                           wild_int(0, 1),  nullptr,
                           wild_clamp(),    wild_arithmetic(type, scale),
                           wild(pick(0, 1))};
    desc.weights =
        constant({channels, desc.output_channels, desc.window.kernel[0], desc.window.kernel[1]});
    drive(tw_conv2d_create, desc,
          wild_layout(type, {pick(1, 2), pick(1, 12), pick(1, 12), channels}));
  }
}

TEST_F(Wild, TransposedConvolution) {
  for (int i = 0; i < cases(1000); ++i) {
    const size_t groups = pick_from<size_t>({1, 1, 2, 9}), channels = wild(groups * pick(1, 9));
    tw_conv_transpose2d_desc desc = {
        sizeof desc,
        wild_window(),
        {wild(0), wild(1)},
        channels,
        wild(groups * pick(1, 9)),
        wild(groups),
        nullptr,
        static_cast<tw_weight_order>(wild(pick_from<size_t>({TW_OHWI, TW_IOHW}))),
        {TW_TYPE_NONE, wild_int(TW_F32, TW_F16), {}, {}, nullptr, 0, 0},
        nullptr,
        wild_clamp(),
        wild(pick(0, 1))};
    desc.weights =
        constant({channels, desc.output_channels, desc.window.kernel[0], desc.window.kernel[1]});
    drive(tw_conv_transpose2d_create, desc,
          wild_layout(wild_int(TW_F32, TW_F16), {pick(1, 2), pick(1, 12), pick(1, 12), channels}));
    if (chance(0.7)) continue;
    const float scale = wild_float(0.5F);
    const tw_type bytes = pick_from<tw_type>({TW_S8, TW_U8});
    desc.arithmetic = wild_arithmetic(bytes, scale);
    drive(tw_conv_transpose2d_create, desc,
          wild_layout(bytes, {1, pick(1, 12), pick(1, 12), channels}));
  }
}

TEST_F(Wild, Volumes) {
  for (int i = 0; i < cases(800); ++i) {
    const tw_type type = random_type(), floats = wild_int(TW_F32, TW_F16);
    const float scale = wild_float(1);
    const size_t groups = pick_from<size_t>({1, 1, 2, 9}), channels = wild(groups * pick(1, 9)),
                 outputs = wild(groups * pick(1, 9));
    // With so many fields, few volumes would run if every window were wild.
    const tw_window3d sound = {
        {pick(2, 3), pick(1, 3), 3}, {1, pick(1, 2), pick(1, 2)}, {1, 1, 1}, {}, chance(0.5)};
    const auto window = chance(0.4) ? wild_window<tw_window3d>() : sound;
    const Shape shape = {pick(1, 2), pick(3, 7), pick(3, 7), pick(3, 7), channels};
    const void* weights =
        constant({channels, outputs, window.kernel[0], window.kernel[1], window.kernel[2]});
    drive(tw_conv3d_create,
          {sizeof(tw_conv3d_desc), window, channels, outputs, wild(groups), weights, wild_int(0, 1),
           nullptr, wild_clamp(), wild_arithmetic(type, scale), wild(0)},
          wild_layout(type, shape));
    drive(tw_conv_transpose3d_create,
          {sizeof(tw_conv_transpose3d_desc),
           window,
           {wild(0), wild(1), wild(0)},
           channels,
           outputs,
           wild(groups),
           weights,
           TW_IOHW,
           {TW_TYPE_NONE, floats, {}, {}, nullptr, 0, 0},
           nullptr,
           wild_clamp(),
           wild(0)},
          wild_layout(floats, shape));
    drive(chance(0.5) ? tw_max_pool3d_create : tw_average_pool3d_create,
          {sizeof(tw_pool3d_desc), window, chance(0.1), chance(0.3), chance(0.5), wild_clamp(),
           wild_quantization(), wild_quantization(), wild(0)},
          wild_layout(type, shape));
    drive(tw_resize3d_create,
          {sizeof(tw_resize3d_desc),
           wild_int(0, 1),
           wild_int(0, 4),
           wild_int(0, 3),
           {wild_float(2), wild_float(0.7F), wild_float(1)},
           {wild(0), wild(0), wild(pick(0, 9))}},
          wild_layout(floats, shape));
  }
}

TEST_F(Wild, Products) {
  for (int i = 0; i < cases(1000); ++i) {
    const tw_type type = random_type();
    const float scale = wild_float(1);
    const size_t batch = wild(pick(1, 2)), m = wild(pick(1, 20)), k = wild(pick(1, 20)),
                 n = wild(pick(1, 20));
    if (chance(0.4)) {
      drive(tw_fully_connected_create,
            {sizeof(tw_fully_connected_desc), k, n, constant({k, n}), nullptr, wild_clamp(),
             wild_arithmetic(type, scale)},
            wild_layout(type, {batch, m, k}));
      continue;
    }
    tw_matmul_desc desc = TW_MATMUL_DESC_INIT;
    desc.transpose_input = chance(0.5);
    desc.transpose_right = chance(0.5);
    desc.clamp = wild_clamp();
    const tw_layout input = wild_layout(
        wild_int(TW_F32, TW_F16), desc.transpose_input ? Shape{batch, k, m} : Shape{batch, m, k});
    const Shape right = desc.transpose_right ? Shape{batch, n, k} : Shape{batch, k, n};
    if (chance(0.5)) {
      drive(tw_matmul_create, desc, input, wild_layout(wild_int(TW_F32, TW_F16), right));
      continue;
    }
    desc.right = constant({batch, k, n});
    desc.right_layout = client::dense(TW_F32, right);
    drive(tw_matmul_create, desc, input);
  }
}

TEST_F(Wild, Pooling) {
  for (int i = 0; i < cases(2000); ++i) {
    const tw_pooling pooling = {wild_window(), chance(0.1),         chance(0.5),
                                wild_clamp(),  wild_quantization(), wild_quantization()};
    const tw_layout input =
        wild_layout(random_type(), {pick(1, 2), pick(1, 12), pick(1, 12), pick(1, 40)});
    if (chance(0.5)) {
      drive(tw_max_pool2d_create,
            {sizeof(tw_max_pool2d_desc), pooling, wild_int(0, 2), wild_int(TW_S32, TW_S64),
             wild(pick(0, 7))},
            input);
    } else {
      drive(tw_average_pool2d_create,
            {sizeof(tw_average_pool2d_desc), pooling, chance(0.5), wild(pick(0, 7))}, input);
    }
  }
}

TEST_F(Wild, Reduce) {
  for (int i = 0; i < cases(2000); ++i) {
    const size_t rank = pick(0, TW_MAX_RANK);
    std::vector<int32_t> axes(pick(0, rank));
    std::ranges::generate(axes, [&] { return wild_int(0, rank - 1); });
    drive(tw_reduce_create,
          {sizeof(tw_reduce_desc), wild_int(0, 3), axes.data(),
           chance(0.1) ? TW_ALL_AXES : axes.size(), chance(0.5), wild_quantization(),
           wild_quantization(), wild(pick(0, 1))},
          wild_layout(random_type(), any_shape(rank)));
  }
}

TEST_F(Wild, Resize) {
  for (int i = 0; i < cases(500); ++i) {
    const auto size = [] { return wild(chance(0.5) ? 0 : pick(1, 20)); };
    drive(tw_resize_create,
          {sizeof(tw_resize_desc),
           wild_int(0, 1),
           wild_int(0, 4),
           wild_int(0, 3),
           {wild_float(2), wild_float(0.7F)},
           {size(), size()}},
          wild_layout(random_type(), any_shape(4)));
  }
}

TEST_F(Wild, Pad) {
  for (int i = 0; i < cases(1000); ++i) {
    const size_t rank = pick(0, 4);
    const auto amount = [] {
      return static_cast<int64_t>(chance(0.1) ? 0 - uint64_t{wild(1)} : wild(pick(0, 2)));
    };
    tw_pad_desc desc = {sizeof desc, wild(rank), {}, {}, wild_int(0, 2), wild_float(3)};
    std::ranges::generate(desc.before, amount);
    std::ranges::generate(desc.after, amount);
    drive(tw_pad_create, desc, wild_layout(random_type(), any_shape(rank)));
  }
}

TEST_F(Wild, Moves) {
  for (int i = 0; i < cases(500); ++i) {
    const tw_type type = wild_int(TW_F32, TW_S64);
    std::vector<int32_t> permutation;
    for (size_t axis = 0, rank = pick(0, TW_MAX_RANK); axis < rank; ++axis)
      permutation.insert(permutation.begin() + static_cast<ptrdiff_t>(pick(0, axis)),
                         wild_int(axis, axis));
    drive(tw_transpose_create, {sizeof(tw_transpose_desc), permutation.data(), permutation.size()},
          wild_layout(type, any_shape(permutation.size())));

    const size_t block = wild(pick(2, 4)), square = block * block;
    drive(chance(0.5) ? tw_depth_to_space_create : tw_space_to_depth_create,
          {sizeof(tw_depth_to_space_desc), block, wild_int(0, 1), wild_int(0, 1), wild_int(0, 1)},
          wild_layout(type, {pick(1, 2), square, block, square * pick(1, 3)}));

    const tw_packing packing = {wild_int(0, 1),   wild(pick(1, 16)), wild(pick(1, 16)),
                                wild(pick(1, 4)), chance(0.5),       chance(0.5),
                                chance(0.5)};
    drive(tw_pack_create, {sizeof(tw_pack_desc), packing, wild(1)},
          wild_layout(type, any_shape(pick(2, 4))));
    const size_t steps = wild(pick(1, 3)), rows = wild(pick(1, 3)), panel = packing.n0 * packing.h0;
    drive(tw_unpack_create,
          {sizeof(tw_unpack_desc), packing, steps * packing.k0 - pick(0, 1),
           rows * panel - pick(0, 1)},
          wild_layout(type, {rows, steps * packing.k0 * panel}));
  }
}

TEST_F(Wild, WinogradStages) {
  for (int i = 0; i < cases(500); ++i) {
    const tw_type type = wild_int(TW_F32, TW_F16);
    const size_t height = wild(pick(1, 9)), width = wild(pick(1, 9)), channels = pick(1, 20);
    drive(tw_winograd_input_create,
          {sizeof(tw_winograd_input_desc), {wild(1), wild(1), wild(1), wild(1)}},
          wild_layout(type, {1, height, width, channels}));
    drive(tw_winograd_output_create,
          {sizeof(tw_winograd_output_desc), height, width, nullptr, wild(0)},
          wild_layout(type, {1, 36, (height + 3) / 4 * ((width + 3) / 4), channels}));
  }
}

TEST_F(Wild, Norms) {
  for (int i = 0; i < cases(1500); ++i) {
    const Shape shape = any_shape(pick(2, 6));
    const tw_layout input = wild_layout(wild_int(TW_F32, TW_F16), shape);
    const bool flag = chance(0.5);
    const size_t count = wild(flag ? shape[1] : shape.back());
    const auto* values = static_cast<const float*>(constant({count}));
    drive(tw_softmax_create, {sizeof(tw_softmax_desc), wild_int(0, 1), flag}, input);
    drive(tw_layer_norm_create,
          {sizeof(tw_layer_norm_desc), wild(flag ? 2 : 1), flag ? nullptr : values, nullptr, count,
           wild_float(1), chance(0.5)},
          input);
    drive(tw_group_norm_create,
          {sizeof(tw_group_norm_desc), count, wild(chance(0.5) ? 1 : count), values, values,
           wild_float(1), flag},
          input);
  }
}

TEST_F(Wild, Elementwise) {
  for (int i = 0; i < cases(1500); ++i) {
    const tw_function function = wild_int(TW_ADD, TW_IS_NAN);
    const tw_type type = wild_int(TW_F32, TW_F16);
    const Shape shape = any_shape(pick(0, TW_MAX_RANK));
    drive(tw_elementwise_create,
          {sizeof(tw_elementwise_desc),
           function,
           wild_float(1),
           wild_float(2),
           wild_int(0, 0),
           {},
           {},
           {}},
          wild_layout(type, shape),
          function <= TW_PRELU ? wild_layout(type, shape) : tw_layout TW_LAYOUT_INIT);
  }
}

int64_t wild_index(int least, int most) {
  const auto usual = static_cast<int64_t>(pick(0, most - least)) + least;
  return chance(0.95) ? usual
                      : pick_from<int64_t>({INT64_MIN, INT64_MAX, -9, 1 << 30, int64_t{1} << 40});
}

tw_value add_wild_node(client::Graph& graph, tw_value x) {
  const auto any = [&] { return static_cast<tw_value>(wild(pick(0, x))); };
  const auto axis = static_cast<int32_t>(wild_index(-2, 1));
  const size_t lengths[] = {wild(1), wild(1)};
  switch (pick(0, 5)) {
    case 0:
      return graph.reshape("", x, {wild_index(-3, -2), wild_index(-1, -1), wild_index(1, 1)});
    case 1:
      return graph.slice("", x, axis, wild_index(-3, 1), wild_index(1, 9), wild_index(1, 2));
    case 2:
      return chance(0.2) ? graph.split("", x, axis, 2, lengths)[0]
                         : graph.split("", x, axis, pick(0, 9))[0];
    case 3:
      return graph.concat("", {x, chance(0.7) ? x : any()}, axis);
    case 4:
      return graph.function("", TW_ADD, {x, any()});
    default:
      return graph.function("", wild_int(TW_CLAMP, TW_DEQUANTIZE), {any()}, wild_float(1),
                            wild_float(2), chance(0.2) ? random_type() : TW_TYPE_NONE);
  }
}

TEST_F(Wild, Graphs) {
  Tally& tally = tallies[nullptr];
  for (; tally.tried < cases(1500); ++tally.tried) {
    const tw_layout input =
        wild_layout(chance(0.8) ? TW_F32 : random_type(), any_shape(pick(1, 5)));
    std::optional<client::GraphPlan> plan;
    try {
      client::Graph graph;
      tw_value x = graph.input("", input.type);
      for (size_t nodes = pick(0, 4); nodes-- > 0;) x = add_wild_node(graph, x);
      graph.output(x);
      plan.emplace(graph, std::array{input}, wild(pick(1, 3)));
    } catch (const client::Error& error) {
      EXPECT_GT(std::strlen(error.what()), 10);
      EXPECT_NE(error.status, TW_OUT_OF_MEMORY) << error.what();
      continue;
    }
    const size_t sizes[] = {bytes_of(input), bytes_of(plan->outputs()[0]),
                            plan->info().workspace_bytes};
    if (static_cast<double>(std::ranges::max(sizes)) > kMostBytes) continue;
    const GuardedBytes x(sizes[0]), y(sizes[1]);
    plan->run(std::array<const void*, 1>{x.data()}, std::array<void*, 1>{y.data()},
              GuardedBytes(sizes[2]).data(), &wide_executor());
    ++tally.ran;
    EXPECT_EQ(x.changed_bytes(), 0);
    EXPECT_LE(y.changed_bytes(), sizes[1]);
  }
}

}  // namespace
}  // namespace tw::test
