// The execution provider and its factory: the tables of functions that ONNX Runtime calls.
#include <charconv>
#include <fstream>

#include "integrations/onnxruntime/partition.h"

namespace tw::ort {
namespace {

constexpr const char* kName = "TilewrightExecutionProvider";
constexpr const char* kVendor = "Tilewright";

template <class Body>
OrtStatus* guard(Body body) noexcept {
  try {
    body();
    return nullptr;
  } catch (const std::exception& error) {
    return Ort::GetApi().CreateStatus(ORT_EP_FAIL, error.what());
  }
}

std::string option(Ort::ConstSessionOptions options, const char* key) {
  return options.GetConfigEntryOrDefault(
      (std::string("ep.tilewrightexecutionprovider.") + key).c_str(), "");
}

// The host does not tell how many threads its pool has.
size_t thread_count(const std::string& text) {
  size_t threads = 0;
  const char* end = text.data() + text.size();
  if (const auto parsed = std::from_chars(text.data(), end, threads);
      !text.empty() && (parsed.ec != std::errc() || parsed.ptr != end))
    throw std::invalid_argument("Tilewright's option \"threads\" is \"" + text +
                                "\": it must be a count");
  return std::min<size_t>(threads != 0 ? threads : tw_default_threads(), TW_MAX_THREADS);
}

struct ComputeInfo : OrtNodeComputeInfo {
  ComputeInfo(const OrtGraph* graph, const OrtNode* fused, Resources& resources)
      : OrtNodeComputeInfo{}, partition(graph, Ort::ConstNode(fused), resources) {
    ort_version_supported = ORT_API_VERSION;
    CreateState = [](OrtNodeComputeInfo* self, OrtNodeComputeContext*, void** state) -> OrtStatus* {
      *state = &static_cast<ComputeInfo*>(self)->partition;
      return nullptr;
    };
    Compute = [](OrtNodeComputeInfo*, void* state, OrtKernelContext* context) {
      return guard([&] { static_cast<Partition*>(state)->run(Ort::KernelContext(context)); });
    };
    ReleaseState = [](OrtNodeComputeInfo*, void*) {};
  }

  Partition partition;
};

class Provider : public OrtEp {
 public:
  explicit Provider(Ort::ConstSessionOptions options)
      : OrtEp{},
        resources_(thread_count(option(options, "threads")),
                   options.GetConfigEntryOrDefault("session.intra_op.allow_spinning", "1") != "0"),
        report_(option(options, "report")) {
    if (tw_isa() == nullptr) throw client::Error(TW_INVALID_ARGUMENT);
    ort_version_supported = ORT_API_VERSION;
    GetName = [](const OrtEp*) noexcept { return kName; };
    GetCapability = [](OrtEp* self, const OrtGraph* graph,
                       OrtEpGraphSupportInfo* support) noexcept {
      return guard([&] { static_cast<Provider*>(self)->claim(Graph(graph), support); });
    };
    Compile = [](OrtEp* self, const OrtGraph** graphs, const OrtNode** fused, size_t count,
                 OrtNodeComputeInfo** infos, OrtNode**) noexcept {
      return guard([&] {
        std::vector<std::unique_ptr<ComputeInfo>> compiled(count);
        for (size_t i = 0; i < count; ++i)
          compiled[i] = std::make_unique<ComputeInfo>(graphs[i], fused[i],
                                                      static_cast<Provider*>(self)->resources_);
        for (size_t i = 0; i < count; ++i) infos[i] = compiled[i].release();
      });
    };
    ReleaseNodeComputeInfos = [](OrtEp*, OrtNodeComputeInfo** infos, size_t count) noexcept {
      for (size_t i = 0; i < count; ++i) delete static_cast<ComputeInfo*>(infos[i]);
    };
    GetPreferredDataLayout = [](OrtEp*, OrtEpDataLayout* layout) noexcept -> OrtStatus* {
      *layout = OrtEpDataLayout_NHWC;
      return nullptr;
    };
    IsConcurrentRunSupported = [](OrtEp*, bool* supported) noexcept -> OrtStatus* {
      *supported = true;
      return nullptr;
    };
  }

 private:
  // Called again once the host has moved the claimed nodes to NHWC.
  void claim(const Graph& graph, OrtEpGraphSupportInfo* support) const {
    Claims claims(graph);
    const OrtNodeFusionOptions options = {ORT_API_VERSION, true};  // the host may free the weights
    for (const std::vector<const Node*>& group : claims.groups()) {
      std::vector<const OrtNode*> handles(group.size());
      std::ranges::transform(group, handles.begin(), &Node::handle);
      Ort::ThrowOnError(Ort::GetEpApi().EpGraphSupportInfo_AddNodesToFuse(
          support, handles.data(), handles.size(), &options));
    }
    if (!report_.empty()) report(graph, claims);
  }

  // Each field ends with a zero byte, which no name can hold.
  void report(const Graph& graph, const Claims& claims) const {
    std::ofstream file(report_, std::ios::app | std::ios::binary);
    file << graph.name << '\0' << graph.nodes.size() << '\0';
    for (const Node& node : graph.nodes)
      file << node.name << '\0' << node.op << '\0' << claims.reasons[node.index] << '\0';
    if (!file.flush()) throw std::runtime_error("Tilewright cannot write its report to " + report_);
  }

  Resources resources_;
  std::string report_;
};

OrtEpFactory make_factory() {
  OrtEpFactory factory = {};
  factory.ort_version_supported = ORT_API_VERSION;
  factory.GetName = [](const OrtEpFactory*) noexcept { return kName; };
  factory.GetVendor = [](const OrtEpFactory*) noexcept { return kVendor; };
  factory.GetVendorId = [](const OrtEpFactory*) noexcept { return uint32_t{0}; };
  factory.GetVersion = [](const OrtEpFactory*) noexcept { return tw_version(); };
  factory.GetSupportedDevices = [](OrtEpFactory* self, const OrtHardwareDevice* const* devices,
                                   size_t count, OrtEpDevice** supported, size_t most,
                                   size_t* found) noexcept -> OrtStatus* {
    *found = 0;
    for (size_t i = 0; i < count && most != 0; ++i) {
      if (Ort::ConstHardwareDevice(devices[i]).Type() != OrtHardwareDeviceType_CPU) continue;
      *found = 1;
      return Ort::GetEpApi().CreateEpDevice(self, devices[i], nullptr, nullptr, supported);
    }
    return nullptr;
  };
  factory.CreateEp = [](OrtEpFactory*, const OrtHardwareDevice* const*,
                        const OrtKeyValuePairs* const*, size_t, const OrtSessionOptions* options,
                        const OrtLogger*, OrtEp** provider) noexcept {
    return guard([&] {
      *provider = std::make_unique<Provider>(Ort::ConstSessionOptions(options)).release();
    });
  };
  factory.ReleaseEp = [](OrtEpFactory*, OrtEp* provider) noexcept {
    delete static_cast<Provider*>(provider);
  };
  // Tensors are in the host's own memory, but it calls these without checking for null.
  factory.CreateDataTransfer = [](OrtEpFactory*,
                                  OrtDataTransferImpl** transfer) noexcept -> OrtStatus* {
    *transfer = nullptr;
    return nullptr;
  };
  factory.IsStreamAware = [](const OrtEpFactory*) noexcept { return false; };
  return factory;
}

}  // namespace
}  // namespace tw::ort

extern "C" TW_API OrtStatus* CreateEpFactories(const char*, const OrtApiBase* base,
                                               const OrtLogger*, OrtEpFactory** factories,
                                               size_t most, size_t* count) {
  const OrtApi* api = base->GetApi(ORT_API_VERSION);
  if (api == nullptr)
    return base->GetApi(1)->CreateStatus(ORT_FAIL, "Tilewright needs ONNX Runtime 1.24 or later");
  Ort::InitApi(api);
  static OrtEpFactory factory = tw::ort::make_factory();
  *count = std::min<size_t>(most, 1);
  if (most != 0) factories[0] = &factory;
  return nullptr;
}

extern "C" TW_API OrtStatus* ReleaseEpFactory(OrtEpFactory*) { return nullptr; }
