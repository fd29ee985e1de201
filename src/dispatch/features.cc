#include "src/dispatch/features.h"

#include <strings.h>

#include <string>

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

#include "src/runtime/error.h"

namespace tw {
namespace {

using namespace feature;

struct IsaFacts {
  const char* name;
  Features features;
};

constexpr Features kUpToAvx512 = kSse41 | kAvx2 | kAvx512;

// In the order of Isa.
constexpr IsaFacts kIsas[] = {
    {"portable", 0},
    {"sse4.1", kSse41},
    {"avx2", kSse41 | kAvx2},
    {"avxvnni", kSse41 | kAvx2 | kAvxVnni},
    {"avx512", kUpToAvx512},
    {"avx512vnni", kUpToAvx512 | kAvx512Vnni},
    {"avx512vbmi", kUpToAvx512 | kAvx512Vnni | kAvx512Vbmi},
    {"neon", kNeon},
    {"neondot", kNeon | kNeonDot},
    {"neoni8mm", kNeon | kNeonDot | kNeonI8mm},
};

}  // namespace

// cpuinfo is not asked. Its cpuinfo_has_* functions read a global struct whose layout changes
// between versions, and a host such as PyTorch exports its own copy, which the linker then gives to
// us too.
Features detect_features() {
  Features found = 0;
  [[maybe_unused]] const auto add = [&](Features feature, bool present) {
    found |= present ? feature : 0;
  };
#if defined(__x86_64__)
  // These builtins also check that the system saves the registers.
  __builtin_cpu_init();
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  __get_cpuid(1, &eax, &ebx, &ecx, &edx);
  add(kSse41, __builtin_cpu_supports("sse4.1"));
  add(kAvx2,
      __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && (ecx & bit_F16C) != 0);
  add(kAvx512, __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                   __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl"));
  add(kAvx512Vnni, __builtin_cpu_supports("avx512vnni"));
  add(kAvx512Vbmi, __builtin_cpu_supports("avx512vbmi"));
  constexpr unsigned kAvxVnniBit = 1 << 4;
  add(kAvxVnni, __get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx) != 0 && (eax & kAvxVnniBit) != 0);
  // Zen 4 is the first of AMD's cores with AVX-512. Intel's adders share their ports.
  add(kSeparateAdders, __builtin_cpu_is("amd") && (found & kAvx512) != 0);
#elif defined(__aarch64__)
  add(kNeon, true);
  add(kNeonDot, (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0);
  add(kNeonI8mm, (getauxval(AT_HWCAP2) & HWCAP2_I8MM) != 0);
#endif
  return found;
}

Features features_of(Isa isa) { return kIsas[static_cast<size_t>(isa)].features; }

const char* isa_name(Isa isa) { return kIsas[static_cast<size_t>(isa)].name; }

Isa parse_isa(const char* name, const char* setting) {
  std::string known;
  for (const IsaFacts& isa : kIsas) {
    if (strcasecmp(isa.name, name) == 0) return static_cast<Isa>(&isa - kIsas);
    known.append(known.empty() ? "" : ", ").append(isa.name);
  }
  invalid("%s is \"%.40s\": it must be one of %s", setting, name, known.c_str());
}

}  // namespace tw
