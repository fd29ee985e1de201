// The layers of well-known networks, with batch norm folded and activations fused.
#include <array>

#include "bench/profile/layer.h"

namespace tw::bench {
namespace {

constexpr tw_clamp kLinear = TW_CLAMP_INIT, kRelu = {0, INFINITY}, kRelu6 = {0, 6};

// Follows the shape of the activations from layer to layer.
class Builder {
 public:
  Builder(size_t batch, size_t height, size_t width, size_t channels)
      : shape{batch, height, width, channels} {}

  Layer& conv(const std::string& name, size_t outputs, size_t kernel, size_t stride = 1,
              tw_clamp clamp = kRelu) {
    Layer& layer = slide(name, Kind::conv, kernel, stride, kernel / 2);
    shape[3] = layer.outputs = outputs;
    layer.clamp = clamp;
    return layer;
  }
  void max_pool(const std::string& name, size_t kernel) {
    slide(name, Kind::max_pool, kernel, 2, (kernel - 1) / 2);
  }
  void depth_to_space(const std::string& name, size_t block, tw_block_order order) {
    add(name, Kind::depth_to_space).blocks = {sizeof(tw_depth_to_space_desc), block, order, TW_NHWC,
                                              TW_NHWC};
    shape = {shape[0], block * shape[1], block * shape[2], shape[3] / block / block};
  }
  void mean() {
    add("mean", Kind::reduce);
    shape = {shape[0], shape[3]};
  }
  void fully_connected(const std::string& name, size_t outputs, tw_clamp clamp = kLinear) {
    Layer& layer = add(name, Kind::fully_connected);
    shape[1] = layer.outputs = outputs;
    layer.clamp = clamp;
  }

  std::vector<size_t> shape;
  std::vector<Layer> layers;

 private:
  Layer& add(const std::string& name, Kind kind) {
    return layers.emplace_back(Layer{.name = name, .kind = kind, .input = shape});
  }
  Layer& slide(const std::string& name, Kind kind, size_t kernel, size_t stride, size_t padding) {
    Layer& layer = add(name, kind);
    layer.window = {
        {kernel, kernel}, {stride, stride}, {1, 1}, {padding, padding, padding, padding}, false};
    for (const size_t i : {1, 2}) shape[i] = (shape[i] + 2 * padding - kernel) / stride + 1;
    return layer;
  }
};

std::string numbered(const char* prefix, size_t number) {
  return std::string(prefix).append(std::to_string(number));
}

std::vector<Layer> resnet(size_t batch, std::array<size_t, 4> blocks, bool bottleneck) {
  Builder net(batch, 224, 224, 3);
  net.conv("conv1", 64, 7, 2);
  net.max_pool("maxpool", 3);
  for (size_t stage = 0; stage < 4; ++stage) {
    const size_t width = size_t{64} << stage, outputs = bottleneck ? 4 * width : width;
    for (size_t block = 0; block < blocks[stage]; ++block) {
      const std::string name = numbered("layer", stage + 1) + numbered(".", block);
      const size_t stride = block == 0 && stage != 0 ? 2 : 1;
      if (const std::vector<size_t> input = net.shape; input[3] != outputs) {
        net.conv(name + ".downsample", outputs, 1, stride, kLinear);
        net.shape = input;
      }
      if (bottleneck) {
        net.conv(name + ".conv1", width, 1);
        net.conv(name + ".conv2", width, 3, stride);
        net.conv(name + ".conv3", outputs, 1).residual = true;
      } else {
        net.conv(name + ".conv1", width, 3, stride);
        net.conv(name + ".conv2", outputs, 3).residual = true;
      }
    }
  }
  net.mean();
  net.fully_connected("fc", 1000);
  return net.layers;
}

std::vector<Layer> vgg16(size_t batch) {
  Builder net(batch, 224, 224, 3);
  for (size_t stage = 1; stage <= 5; ++stage) {
    for (size_t i = 1; i <= (stage <= 2 ? 2 : 3); ++i) {
      net.conv(numbered("conv", stage) + numbered("_", i), std::min(32 << stage, 512), 3);
    }
    net.max_pool(numbered("pool", stage), 2);
  }
  net.shape = {batch, size_t{7} * 7 * 512};
  net.fully_connected("fc6", 4096, kRelu);
  net.fully_connected("fc7", 4096, kRelu);
  net.fully_connected("fc8", 1000);
  return net.layers;
}

std::vector<Layer> mobilenet_v2(size_t batch) {
  struct Stage {
    size_t expansion, outputs, blocks, stride;
  };
  constexpr Stage kStages[] = {{1, 16, 1, 1}, {6, 24, 2, 2},  {6, 32, 3, 2}, {6, 64, 4, 2},
                               {6, 96, 3, 1}, {6, 160, 3, 2}, {6, 320, 1, 1}};
  Builder net(batch, 224, 224, 3);
  net.conv("stem", 32, 3, 2, kRelu6);
  size_t number = 0;
  for (const Stage& stage : kStages) {
    for (size_t block = 0; block < stage.blocks; ++block) {
      const std::string name = numbered("block", ++number);
      const size_t wide = net.shape[3] * stage.expansion;
      if (stage.expansion != 1) net.conv(name + ".expand", wide, 1, 1, kRelu6);
      net.conv(name + ".depthwise", wide, 3, block == 0 ? stage.stride : 1, kRelu6).groups = wide;
      net.conv(name + ".project", stage.outputs, 1, 1, kLinear).residual = block != 0;
    }
  }
  net.conv("head", 1280, 1, 1, kRelu6);
  net.mean();
  net.fully_connected("fc", 1000);
  return net.layers;
}

// Each 2x2 up-convolution is a 1x1 convolution and a depth-to-space.
std::vector<Layer> unet(size_t batch) {
  Builder net(batch, 256, 256, 3);
  const auto pair = [&](const std::string& name, size_t width) {
    net.conv(name + ".conv1", width, 3);
    net.conv(name + ".conv2", width, 3);
  };
  for (size_t level = 1; level <= 4; ++level) {
    pair(numbered("down", level), size_t{16} << level);
    net.max_pool(numbered("down", level) + ".pool", 2);
  }
  pair("bottom", 512);
  for (size_t level = 4; level >= 1; --level) {
    const size_t width = size_t{16} << level;
    net.conv(numbered("up", level) + ".widen", 4 * width, 1, 1, kLinear);
    net.depth_to_space(numbered("up", level) + ".shuffle", 2, TW_DCR);
    net.shape[3] += width;  // the skip connection
    pair(numbered("up", level), width);
  }
  net.conv("classes", 2, 1, 1, kLinear);
  return net.layers;
}

std::vector<Layer> espcn(size_t batch) {
  Builder net(batch, 224, 224, 1);
  net.conv("conv1", 64, 5);
  net.conv("conv2", 64, 3);
  net.conv("conv3", 32, 3);
  net.conv("conv4", 9, 3, 1, kLinear);
  net.depth_to_space("shuffle", 3, TW_CRD);
  return net.layers;
}

template <class List>
std::string join(const List& values, const char* separator) {
  std::string text;
  for (const auto value : values)
    text.append(text.empty() ? "" : separator).append(std::to_string(value));
  return text;
}

}  // namespace

const std::map<std::string, std::vector<Layer> (*)(size_t)>& networks() {
  static const std::map<std::string, std::vector<Layer> (*)(size_t)> all = {
      {"resnet18",
       [](size_t batch) {
         return resnet(batch, {2, 2, 2, 2}, false);
       }},
      {"resnet50",
       [](size_t batch) {
         return resnet(batch, {3, 4, 6, 3}, true);
       }},
      {"vgg16", vgg16},
      {"mobilenetv2", mobilenet_v2},
      {"unet", unet},
      {"espcn", espcn},
  };
  return all;
}

std::string describe(const Layer& layer) {
  std::string text = join(layer.input, "x");
  if (layer.outputs != 0) text += numbered(" to ", layer.outputs);
  if (layer.kind == Kind::matmul) return text + " by " + join(layer.right, "x");
  if (layer.kind == Kind::reduce) return text + " over " + join(layer.axes, ",");
  if (layer.kind == Kind::transpose) return text + " by " + join(layer.axes, ",");
  if (layer.kind == Kind::depth_to_space || layer.kind == Kind::space_to_depth)
    return text + numbered(" block ", layer.blocks.block);
  if (layer.kind == Kind::fully_connected || layer.kind == Kind::pack) return text;
  text.append(" k").append(join(layer.window.kernel, "x"));
  for (const auto& [label, pair] :
       {std::pair(" s", layer.window.stride), {" d", layer.window.dilation}}) {
    if (pair[0] * pair[1] != 1)
      text += numbered(label, pair[0]) + (pair[0] != pair[1] ? numbered("x", pair[1]) : "");
  }
  return layer.groups != 1 ? text + numbered(" g", layer.groups) : text;
}

}  // namespace tw::bench
