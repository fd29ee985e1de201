#include "bench/profile/measure.h"

#include <cmath>

#include "bench/profile/values.h"
#include "bench/profile/workload.h"

namespace tw::bench {
namespace {

double checked_difference(const Workload& work, const Options& options,
                          const tw_executor& executor) {
  Settings settings = options.settings;
  settings.algorithm = "direct";
  const Model model(options.network, settings);
  const Workload direct(model, 1);
  direct.run(nullptr);
  work.run(&executor);
  const double difference =
      relative_difference(work.plan().outputs()[0], work.output(), direct.output());
  // Two algorithms differ by twice the bound on each, and the filters' errors add as random ones
  // do.
  const double filters =
      std::max<double>(std::ranges::count_if(options.network, &Layer::is_filter), 1);
  const bool is_rounded = settings.type == TW_F16 || settings.precision == TW_FAST ||
                          options.settings.algorithm.starts_with("int16");
  if (!(difference <= (is_rounded ? 4e-3 : 4e-5) * std::sqrt(filters))) {
    throw std::runtime_error("the output differs from the direct algorithm's by " +
                             std::to_string(difference));
  }
  return difference;
}

Measurement against_limits(const Step& step, double seconds, const Model::Work& work,
                           const Settings& settings, const Limits& limits) {
  const PlanFacts& facts = step.plan->facts;
  const double arithmetic = 2.0 * facts.multiply_adds / limits.peak_flops;
  const size_t bytes = work.bytes(), cold_bytes = settings.warm ? 0 : work.weight_bytes;
  const double memory = std::max(bytes / limits.bytes_per_second(bytes),
                                 cold_bytes / limits.bytes_per_second(SIZE_MAX));
  // Only the f32 peak is measured, and int8 products can run several times as fast.
  const bool peak_is_known = facts.multiply_adds == 0 || !is_quantized_type(settings.type);
  const bool is_filter = facts.multiply_adds != 0 && work.direct_multiply_adds != 0;
  return {
      .name = work.name,
      .shape = work.shape,
      .algorithm = facts.algorithm,
      .kernel = facts.kernel,
      .threads = step.threads,
      .workspace_bytes = step.plan->shared_bytes + step.threads * step.plan->scratch_bytes,
      .weight_bytes = facts.weight_bytes,
      .seconds = seconds,
      .direct_flops = 2 * (is_filter ? work.direct_multiply_adds : facts.multiply_adds) / seconds,
      .limit = !peak_is_known        ? ""
               : arithmetic > memory ? "fma"
                                     : "memory",
      .share_of_limit = peak_is_known ? std::max(arithmetic, memory) / seconds : NAN};
}

}  // namespace

std::function<void()> cache_preparation(const Model& model, bool warm,
                                        const tw_executor& executor) {
  if (warm) return nullptr;
  return [&] {
    evict_caches(executor);
    for (const client::Bytes& input : model.inputs()) touch(input);
  };
}

Profile measure(const Model& model, const Options& options, const Limits& limits,
                const tw_executor& executor) {
  Profile profile;
  const double start = now();
  const Workload work(model, options.threads);
  profile.setup_seconds = model.creation_seconds() + now() - start;
  profile.workspace_bytes = work.plan().info().workspace_bytes;
  profile.difference_from_direct = checked_difference(work, options, executor);

  const std::vector<Step>& steps = work.schedule().steps();
  const std::function<void()> prepare = cache_preparation(model, options.settings.warm, executor);
  // A lone plan's time is the run's, which is then free of the clock's own cost.
  const bool lone = steps.front().plan == steps.back().plan;
  const double budget = lone ? options.seconds : options.seconds * steps.size() / 2;
  profile.seconds = best_seconds(
      budget, [&] { work.run(&executor); }, prepare);
  const std::vector<double> times =
      lone ? std::vector<double>(steps.size(), profile.seconds / steps.size())
           : best_of_each(
                 budget, [&] { return work.time_steps(&executor); }, prepare);

  // The steps that prepare and finish a plan count with the one that computes it.
  double seconds = 0;
  for (size_t i = 0; i < steps.size(); ++i) {
    seconds += times[i];
    if (i + 1 < steps.size() && steps[i + 1].plan == steps[i].plan) continue;
    profile.steps.push_back(
        against_limits(steps[i], seconds, model.work_of(steps[i].name), options.settings, limits));
    seconds = 0;
  }
  return profile;
}

}  // namespace tw::bench
