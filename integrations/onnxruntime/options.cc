#include "integrations/onnxruntime/options.h"

#include <charconv>
#include <sstream>

namespace tw::ort {
namespace {

std::string option(Ort::ConstSessionOptions session, const std::string& key) {
  return session.GetConfigEntryOrDefault(("ep.tilewrightexecutionprovider." + key).c_str(), "");
}

// The host does not tell how many threads its pool has.
size_t thread_count(const std::string& text) {
  size_t threads = 0;
  const char* end = text.data() + text.size();
  if (const auto parsed = std::from_chars(text.data(), end, threads);
      !text.empty() && (parsed.ec != std::errc() || parsed.ptr != end))
    throw Ort::Exception(
        R"(Tilewright's option "threads" is ")" + text + R"(": it must be a count)",
        ORT_INVALID_ARGUMENT);
  return std::min<size_t>(threads != 0 ? threads : tw_default_threads(), TW_MAX_THREADS);
}

tw_precision precision_named(const std::string& text) {
  if (!text.empty() && text != "full" && text != "fast")
    throw Ort::Exception(
        R"(Tilewright's option "precision" is ")" + text + R"(": it must be "full" or "fast")",
        ORT_INVALID_ARGUMENT);
  return text == "fast" ? TW_FAST : TW_FULL;
}

std::set<std::string> comma_separated(std::string text) {
  std::ranges::replace(text, ',', ' ');
  std::istringstream words(text);
  std::set<std::string> result;
  for (std::string word; words >> word;) result.insert(word);
  return result;
}

}  // namespace

Options::Options(Ort::ConstSessionOptions session)
    : threads{.count = thread_count(option(session, "threads")),
              .spinning =
                  session.GetConfigEntryOrDefault("session.intra_op.allow_spinning", "1") != "0"},
      precision(precision_named(option(session, "precision"))),
      excluded(comma_separated(option(session, "exclude"))),
      report(option(session, "report")),
      force(option(session, "force") == "1" ||
            session.GetConfigEntryOrDefault("session.disable_cpu_ep_fallback", "0") == "1"),
      saves_model(option(session, "saves_model") == "1" ||
                  session.GetConfigEntryOrDefault("ep.context_enable", "0") == "1") {}

}  // namespace tw::ort
