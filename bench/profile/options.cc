#include "bench/profile/options.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

namespace tw::bench {
namespace {

const CLI::Range kSize(size_t{1}, size_t{UINT32_MAX});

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

void add_choice(CLI::App* command, const char* flag, int32_t& value,
                const std::map<std::string, int32_t>& choices, const char* help) {
  command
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

void add_filter(CLI::App* command, Layer& layer) {
  command->add_option("--outputs", layer.outputs, "Output channels")->required()->check(kSize);
  command->add_flag("--residual", layer.residual, "Add a residual");
  command->add_flag_callback(
      "--relu", [&] { layer.clamp.min = 0; }, "Clamp at zero");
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

void add_operators(CLI::App& app, Layer& layer, Options& options) {
  const auto add = [&](const char* name, Kind kind, const char* help) {
    CLI::App* command = app.add_subcommand(name, help)->group("Operators");
    command->add_option("--input", layer.input, "Shape, such as 1x56x56x64")
        ->required()
        ->delimiter('x')
        ->check(kSize);

    return command->callback([&, name, kind] {
      layer.name = name;
      layer.kind = kind;
      options.layers = {layer};
    });
  };
  CLI::App* conv = add("conv", Kind::conv, "Convolution of NHWC images");
  add_window(conv, layer.window);
  add_filter(conv, layer);
  conv->add_option("--groups", layer.groups, "Groups of channels")->check(kSize);
  add_filter(add("fully-connected", Kind::fully_connected, "A product with constant weights"),
             layer);
  CLI::App* matmul = add("matmul", Kind::matmul, "A batch of matrix products");
  matmul->add_option("--right", layer.right, "Shape, such as 12x64x128")
      ->required()
      ->delimiter('x')
      ->check(kSize);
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
}

}  // namespace

Options parse_options(int argc, char** argv) {
  Options options;
  CLI::App app("Times a network's layers, or one operator, against this machine's limits.",
               "tw-profile");
  app.fallthrough()->require_subcommand(0, 1)->set_version_flag("--version", tw_version());
  app.add_option("--threads", options.settings.threads, "Threads to use")
      ->check(CLI::Range(1, TW_MAX_THREADS))
      ->capture_default_str();
  app.add_option("--isa", options.isa, "The highest ISA to use, as for TILEWRIGHT_MAX_ISA");
  app.add_option(
         "--algorithm", options.settings.algorithm,
         "auto, direct, winograd or winograd-HxW. In a network, layers that lack it use auto")
      ->capture_default_str();
  app.add_flag("--warm,!--cold", options.settings.warm,
               "Whether weights stay in cache. Cold, as in a network, is the default");
  app.add_option("--seconds", options.seconds, "Time to spend on each layer")
      ->check(CLI::Range(0.0, 3600.0))
      ->capture_default_str();
  app.add_flag("--json", options.json, "Print JSON");

  const std::map<std::string, int32_t> types = {
      {"f32", TW_F32}, {"f16", TW_F16}, {"s8", TW_S8}, {"u8", TW_U8}};
  tw_type type = TW_F32, weight_type = TW_TYPE_NONE;
  add_choice(&app, "--type", type, types, "Of the tensors; f32 by default");
  add_choice(&app, "--weight-type", weight_type, types,
             "By default that of the tensors, or s8 for codes");

  size_t batch = 1;
  for (const auto& network : networks()) {
    app.add_subcommand(network.first)
        ->group("Networks")
        ->callback([&] { options.layers = network.second(batch); })
        ->add_option("--batch", batch, "Images at a time")
        ->check(CLI::Range(1, 4096));
  }
  Layer layer;
  add_operators(app, layer, options);
  app.add_subcommand("limits", "FMA peak and streaming bandwidth")->group("Machine");
  try {
    app.parse(argc, argv);
    if (app.get_subcommands().empty()) throw CLI::RequiredError("A network or an operator");
  } catch (const CLI::ParseError& error) {
    std::exit(app.exit(error));
  }
  for (Layer& each : options.layers) {
    each.type = type, each.weight_type = weight_type;
    each.residual = each.residual && type != TW_S8 && type != TW_U8;
  }
  return options;
}

}  // namespace tw::bench
