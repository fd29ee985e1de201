#include "integrations/litert/translator.h"

namespace tw::litert {

void translate(Builder& builder, const Node& node) {
  static const std::map<int32_t, Translator> table = [] {
    std::map<int32_t, Translator> all;
    for (const auto family : {elementwise_translators, filter_translators, movement_translators,
                              reduction_translators}) {
      for (const Translator& translator : family()) all.emplace(translator.code, translator);
    }
    return all;
  }();
  const auto found = table.find(node.code);
  require(found != table.end(), "the library has no such operator");
  require(node.version <= found->second.latest_version,
          "its version is later than the delegate knows");
  builder.begin(node);
  found->second.translate(builder, node);
}

tw_window window_of(const Sliding& options) {
  require(options.padding == Padding::same || options.padding == Padding::valid,
          "its padding is unknown");
  tw_window window = TW_WINDOW_INIT;
  window.same_padding = options.padding == Padding::same;
  window.stride[0] = options.stride_height, window.stride[1] = options.stride_width;
  return window;
}

}  // namespace tw::litert
