// --help, and the same declarations as a table for the manual.
#pragma once

#include <CLI/App.hpp>
#include <CLI/Formatter.hpp>
#include <sstream>
#include <string>

#include "analysis/manual/manual.h"

namespace heapledger::cli {

inline std::string wrap_words(const std::string& text, size_t width) {
  std::istringstream words(text);
  std::string wrapped;
  size_t line_start = 0;
  for (std::string word; words >> word; wrapped += word) {
    if (wrapped.empty()) continue;
    const bool fits = wrapped.size() - line_start + 1 + word.size() <= width;
    wrapped += fits ? ' ' : '\n';
    if (!fits) line_start = wrapped.size();
  }
  return wrapped;
}

// What follows an option's name, such as "FILE".
inline std::string value_name(const CLI::Option& option) {
  if (option.get_items_expected_max() == 0 || option.get_positional()) return "";
  return option.get_type_name();
}

class HelpFormatter : public CLI::Formatter {
 public:
  std::string make_usage(const CLI::App* app, std::string name) const override {
    if (!app->get_prefix_command()) return Formatter::make_usage(app, std::move(name));
    return "Usage: " + name + " [OPTIONS] -- PROGRAM [ARG]...\n";
  }

  std::string make_option_opts(const CLI::Option* option) const override {
    const std::string value = value_name(*option);
    return value.empty() ? "" : " " + value;
  }

  std::string make_option_desc(const CLI::Option* option) const override {
    constexpr size_t kLineWidth = 100;
    const std::string fallback = option->get_default_str();
    return wrap_words(option->get_description() + (fallback.empty() ? "" : " [" + fallback + "]"),
                      kLineWidth - get_column_width());
  }
};

inline manual::Option describe(const CLI::Option& option) {
  manual::Option described;
  for (const std::string& name : option.get_snames()) described.flags.push_back("-" + name);
  for (const std::string& name : option.get_lnames()) described.flags.push_back("--" + name);
  described.value = option.get_positional() ? option.get_name(true) : value_name(option);
  described.fallback = option.get_default_str();
  described.help = option.get_description();
  described.is_list = option.get_items_expected_max() > 1;
  return described;
}

inline manual::Manual describe(const CLI::App& app, const std::string& version) {
  manual::Manual described = {version, app.get_description(), {}, app.get_footer()};
  for (const CLI::App* command : app.get_subcommands({})) {
    const std::string usage = HelpFormatter().make_usage(command, "");
    described.commands.push_back({command->get_name(),
                                  command->get_description(),
                                  CLI::detail::trim_copy(usage.substr(usage.find(':') + 1)),
                                  {},
                                  command->get_footer(),
                                  command->get_prefix_command()});
    for (const CLI::Option* option : command->get_options()) {
      if (option == command->get_help_ptr() || option->get_group().empty()) continue;
      described.commands.back().options.push_back(describe(*option));
    }
  }
  return described;
}

}  // namespace heapledger::cli
