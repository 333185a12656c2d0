#include "analysis/cli/selection_options.h"

#include <absl/time/clock.h>
#include <absl/time/time.h>

#include <array>

namespace heapledger::cli {
namespace {

TakeValue time_of_day(uint64_t& unix_us) {
  return [&unix_us](const std::string& text) {
    absl::Time time;
    std::string error;
    const auto is_written_as = [&](const char* format) {
      return absl::ParseTime(format, text, absl::LocalTimeZone(), &time, &error);
    };
    if (uint64_t ago_us = 0; wire::parse_duration(text, ago_us)) {
      time = absl::Now() - absl::Microseconds(ago_us);
    } else if (std::ranges::none_of(
                   std::array{"%Y-%m-%d", "%Y-%m-%d %H:%M", "%Y-%m-%d %H:%M:%E*S", "%Y-%m-%dT%H:%M",
                              "%Y-%m-%dT%H:%M:%E*S", "%Y-%m-%dT%H:%M:%E*S%Ez"},
                   is_written_as)) {
      return false;
    }
    unix_us = std::max<int64_t>(absl::ToUnixMicros(time), 0);
    return true;
  };
}

}  // namespace

void add_process_options(const OptionAdder& adder, analysis::Selection& selection) {
  adder.add("--service", "NAME", "the processes of this service; may be repeated",
            [&selection](const std::string& name) {
              return !selection.services.emplace_back(wire::bare(name)).empty();
            });
  adder.add("--pid", "PID", "this process; may be repeated", [&selection](const std::string& text) {
    return positive_number(selection.pids.emplace_back(), INT32_MAX)(text);
  });
}

void add_selection_options(CLI::App& command, analysis::Selection& selection) {
  const OptionAdder adder(command, "Processes");
  add_process_options(adder, selection);
  adder.add("--label", "KEY=VALUE", "those with this label; may be repeated",
            [&selection](const std::string& text) {
              return !text.empty() &&
                     wire::for_each_label(text, [&](std::string_view key, std::string_view value) {
                       selection.labels[std::string(key)] = value;
                     });
            });
  adder.add("--from", "AGE|DATE",
            "those that still ran then, as in 2h or '2026-03-01 14:30'; each is shown whole",
            time_of_day(selection.from_unix_us));
  adder.add("--until", "AGE|DATE", "those that had started by then",
            time_of_day(selection.until_unix_us));
}

}  // namespace heapledger::cli
