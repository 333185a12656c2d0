#include "analysis/live/label_sets.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <array>
#include <map>

#include "collector/ledger/identity.h"
#include "collector/wire/option_values.h"

namespace heapledger::analysis {
namespace {

std::string acceptable_key(std::string key) {
  constexpr std::array<std::string_view, 13> kTaken = {
      "program", "service", "scope", "heap",     "device", "within",  "part",
      "mode",    "kind",    "job",   "instance", "le",     "quantile"};
  std::ranges::replace_if(
      key, [](char letter) { return !absl::ascii_isalnum(letter); }, '_');
  const bool is_free = absl::ascii_isalpha(key[0]) && std::ranges::count(kTaken, key) == 0;
  return is_free ? key : "label_" + key;
}

}  // namespace

LabelSet label_set_of(const ledger::Process& process) {
  const std::string program = program_name(process).substr(0, wire::kLongestLabel);
  LabelSet labels = {{"program", program.empty() ? "unknown program" : program},
                     {"service", service_name(process)}};
  std::map<std::string, std::string> users;
  for (const auto& [key, value] : labels_of(process)) {
    if (!value.empty()) users[acceptable_key(key)] = value;
  }
  labels.insert(labels.end(), users.begin(), users.end());
  return labels;
}

}  // namespace heapledger::analysis
