#include "src/dispatch/machine.h"

#include <cpuinfo.h>
#include <strings.h>

#include <algorithm>
#include <cstdlib>
#include <string>

#include "src/runtime/error.h"

namespace tw {
namespace {

struct Tier {
  const char* name;
  Isa extends;
  bool (*detected)();  // given the tier that it extends
};

// In the order of Isa.
constexpr Tier kTiers[] = {
    {"portable", Isa::portable, [] { return true; }},
    {"sse4.1", Isa::portable, cpuinfo_has_x86_sse4_1},
    {"avx2", Isa::sse41,
     [] { return cpuinfo_has_x86_avx2() && cpuinfo_has_x86_fma3() && cpuinfo_has_x86_f16c(); }},
    {"avx512", Isa::avx2,
     [] {
       return cpuinfo_has_x86_avx512f() && cpuinfo_has_x86_avx512bw() &&
              cpuinfo_has_x86_avx512dq() && cpuinfo_has_x86_avx512vl();
     }},
    {"avx512vnni", Isa::avx512, cpuinfo_has_x86_avx512vnni},
    {"avx512vbmi", Isa::avx512vnni, cpuinfo_has_x86_avx512vbmi},
    {"neon", Isa::portable, [] { return true; }},  // every AArch64 CPU, and built for no other
    {"neondot", Isa::neon, cpuinfo_has_arm_neon_dot},
};

const Tier& tier_of(Isa isa) { return kTiers[static_cast<size_t>(isa)]; }

bool detected(Isa isa) {
  return isa == Isa::portable || (tier_of(isa).detected() && detected(tier_of(isa).extends));
}

Isa parse_cap(const char* name) {
  std::string known;
  for (const Tier& tier : kTiers) {
    if (strcasecmp(tier.name, name) == 0) return static_cast<Isa>(&tier - kTiers);
    known += known.empty() ? "" : ", ";
    known += tier.name;
  }
  invalid("TILEWRIGHT_MAX_ISA is \"%.40s\": it must be one of %s", name, known.c_str());
}

size_t cache_size(const cpuinfo_cache* cache, size_t otherwise) {
  return cache != nullptr && cache->size != 0 ? cache->size : otherwise;
}

Machine detect() {
  const char* cap_name = std::getenv("TILEWRIGHT_MAX_ISA");
  const bool capped = cap_name != nullptr && *cap_name != '\0';
  const Isa cap = capped ? parse_cap(cap_name) : Isa::portable;

  // Modest caches stand in for those that cpuinfo cannot see, as under an emulator.
  Machine result = {Isa::portable, size_t{32} << 10, size_t{512} << 10, 0};
  const bool informed = cpuinfo_initialize();  // if not, it reports no features
  for_each_kernel([&](const KernelInfo& kernel) {
    const Isa isa = kernel.isa;
    if (isa > result.isa && detected(isa) && (!capped || includes(cap, isa))) result.isa = isa;
  });
  if (!informed) return result;
  result.l1_bytes = cache_size(cpuinfo_get_l1d_cache(0), result.l1_bytes);
  result.l2_bytes = cache_size(cpuinfo_get_l2_cache(0), result.l2_bytes);
  result.l3_bytes = cache_size(cpuinfo_get_l3_cache(0), result.l3_bytes);
  // Some CPUs report an L2 that a whole cluster of cores shares.
  result.l2_bytes = std::clamp(result.l2_bytes, size_t{256} << 10, size_t{2} << 20);
  return result;
}

}  // namespace

const Machine& machine() {
  static const Machine detected_machine = detect();
  return detected_machine;
}

const char* isa_name(Isa isa) { return tier_of(isa).name; }

bool includes(Isa tier, Isa isa) {
  return tier == isa || (tier != Isa::portable && includes(tier_of(tier).extends, isa));
}

}  // namespace tw
