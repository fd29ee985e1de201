// Weights that the model stores without their zeros.
#pragma once

#include "integrations/litert/model.h"

namespace tw::litert {

Constant densify(const HostTensor& tensor);

}  // namespace tw::litert
