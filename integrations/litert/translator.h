// From the host's nodes to the library's.
#pragma once

#include "integrations/litert/builder.h"

namespace tw::litert {

using Translate = std::function<void(Builder&, const Node&)>;

struct Translator {
  int32_t code;  // as in the file format
  const char* name;
  int32_t latest_version;  // a later one may mean something new
  Translate translate;
};
using Translators = std::vector<Translator>;

Translators elementwise_translators();
Translators filter_translators();
Translators movement_translators();
Translators reduction_translators();

// Throws a Refusal, or the library's error, if the node is not supported.
void translate(Builder& builder, const Node& node);

// For any kernel and dilation.
tw_window window_of(const Sliding& options);

}  // namespace tw::litert
