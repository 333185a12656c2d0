#pragma once

#include <CLI/App.hpp>
#include <functional>
#include <string>

#include "analysis/base/text.h"
#include "collector/wire/option_values.h"

namespace heapledger::cli {

using TakeValue = std::function<bool(const std::string&)>;

// From 1 to `most`, stored in multiples of `unit`.
template <class Number>
TakeValue positive_number(Number& place, uint64_t most, uint64_t unit = 1) {
  return [&place, most, unit](const std::string& text) {
    uint64_t number = 0;
    if (!wire::parse_number(text, 10, number) || number == 0 || number > most) return false;
    place = static_cast<Number>(number * unit);
    return true;
  };
}

// Declares options that take one value each time they are given.
class OptionAdder {
 public:
  OptionAdder(CLI::App& command, std::string group) : command_(command), group_(std::move(group)) {}

  // `take` returns whether the value is one of `values`.
  CLI::Option* add(const std::string& flag, const std::string& values, const std::string& help,
                   const TakeValue& take) const {
    const auto take_all = [=](const CLI::results_t& given) {
      for (const std::string& value : given) {
        if (take(value)) continue;
        throw CLI::ValidationError(analysis::cat(
            flag, " takes ", values, ", not \"", analysis::printable(value), "\"",
            values.find("SIZE") != std::string::npos ? "; a SIZE is like 4096, 64K, 10MB or 1.5 GiB"
            : values.find("TIME") != std::string::npos ? "; a TIME is like 40ms, 2s, 1h30m or 7d"
                                                       : ""));
      }
      return true;
    };
    return command_.add_option(flag, take_all, help)
        ->type_name(values)
        ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
        ->group(group_);
  }

  CLI::Option* add_path(const std::string& flag, const std::string& kind, const std::string& help,
                        std::string& path) const {
    return add(flag, kind, help,
               [&path](const std::string& value) { return !(path = value).empty(); });
  }

  void add_flag(const std::string& flag, const std::string& help, bool& value) const {
    command_
        .add_flag_callback(
            flag, [&value] { value = true; }, help)
        ->group(group_);
  }

 private:
  CLI::App& command_;
  std::string group_;
};

inline void add_trust_seccomp_flag(const OptionAdder& adder, bool& value) {
  adder.add_flag("--trust-seccomp",
                 "go on although the process has a seccomp filter that this user cannot read, and "
                 "that may kill it",
                 value);
}

}  // namespace heapledger::cli
