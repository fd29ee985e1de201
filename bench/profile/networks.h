// Well-known networks, with batch norm folded. bench/compare makes its ONNX models from these too.
#pragma once

#include <map>
#include <string>

#include "bench/profile/layer.h"

namespace tw::bench {

const std::map<std::string, Network (*)(size_t batch)>& networks();

}  // namespace tw::bench
