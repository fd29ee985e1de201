#include "bench/profile/options.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <optional>

#include "bench/profile/networks.h"
#include "bench/profile/values.h"

namespace tw::bench {
namespace {

const CLI::Range kSize(size_t{1}, size_t{UINT32_MAX});

const std::map<std::string, int32_t> kTypes = {
    {"f32", TW_F32}, {"f16", TW_F16}, {"s8", TW_S8}, {"u8", TW_U8}};

constexpr tw_function kNoFunction = -1;

// What the flags of one operator say.
struct OperatorFlags {
  Layer layer;
  bool residual = false;
  tw_function function = kNoFunction;  // of an elementwise layer, or a filter's activation
  std::optional<float> alpha, beta;
  tw_type output_type = TW_TYPE_NONE;
};

Layer function_layer(tw_function function, const std::string& source) {
  Layer layer = {.name = tw_function_name(function),
                 .kind = Kind::elementwise,
                 .sources = {source},
                 .elementwise = usual_desc(function)};
  for (size_t i = 1; i < arity(function); ++i)
    layer.sources.push_back("operand " + std::to_string(i));
  return layer;
}

Network network_of(const OperatorFlags& flags, tw_type type) {
  Network network;
  if (flags.layer.kind != Kind::elementwise) network.push_back(flags.layer);
  if (flags.layer.kind == Kind::matmul && !flags.layer.constant_right)
    network[0].sources.emplace_back("right");
  if (flags.residual && !is_quantized_type(type))
    network.push_back(function_layer(TW_ADD, network.back().name));
  if (flags.function == kNoFunction) return network;

  Layer& last = network.emplace_back(
      function_layer(flags.function, network.empty() ? "input" : network.back().name));
  last.input = flags.layer.input, last.right = flags.layer.right;
  if (arity(flags.function) == 1 && !last.right.empty())
    throw CLI::ValidationError("--right", last.name + " takes one input");
  tw_elementwise_desc& desc = last.elementwise;
  desc.alpha = flags.alpha.value_or(desc.alpha), desc.beta = flags.beta.value_or(desc.beta);
  if (flags.output_type != TW_TYPE_NONE) desc.output_type = flags.output_type;
  return network;
}

// A flag that takes one value for all of `sizes`, or one for each.
CLI::Option* add_sizes(CLI::App* command, const std::string& flag, std::span<size_t> sizes,
                       const char* help) {
  const auto store = [=](const std::vector<size_t>& values) {
    if (values.size() != 1 && values.size() != sizes.size()) {
      throw CLI::ValidationError(flag, "takes 1 or " + std::to_string(sizes.size()) + " values");
    }
    for (size_t i = 0; i < sizes.size(); ++i) sizes[i] = values[i % values.size()];
  };
  return command->add_option_function<std::vector<size_t>>(flag, store, help)
      ->delimiter('x')
      ->check(CLI::NonNegativeNumber);
}

CLI::Option* add_choice(CLI::App* command, const char* flag, int32_t& value,
                        const std::map<std::string, int32_t>& choices, const char* help) {
  return command
      ->add_option_function<std::string>(
          flag, [&value, choices](const std::string& word) { value = choices.at(word); }, help)
      ->transform(CLI::IsMember(choices, CLI::ignore_case));
}

void add_window(CLI::App* command, tw_window& window) {
  add_sizes(command, "--kernel", window.kernel, "K, or HxW")->required();
  add_sizes(command, "--stride", window.stride, "S, or HxW");
  add_sizes(command, "--dilation", window.dilation, "D, or HxW");
  add_sizes(command, "--padding", window.padding, "P, or TOPxLEFTxBOTTOMxRIGHT");
  command->add_flag("--same", window.same_padding, "Pad to keep ceil(length / stride) outputs");
}

CLI::Option* add_shape(CLI::App* command, const char* flag, std::vector<size_t>& shape,
                       const char* help) {
  return command->add_option(flag, shape, help)->delimiter('x')->check(kSize);
}

CLI::Option* add_function(CLI::App* command, const char* flag, size_t max_arity,
                          OperatorFlags& flags, const char* help) {
  std::map<std::string, int32_t> functions;
  for (tw_function function = 0; tw_function_name(function) != nullptr; ++function) {
    if (arity(function) <= max_arity) functions[tw_function_name(function)] = function;
  }
  CLI::Option* option = add_choice(command, flag, flags.function, functions, help);
  command->add_option("--alpha", flags.alpha, "The function's first parameter")->needs(option);
  command->add_option("--beta", flags.beta, "Its second; both have the usual defaults")
      ->needs(option);
  return option;
}

void add_filter(CLI::App* command, OperatorFlags& flags) {
  command->add_option("--outputs", flags.layer.outputs, "Output channels")
      ->required()
      ->check(kSize);
  command->add_flag("--residual", flags.residual, "Add a residual");
  CLI::Option* activation = add_function(command, "--activation", 1, flags, "A node after it");
  command
      ->add_flag_callback(
          "--relu", [&] { flags.function = TW_RELU; }, "Short for --activation relu")
      ->excludes(activation);
}

void add_blocks(CLI::App* command, tw_depth_to_space_desc& desc) {
  const std::map<std::string, int32_t> layouts = {{"nhwc", TW_NHWC}, {"nchw", TW_NCHW}};
  command->add_option("--block", desc.block, "Its side")->check(kSize)->capture_default_str();
  add_choice(command, "--order", desc.order, {{"dcr", TW_DCR}, {"crd", TW_CRD}}, "dcr by default");
  add_choice(command, "--input-layout", desc.input_layout, layouts, "nhwc by default");
  add_choice(command, "--output-layout", desc.output_layout, layouts, "nhwc by default");
}

void add_packing(CLI::App* command, tw_packing& packing) {
  add_choice(command, "--side", packing.side, {{"rhs", TW_RHS}, {"lhs", TW_LHS}}, "rhs by default");
  command->add_option("--n0", packing.n0, "Columns in a block")->required()->check(kSize);
  command->add_option("--k0", packing.k0, "Depth of a block")->check(kSize);
  command->add_option("--h0", packing.h0, "Blocks side by side")->check(kSize);
  command->add_flag("--transpose", packing.transpose, "Transpose each block");
  command->add_flag("--interleave", packing.interleave, "Interleave the blocks");
  command->add_flag("--source-transposed", packing.source_transposed, "The input is N x K");
}

void add_operators(CLI::App& app, OperatorFlags& flags, Options& options) {
  Layer& layer = flags.layer;
  const auto add = [&](const char* name, Kind kind, const char* help) {
    CLI::App* command = app.add_subcommand(name, help)->group("Operators");
    add_shape(command, "--input", layer.input, "Shape, such as 1x56x56x64")->required();
    return command->callback([&, name, kind] {
      layer.name = name;
      layer.kind = kind;
      options.network = network_of(flags, options.settings.type);
    });
  };
  CLI::App* conv = add("conv", Kind::conv, "Convolution of NHWC images");
  add_window(conv, layer.window);
  add_filter(conv, flags);
  conv->add_option("--groups", layer.groups, "Groups of channels")->check(kSize);
  add_filter(add("fully-connected", Kind::fully_connected, "A product with constant weights"),
             flags);
  CLI::App* matmul = add("matmul", Kind::matmul, "A batch of matrix products");
  add_shape(matmul, "--right", layer.right, "Shape, such as 12x64x128")->required();
  matmul->add_flag("--transpose-input", layer.matmul.transpose_input, "The input is K x M");
  matmul->add_flag("--transpose-right", layer.matmul.transpose_right, "The right side is N x K");
  matmul->add_flag("--constant", layer.constant_right, "Pack the right side once");
  add_window(add("max-pool", Kind::max_pool, "Max pooling of NHWC images"), layer.window);
  add_window(add("average-pool", Kind::average_pool, "Average pooling of NHWC images"),
             layer.window);
  CLI::App* reduce = add("reduce", Kind::reduce, "A reduction over some axes");
  add_choice(reduce, "--kind", layer.reduction,
             {{"sum", TW_REDUCE_SUM},
              {"mean", TW_REDUCE_MEAN},
              {"min", TW_REDUCE_MIN},
              {"max", TW_REDUCE_MAX}},
             "mean by default");
  reduce->add_option("--axes", layer.axes, "Such as 1,2, the default")->delimiter(',');
  add("transpose", Kind::transpose, "A permutation of the axes")
      ->add_option("--perm", layer.axes, "Such as 0,2,3,1")
      ->required()
      ->delimiter(',');
  add_blocks(add("depth-to-space", Kind::depth_to_space, "Channels into blocks of pixels"),
             layer.blocks);
  add_blocks(add("space-to-depth", Kind::space_to_depth, "Blocks of pixels into channels"),
             layer.blocks);
  add_packing(add("pack", Kind::pack, "Packing of a matrix for GEMM"), layer.pack.packing);
  CLI::App* elementwise = add("elementwise", Kind::elementwise, "A function of each element");
  add_function(elementwise, "--function", 3, flags, "What to compute")->required();
  add_shape(elementwise, "--right", layer.right,
            "Of the other inputs; by default that of the first");
  add_choice(elementwise, "--output-type", flags.output_type, kTypes, "Such as a cast's");
}

}  // namespace

Options parse_options(int argc, char** argv) {
  Options options;
  CLI::App app("Times a network's layers, or one operator, against this machine's limits.",
               "tw-profile");
  app.fallthrough()->require_subcommand(0, 1)->set_version_flag("--version", tw_version());
  app.add_option("--threads", options.threads, "Threads to use")
      ->check(CLI::Range(1, TW_MAX_THREADS))
      ->capture_default_str();
  app.add_option("--isa", options.isa, "The highest ISA to use, as for TILEWRIGHT_MAX_ISA");
  app.add_option(
         "--algorithm", options.settings.algorithm,
         "Such as direct, paired or winograd-4x4. In a network, layers that lack it use auto")
      ->capture_default_str();
  app.add_flag("--warm,!--cold", options.settings.warm,
               "Whether caches are kept between runs. Cold is the default");
  app.add_option("--seconds", options.seconds, "Time to spend on each layer")
      ->check(CLI::Range(0.0, 3600.0))
      ->capture_default_str();
  app.add_option("--simulate", options.simulated_threads,
                 "Estimate the time on these numbers of threads, from tasks timed on one")
      ->check(CLI::Range(1, TW_MAX_THREADS));
  app.add_flag("--json", options.json, "Print JSON");

  add_choice(&app, "--precision", options.settings.precision,
             {{"full", TW_FULL}, {"fast", TW_FAST}}, "full by default");
  add_choice(&app, "--type", options.settings.type, kTypes, "Of the tensors; f32 by default");
  add_choice(&app, "--weight-type", options.settings.weight_type, kTypes,
             "By default that of the tensors, or s8 if they are quantized");

  size_t batch = 1;
  for (const auto& network : networks()) {
    CLI::App* command = app.add_subcommand(network.first)->group("Networks");
    command->callback([&] { options.network = network.second(batch); });
    command->add_option("--batch", batch, "Images at a time")->check(CLI::Range(1, 4096));
    command->add_flag("--nodes", options.nodes, "Print its nodes as JSON, and time nothing");
  }
  OperatorFlags flags;
  add_operators(app, flags, options);
  app.add_subcommand("limits", "FMA peak and streaming bandwidth")->group("Machine");
  try {
    app.parse(argc, argv);
    if (app.get_subcommands().empty()) throw CLI::RequiredError("A network or an operator");
  } catch (const CLI::ParseError& error) {
    std::exit(app.exit(error));
  }
  return options;
}

}  // namespace tw::bench
