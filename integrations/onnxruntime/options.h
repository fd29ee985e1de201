// What a session's options ask of the provider.
#pragma once

#include <onnxruntime_cxx_api.h>

#include <set>
#include <string>

#include "integrations/onnxruntime/partition.h"

namespace tw::ort {

struct Options {
  explicit Options(Ort::ConstSessionOptions session);

  Threads threads;
  tw_precision precision;
  std::set<std::string> excluded;  // operator types
  std::string report;              // a path, or empty
  bool force;                      // takes nodes even where they would be slower
  bool saves_model;                // which the host cannot do once it holds compiled nodes
};

}  // namespace tw::ort
