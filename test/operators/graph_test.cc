// What a graph fuses, what it leaves where it lies, and what it refuses.
#include <atomic>

#include "test/support/graph_case.h"

namespace tw::test {
namespace {

using Names = std::vector<std::string>;
const std::vector<int32_t> kToNhwc = {0, 2, 3, 1}, kToNchw = {0, 3, 1, 2};

TEST(Graph, AResidualBlockIsTwoSteps) {
  GraphCase net;
  const Known x = net.input({1, 12, 12, 16});
  const Known y = net.function(TW_RELU, {net.batch_norm(net.conv(x, 3, 16))});
  net.output(
      net.function(TW_RELU, {net.function(TW_ADD, {net.batch_norm(net.conv(y, 3, 16)), x})}));
  EXPECT_EQ(net.steps(), Names({"conv + batch_norm + relu", "conv + batch_norm + add + relu"}));
  net.check();
}

TEST(Graph, EveryFunctionJoinsEveryKindOfProduct) {
  for (const tw_type type : {TW_F32, TW_F16}) {
    for (const tw_function function :
         {TW_LEAKY_RELU, TW_SIGMOID, TW_SILU, TW_HARD_SWISH, TW_GELU, TW_TANH, TW_SIN, TW_ABS}) {
      GraphCase net(type);
      const Known x = net.input({1, 9, 11, 24});
      for (const Known& y : {net.conv(x, 1, 20), net.conv(x, 3, 32), net.conv(x, 3, 24, 24),
                             net.fully_connected(x, 7), net.matmul(x, net.input({24, 5}))})
        net.output(net.function(function, {y}, 0.1F));
      EXPECT_EQ(net.steps().size(), 5);
      net.check();
    }
  }
}

TEST(Graph, AChainOfFunctionsIsOneStepWithNoTensorBetween) {
  GraphCase net;
  const Known x = net.input({400, 500});
  net.output(net.function(
      TW_TANH, {net.function(TW_ADD, {net.function(TW_MULTIPLY, {x, net.function(TW_SIGMOID, {x})}),
                                      net.constant({500})})}));
  EXPECT_EQ(net.steps().size(), 1);
  EXPECT_LT(net.plan().info().workspace_bytes, 64 << 10);
  net.check();
}

TEST(Graph, AValueWithTwoReadersKeepsItsOwnResult) {
  GraphCase net;
  const Known y = net.conv(net.input({1, 6, 6, 8}), 3, 8);
  net.output(net.function(TW_RELU, {y}));
  net.output(y);
  net.check();
}

TEST(Graph, AnInfiniteScaleIsNotFoldedIntoWeights) {
  GraphCase net;
  net.output(net.function(TW_MULTIPLY, {net.conv(net.input({1, 4, 4, 8}), 1, 2),
                                        net.constant_of({{2}, {INFINITY, 2}})}));
  net.check();
}

struct SmallCaches : testing::Test {
  static Machine small() {
    Machine made_up = machine();
    made_up.l1_bytes = 8 << 10, made_up.l2_bytes = 64 << 10;
    return made_up;
  }

  ScopedMachine scope{small()};
  GraphCase net;
};

TEST_F(SmallCaches, ExpandDepthwiseAndProjectAreOneStep) {
  const Known x = net.input({2, 40, 40, 16});
  const Known wide = net.function(TW_SILU, {net.conv(x, 1, 96)});
  net.output(net.function(
      TW_ADD, {net.conv(net.function(TW_RELU, {net.conv(wide, 3, 96, 96)}), 1, 16), x}));
  EXPECT_EQ(net.steps(), Names{"conv + silu + conv + relu + conv + add"});
  EXPECT_LT(net.plan().info().workspace_bytes, wide.values.size() * sizeof(float) / 4);
  net.check();
}

TEST_F(SmallCaches, SqueezeAndExciteReadsItsInputOnce) {
  const Known x = net.function(TW_SILU, {net.conv(net.input({2, 30, 34, 32}), 3, 32, 32)});
  const Known gate =
      net.function(TW_SIGMOID, {net.conv(net.reduce(x, TW_REDUCE_MEAN, {1, 2}, true), 1, 32)});
  net.output(net.conv(net.function(TW_MULTIPLY, {x, gate}), 1, 8));
  EXPECT_EQ(net.steps(),
            Names({"conv + silu + reduce", "reduce", "conv + sigmoid", "multiply + conv"}));
  net.check();
}

TEST_F(SmallCaches, ANormsMomentsAreTakenAsItsInputIsWritten) {
  for (const Shape& shape : {Shape{2, 30, 34, 8}, {1, 1, 1100, 8}}) {
    GraphCase layers;
    const Known x = layers.conv(layers.input(shape), 3, 40);
    const Array centred = mapped(TW_SUBTRACT, {x, reduced(x, TW_REDUCE_MEAN, {1, 2}, true)});
    const Array deviation = mapped(
        TW_SQRT, {reduced(mapped(TW_MULTIPLY, {centred, centred}), TW_REDUCE_MEAN, {1, 2}, true)});
    const tw_group_norm_desc norm = {sizeof norm, 40, 40, nullptr, nullptr, 0, false};
    layers.output(layers.apply("norm", client::create(tw_group_norm_create, &norm), {x},
                               mapped(TW_DIVIDE, {centred, deviation})));
    EXPECT_EQ(layers.steps(), Names({"conv + norm", "norm", "norm"}));
    layers.check();
  }
}

TEST_F(SmallCaches, APoolJoinsItsConvolution) {
  tw_window window = TW_WINDOW_INIT;
  window.kernel[0] = window.kernel[1] = window.stride[0] = window.stride[1] = 2;
  net.output(net.pool(net.conv(net.input({1, 50, 70, 4}), 3, 16), TW_REDUCE_MAX, window));
  EXPECT_EQ(net.steps(), Names{"conv + pool"});
  net.check();
}

TEST(Graph, ANearestUpsamplingFoldsIntoTheConvolutionAfterIt) {
  for (int i = 0; i < cases(30); ++i) {
    GraphCase net(chance(0.8) ? TW_F32 : TW_F16);
    const Known x = net.input({pick(1, 2), pick(14, 20), pick(14, 20), pick(1, 20)});
    const size_t down = pick(1, 3), across = pick(2, 3);
    tw_resize_desc resize = TW_RESIZE_DESC_INIT;
    resize.scales[0] = static_cast<float>(down), resize.scales[1] = static_cast<float>(across);
    const Array large = Array::generate(
        {x.shape[0], x.shape[1] * down, x.shape[2] * across, x.shape[3]}, [&](const Index& at) {
          return x.at({at[0], at[1] / down, at[2] / across, at[3]});
        });
    ConvCase layer = ConvCase().channels(0, pick(1, 12)).kernel(pick(2, 5), pick(2, 5));
    for (size_t side = 0; side < 4; ++side)
      layer.window.padding[side] = pick(0, layer.window.kernel[side % 2] - 1);
    net.output(net.function(
        TW_SILU,
        {net.batch_norm(net.conv(
            net.apply("resize", client::create(tw_resize_create, &resize), {x}, large), layer))}));
    EXPECT_EQ(net.steps(), Names{"resize + conv + batch_norm + silu"});
    net.check();
  }
}

TEST(Graph, TransposesBetweenLayersCancel) {
  GraphCase net;
  Known x = net.transpose(net.input({1, 8, 8, 16}), kToNchw);
  for (int layer = 0; layer < 3; ++layer)
    x = net.function(
        TW_SILU,
        {net.batch_norm(net.transpose(net.conv(net.transpose(x, kToNhwc), 3, 16), kToNchw), -3)});
  net.output(net.transpose(x, kToNhwc));
  EXPECT_EQ(net.steps(), Names(3, "conv + batch_norm + silu"));
  net.check();
}

TEST(Graph, AnImageOfFewChannelsStaysPlanar) {
  GraphCase net;
  tw_window window = TW_WINDOW_INIT;
  window.kernel[0] = window.kernel[1] = 2;
  const Known x = net.function(TW_ABS, {net.input({1, 3, 20, 30})});
  net.output(net.transpose(net.pool(net.transpose(x, kToNhwc), TW_REDUCE_MAX, window), kToNchw));
  EXPECT_EQ(net.steps(), Names({"abs", "pool"}));
  net.check();
}

TEST(Graph, SplitsSlicesReshapesAndConcatenationsMoveNothing) {
  GraphCase net;
  const std::vector<Known> halves =
      net.split(net.conv(net.input({1, 10, 10, 8}), 1, 32), 3, {16, 16});
  const Known both =
      net.concat({net.conv(halves[0], 3, 8), net.conv(net.slice(halves[1], 3, 4, 8), 1, 24)}, 3);
  net.output(net.reshape(net.conv(both, 1, 4), {1, 400}));
  EXPECT_EQ(net.steps(), Names(4, "conv"));
  net.check();
}

TEST(Graph, ADenseBlocksConcatenationsShareOneBuffer) {
  for (const bool copies_input : {false, true}) {
    GraphCase net;
    const Known x = net.input({2, 6, 7, 8});
    std::vector<Known> features = {copies_input ? x : net.conv(x, 1, 8)};
    for (int layer = 0; layer < 3; ++layer)
      features.push_back(net.conv(net.concat(features, 3), 3, 4));
    net.output(net.conv(net.concat(features, 3), 1, 5));
    EXPECT_EQ(net.steps().size(), 5);
    net.check();
  }
}

TEST(Graph, NodesThatNoOutputNeedsDoNotRun) {
  GraphCase net;
  const Known x = net.input({1, 4, 4, 4});
  net.conv(x, 3, 4);
  net.output(net.function(TW_ABS, {x}));
  EXPECT_EQ(net.steps(), Names{"abs"});
}

TEST(Graph, InputsConstantsAndRepeatsMayBeOutputs) {
  GraphCase net;
  const Known x = net.input({3, 5}, {2}), y = net.function(TW_NEGATE, {x});
  for (const Known& value : {x, net.constant({4}), y, y}) net.output(value);
  net.check(0);
}

TEST(Graph, LayersShareTheWorkspaceInTurn) {
  GraphCase net;
  Known x = net.input({1, 32, 32, 16});
  for (int layer = 0; layer < 12; ++layer) x = net.conv(x, 1, 16);
  net.output(x);
  EXPECT_LT(net.plan().info().workspace_bytes, 3 * x.values.size() * sizeof(float));
}

TEST(Graph, OneGraphServesManyShapesAndKeepsItsPlans) {
  client::Graph graph;
  const tw_value x = graph.input("x", TW_F32);
  graph.output(graph.reshape("flat", graph.function("relu", TW_RELU, {x}),
                             {TW_INPUT_DIM(0), TW_INFERRED_DIM}));
  const auto plan_for = [&](const Shape& shape) {
    return client::GraphPlan(graph, std::array{client::dense(TW_F32, shape)});
  };
  const client::GraphPlan first = plan_for({2, 3, 4});
  EXPECT_EQ(client::shape(first.outputs()[0]), Shape({2, 12}));
  EXPECT_EQ(client::shape(plan_for({0, 5, 2}).outputs()[0]), Shape({0, 10}));
  EXPECT_EQ(plan_for({2, 3, 4}).outputs().data(), first.outputs().data());
  for (size_t length = 1; length <= 200; ++length) {
    plan_for({length, 1});
    if (length == 28) {
      EXPECT_EQ(plan_for({2, 3, 4}).outputs().data(), first.outputs().data());
    }
  }
  EXPECT_NE(plan_for({2, 3, 4}).outputs().data(), first.outputs().data());
  graph.output(x);
  EXPECT_EQ(plan_for({2, 3, 4}).outputs().size(), 2) << "a plan from before the change was given";
}

TEST(Graph, AReshapeTakesLengthsFromOtherValuesAndFromTheCaller) {
  client::Graph graph;
  const tw_value x = graph.input("x", TW_F32), other = graph.input("other", TW_U8),
                 given = graph.lengths("given");
  const int64_t half =
      graph.length("half", TW_DIVIDE,
                   graph.length("area", TW_MULTIPLY, TW_DIM_OF(other, 0), TW_DIM_OF(other, 1)), 2);
  graph.output(graph.reshape("reshape", x, {TW_DIM_OF(given, 0), half, TW_DIM_OF(given, 1)}));
  const auto shape_for = [&](const Shape& others, const Shape& lengths) {
    const std::array layouts = {client::dense(TW_F32, {4, 30}), client::dense(TW_U8, others),
                                client::dense(TW_S64, lengths)};
    return client::shape(client::GraphPlan(graph, layouts).outputs()[0]);
  };
  EXPECT_EQ(shape_for({2, 3}, {8, 5}), Shape({8, 3, 5}));
  EXPECT_EQ(shape_for({2, 3}, {2, SIZE_MAX}), Shape({2, 3, 20}));
  EXPECT_EQ(shape_for({2, 5}, {0, 6}), Shape({4, 5, 6}));
  EXPECT_INVALID("cannot become", shape_for({2, 3}, {8, 6}));
  EXPECT_INVALID("only one can be inferred", shape_for({2, 3}, {SIZE_MAX, SIZE_MAX}));
  EXPECT_INVALID("axis", shape_for({6}, {8, 5}));
  EXPECT_INVALID("has no elements", graph.output(given));
  EXPECT_INVALID("refers to no value", graph.reshape("later", x, {TW_DIM_OF(99, 0)}));
  EXPECT_INVALID("lengths are only", graph.length("root", TW_SQRT, 4, 0));
  graph.length("ratio", TW_DIVIDE, 1, 0);
  EXPECT_INVALID("give no length", shape_for({2, 3}, {8, 5}));
}

TEST(Graph, APlanOutlivesItsGraph) {
  const float x[] = {1, 2}, offsets[] = {10, 20};
  float y[2] = {};
  const tw_layout layout = client::dense(TW_F32, {2});
  const client::GraphPlan plan = [&] {
    client::Graph graph;
    graph.output(
        graph.function("add", TW_ADD, {graph.input("x", TW_F32), graph.constant(layout, offsets)}));
    return client::GraphPlan(graph, {&layout, 1});
  }();
  plan.run(std::array<const void*, 1>{x}, std::array<void*, 1>{y},
           client::Bytes(plan.info().workspace_bytes).data());
  EXPECT_EQ(Values(y, y + 2), Values({11, 22}));
}

struct TwentyLayers : testing::Test {
  TwentyLayers() {
    Known x = net.input(shape);
    for (int layer = 0; layer < 20; ++layer) x = net.conv(x, 1, shape[3]);
    net.output(x);
  }
  void run(size_t threads, const tw_executor* executor, bool (*cancelled)(void*) = nullptr,
           void* context = nullptr) {
    const ScopedMachine eager(eager_machine());
    const client::GraphPlan plan = net.plan(threads);
    plan.run(std::array<const void*, 1>{input.data()}, std::array<void*, 1>{output.data()},
             GuardedBytes(plan.info().workspace_bytes).data(), executor, cancelled, context);
  }

  const Shape shape = {1, 16, 16, 8};
  GraphCase net;
  Tensor input = {TW_F32, shape, {}, gaussian(product(shape))}, output = {TW_F32, shape};
};

TEST_F(TwentyLayers, CanBeCancelledBetweenSteps) {
  for (const size_t threads : {1, 4}) {
    std::atomic<int> asked = 0;
    const auto third_time = [](void* count) {
      return ++*static_cast<std::atomic<int>*>(count) == 3;
    };
    EXPECT_TRUE(fails(TW_CANCELLED, "cancelled",
                      [&] { run(threads, &wide_executor(), third_time, &asked); }));
    EXPECT_EQ(asked, 3);
    EXPECT_TRUE(output.untouched());
  }
}

// The first task does all the work, as it must when the system has paused every other thread.
TEST_F(TwentyLayers, EnterTheExecutorOnceAndNeedOnlyOneOfItsThreads) {
  int entries = 0;
  const auto in_turn = [](void* count, tw_task task, void* task_context, size_t tasks) {
    ++*static_cast<int*>(count);
    for (size_t i = 0; i < tasks; ++i) task(task_context, i);
  };
  const tw_executor executor = {in_turn, &entries, 16, [](void*) { return true; }};
  run(1, nullptr);
  const Values alone = output.values();
  run(16, &executor);
  EXPECT_EQ(entries, 1);
  EXPECT_EQ(output.values(), alone);
}

TEST(GraphRefusals, NameTheNodeWhoseShapesDoNotFit) {
  const auto plan = [](const std::function<tw_value(client::Graph&, tw_value)>& node) {
    client::Graph graph;
    graph.output(node(graph, graph.input("image", TW_F32)));
    client::GraphPlan(graph, std::array{client::dense(TW_F32, {1, 4, 4, 3})});
  };
  using G = client::Graph&;
  const float ones[] = {1, 1, 1, 1, 1};
  const size_t lengths[] = {1, 1};
  EXPECT_INVALID("node \"stem\"", plan([](G g, tw_value x) {
                   return g.apply("stem", ConvCase().channels(5, 1).randomize().create(), {x});
                 }));
  EXPECT_INVALID(
      "node \"sum\"", plan([&](G g, tw_value x) {
        return g.function("sum", TW_ADD, {x, g.constant(client::dense(TW_F32, {5}), ones)});
      }));
  EXPECT_INVALID("node \"#0\": input has shape [1, 4, 4, 3], which cannot become [5]",
                 plan([](G g, tw_value x) { return g.reshape("", x, {5}); }));
  EXPECT_INVALID("node \"cut\": axis 4",
                 plan([](G g, tw_value x) { return g.slice("cut", x, 4, 0, 1); }));
  EXPECT_INVALID("node \"two\"",
                 plan([&](G g, tw_value x) { return g.split("two", x, 3, 2, lengths)[0]; }));
  EXPECT_INVALID("node \"join\"", plan([](G g, tw_value x) {
                   return g.concat("join", {x, g.slice("", x, 1, 0, 1)}, 3);
                 }));
  EXPECT_INVALID("node \"norm\"", plan([&](G g, tw_value x) {
                   return g.batch_norm(
                       "norm", x,
                       {sizeof(tw_batch_norm_desc), 5, ones, ones, nullptr, nullptr, 0, -4});
                 }));
}

TEST(GraphRefusals, ABadNodeChangesNothing) {
  client::Graph graph;
  const tw_value x = graph.input("x", TW_F32);
  EXPECT_INVALID("node \"relu\": there is no value 7", graph.function("relu", TW_RELU, {7}));
  EXPECT_INVALID("node \"add\"", graph.function("add", TW_ADD, {x}));
  EXPECT_UNSUPPORTED("node \"back\"", graph.slice("back", x, 0, 0, 1, -1));
  EXPECT_INVALID("node \"vague\"", graph.reshape("vague", x, {-1, -1}));
  EXPECT_INVALID("node \"none\"", graph.concat("none", {}, 0));
  EXPECT_INVALID("there is no value 1", graph.output(1));
  EXPECT_INVALID("type is 99", graph.input("y", 99));
  EXPECT_EQ(graph.function("abs", TW_ABS, {x}), x + 1);
}

TEST(GraphRefusals, BadInputsAndBuffers) {
  client::Graph graph;
  graph.output(graph.function("abs", TW_ABS, {graph.input("image", TW_F32)}));
  EXPECT_INVALID("there are 0 inputs: the graph has 1", client::GraphPlan(graph, {}));
  EXPECT_INVALID("input \"image\"",
                 client::GraphPlan(graph, std::array{client::dense(TW_U8, {4})}));
  const std::array layouts = {client::dense(TW_F32, {4})};
  EXPECT_INVALID("max_threads", client::GraphPlan(graph, layouts, 0));

  const client::GraphPlan plan(graph, layouts);
  const client::Bytes workspace(plan.info().workspace_bytes);
  const Tensor x(TW_F32, {8});
  const auto run = [&](const void* input, void* output) {
    plan.run({&input, 1}, {&output, 1}, workspace.data());
  };
  EXPECT_INVALID("input \"image\"", run(nullptr, x.data()));
  EXPECT_INVALID("output #0", run(x.data(), nullptr));
  EXPECT_INVALID("overlap", run(x.data(), x.data() + 3));
  EXPECT_TRUE(x.untouched());
}

}  // namespace
}  // namespace tw::test
