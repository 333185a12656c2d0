// --help and docs/options.md, from the same declarations. Only main.cpp includes this: every
// further source file with CLI11 in it costs many seconds of each build.
#pragma once

#include <CLI/App.hpp>
#include <CLI/Formatter.hpp>
#include <sstream>
#include <string>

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

// What follows an option's name, such as " FILE".
inline std::string value_name(const CLI::Option& option) {
  if (option.get_items_expected_max() == 0 || option.get_positional()) return "";
  return " " + option.get_type_name();
}

class HelpFormatter : public CLI::Formatter {
 public:
  std::string make_usage(const CLI::App* app, std::string name) const override {
    if (!app->get_prefix_command()) return Formatter::make_usage(app, std::move(name));
    return "Usage: " + name + " [OPTIONS] -- PROGRAM [ARG]...\n";
  }

  std::string make_option_opts(const CLI::Option* option) const override {
    return value_name(*option);
  }

  std::string make_option_desc(const CLI::Option* option) const override {
    constexpr size_t kLineWidth = 100;
    const std::string fallback = option->get_default_str();
    return wrap_words(option->get_description() + (fallback.empty() ? "" : " [" + fallback + "]"),
                      kLineWidth - get_column_width());
  }
};

inline std::string options_page(const CLI::App& app) {
  const auto cell = [](const std::string& text) {
    return CLI::detail::find_and_replace(wrap_words(text, SIZE_MAX), "|", "\\|");
  };
  std::string page =
      "# Commands and options\n\n"
      "<!-- Made by `build/bin/heapledger --options-page > docs/options.md`. -->\n\n" +
      app.get_footer() + "\n";
  for (const CLI::App* command : app.get_subcommands({})) {
    page += "\n## " + command->get_name() + "\n\n" + command->get_description() + "\n\n```\n" +
            HelpFormatter().make_usage(command, app.get_name() + " " + command->get_name()) +
            "```\n\n| Option | Default | Meaning |\n|---|---|---|\n";
    for (const CLI::Option* option : command->get_options()) {
      if (option == command->get_help_ptr() || option->get_group().empty()) continue;
      const std::string fallback = option->get_default_str();
      page += "| `" + cell(option->get_name(true, true) + value_name(*option)) + "` | " +
              (fallback.empty() ? "" : "`" + cell(fallback) + "`") + " | " +
              cell(option->get_description()) + " |\n";
    }
    if (!command->get_footer().empty()) page += "\n" + command->get_footer() + "\n";
  }
  return page;
}

}  // namespace heapledger::cli
