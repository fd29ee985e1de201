#include "bench/profile/networks.h"

#include <algorithm>
#include <array>

namespace tw::bench {
namespace {

constexpr tw_function kLinear = TW_CAST, kRelu6 = TW_CLAMP;

// Each call adds layers that read `current`, and moves that on to their result.
class Builder {
 public:
  struct Tensor {
    std::string name;
    std::vector<size_t> shape;
  };

  explicit Builder(std::vector<size_t> shape) : current{"input", std::move(shape)} {}

  size_t channels() const { return current.shape.back(); }

  void conv(const std::string& name, size_t outputs, size_t kernel, size_t stride = 1,
            tw_function activation = TW_RELU, size_t groups = 1) {
    slide(name, Kind::conv, kernel, stride, kernel / 2).groups = groups;
    end_filter(name, outputs, activation);
  }
  void fully_connected(const std::string& name, size_t outputs, tw_function activation = kLinear) {
    append(name, Kind::fully_connected);
    end_filter(name, outputs, activation);
  }
  void activate(const std::string& prefix, tw_function function) {
    append(prefix + "." + tw_function_name(function), Kind::elementwise).elementwise =
        usual_desc(function);
  }
  void add(const std::string& prefix, const Tensor& other) {
    layers.back().gain = 0.25F;  // Or the sums would grow from block to block, and overflow f16.
    activate(prefix, TW_ADD);
    layers.back().sources.push_back(other.name);
  }
  void concat(const std::string& name, const Tensor& first) {
    std::vector<std::string>& sources = append(name, Kind::concat).sources;
    sources.insert(sources.begin(), first.name);
    current.shape.back() += first.shape.back();
  }
  void max_pool(const std::string& name, size_t kernel) {
    slide(name, Kind::max_pool, kernel, 2, (kernel - 1) / 2);
  }
  void depth_to_space(const std::string& name, size_t block, tw_block_order order) {
    tw_depth_to_space_desc& desc = append(name, Kind::depth_to_space).blocks;
    desc.block = block, desc.order = order;
    std::vector<size_t>& shape = current.shape;
    shape = {shape[0], block * shape[1], block * shape[2], shape[3] / block / block};
  }
  void mean() {
    append("mean", Kind::reduce);
    current.shape = {current.shape[0], channels()};
  }
  void flatten() {
    append("flatten", Kind::flatten);
    current.shape = {current.shape[0], current.shape[1] * current.shape[2] * channels()};
  }

  Tensor current;
  Network layers;

 private:
  Layer& append(const std::string& name, Kind kind) {
    layers.push_back(
        {.name = name, .kind = kind, .sources = {current.name}, .input = current.shape});
    current.name = name;
    return layers.back();
  }
  Layer& slide(const std::string& name, Kind kind, size_t kernel, size_t stride, size_t padding) {
    Layer& layer = append(name, kind);
    layer.window = {
        {kernel, kernel}, {stride, stride}, {1, 1}, {padding, padding, padding, padding}, false};
    for (const size_t i : {1, 2})
      current.shape[i] = (current.shape[i] + 2 * padding - kernel) / stride + 1;
    return layer;
  }
  void end_filter(const std::string& name, size_t outputs, tw_function activation) {
    current.shape.back() = layers.back().outputs = outputs;
    if (activation != kLinear) activate(name, activation);
  }
};

std::string numbered(const char* prefix, size_t number) {
  return std::string(prefix).append(std::to_string(number));
}

Network resnet(size_t batch, std::array<size_t, 4> blocks, bool bottleneck) {
  Builder net({batch, 224, 224, 3});
  net.conv("conv1", 64, 7, 2);
  net.max_pool("maxpool", 3);
  for (size_t stage = 0; stage < 4; ++stage) {
    const size_t width = size_t{64} << stage, outputs = bottleneck ? 4 * width : width;
    for (size_t block = 0; block < blocks[stage]; ++block) {
      const std::string name = numbered("layer", stage + 1) + numbered(".", block);
      const size_t stride = block == 0 && stage != 0 ? 2 : 1;
      Builder::Tensor skip = net.current;
      if (net.channels() != outputs) {
        net.conv(name + ".downsample", outputs, 1, stride, kLinear);
        std::swap(skip, net.current);
      }
      if (bottleneck) {
        net.conv(name + ".conv1", width, 1);
        net.conv(name + ".conv2", width, 3, stride);
        net.conv(name + ".conv3", outputs, 1, 1, kLinear);
      } else {
        net.conv(name + ".conv1", width, 3, stride);
        net.conv(name + ".conv2", outputs, 3, 1, kLinear);
      }
      net.add(name, skip);
      net.activate(name, TW_RELU);
    }
  }
  net.mean();
  net.fully_connected("fc", 1000);
  return net.layers;
}

Network resnet18(size_t batch) { return resnet(batch, {2, 2, 2, 2}, false); }
Network resnet50(size_t batch) { return resnet(batch, {3, 4, 6, 3}, true); }

Network vgg16(size_t batch) {
  Builder net({batch, 224, 224, 3});
  for (size_t stage = 1; stage <= 5; ++stage) {
    for (size_t i = 1; i <= (stage <= 2 ? 2 : 3); ++i) {
      net.conv(numbered("conv", stage) + numbered("_", i), std::min(32 << stage, 512), 3);
    }
    net.max_pool(numbered("pool", stage), 2);
  }
  net.flatten();
  net.fully_connected("fc6", 4096, TW_RELU);
  net.fully_connected("fc7", 4096, TW_RELU);
  net.fully_connected("fc8", 1000);
  return net.layers;
}

Network mobilenet_v2(size_t batch) {
  struct Stage {
    size_t expansion, outputs, blocks, stride;
  };
  constexpr Stage kStages[] = {{1, 16, 1, 1}, {6, 24, 2, 2},  {6, 32, 3, 2}, {6, 64, 4, 2},
                               {6, 96, 3, 1}, {6, 160, 3, 2}, {6, 320, 1, 1}};
  Builder net({batch, 224, 224, 3});
  net.conv("stem", 32, 3, 2, kRelu6);
  size_t number = 0;
  for (const Stage& stage : kStages) {
    for (size_t block = 0; block < stage.blocks; ++block) {
      const std::string name = numbered("block", ++number);
      const Builder::Tensor skip = net.current;
      const size_t wide = net.channels() * stage.expansion;
      if (stage.expansion != 1) net.conv(name + ".expand", wide, 1, 1, kRelu6);
      net.conv(name + ".depthwise", wide, 3, block == 0 ? stage.stride : 1, kRelu6, wide);
      net.conv(name + ".project", stage.outputs, 1, 1, kLinear);
      if (block != 0) net.add(name, skip);
    }
  }
  net.conv("head", 1280, 1, 1, kRelu6);
  net.mean();
  net.fully_connected("fc", 1000);
  return net.layers;
}

// Each 2x2 up-convolution is a 1x1 convolution and a depth-to-space.
Network unet(size_t batch) {
  Builder net({batch, 256, 256, 3});
  const auto pair = [&](const std::string& name, size_t width) {
    net.conv(name + ".conv1", width, 3);
    net.conv(name + ".conv2", width, 3);
  };
  std::vector<Builder::Tensor> skips;
  for (size_t level = 1; level <= 4; ++level) {
    pair(numbered("down", level), size_t{16} << level);
    skips.push_back(net.current);
    net.max_pool(numbered("down", level) + ".pool", 2);
  }
  pair("bottom", 512);
  for (size_t level = 4; level >= 1; --level) {
    const std::string name = numbered("up", level);
    const size_t width = size_t{16} << level;
    net.conv(name + ".widen", 4 * width, 1, 1, kLinear);
    net.depth_to_space(name + ".shuffle", 2, TW_DCR);
    net.concat(name + ".concat", skips[level - 1]);
    pair(name, width);
  }
  net.conv("classes", 2, 1, 1, kLinear);
  return net.layers;
}

Network espcn(size_t batch) {
  Builder net({batch, 224, 224, 1});
  net.conv("conv1", 64, 5);
  net.conv("conv2", 64, 3);
  net.conv("conv3", 32, 3);
  net.conv("conv4", 9, 3, 1, kLinear);
  net.depth_to_space("shuffle", 3, TW_CRD);
  return net.layers;
}

}  // namespace

const std::map<std::string, Network (*)(size_t)>& networks() {
  static const std::map<std::string, Network (*)(size_t)> all = {
      {"resnet18", resnet18},        {"resnet50", resnet50}, {"vgg16", vgg16},
      {"mobilenetv2", mobilenet_v2}, {"unet", unet},         {"espcn", espcn}};
  return all;
}

}  // namespace tw::bench
