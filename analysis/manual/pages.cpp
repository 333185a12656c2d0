// The manual as Markdown and as roff.
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

#include <algorithm>
#include <array>

#include "analysis/base/text.h"
#include "analysis/manual/manual.h"

namespace heapledger::manual {
namespace {

using analysis::cat;

std::string cell(const std::string& text) {
  return absl::StrReplaceAll(text, {{"|", "\\|"}, {"\n", " "}});
}

// The options that `command` shares with the `first` command are only named.
std::string option_table(const Command& command, const Command& first) {
  std::string table = "\n| Option | Default | Meaning |\n|---|---|---|\n";
  std::vector<std::string> shared;
  for (const Option& option : command.options) {
    if (&command != &first && std::ranges::count(first.options, option) != 0) {
      shared.push_back(cat("`", option.flags.back(), "`"));
      continue;
    }
    const std::string gap = option.flags.empty() || option.value.empty() ? "" : " ";
    table += cat("| `", cell(cat(absl::StrJoin(option.flags, ","), gap, option.value)), "` | ",
                 option.fallback.empty() ? "" : cat("`", cell(option.fallback), "`"), " | ",
                 cell(option.help), " |\n");
  }
  if (shared.empty()) return table;
  return cat(table, "\nAs for [", first.name, "](#", first.name,
             "): ", analysis::join_words(shared), ".\n");
}

// No line of the result can be taken for a request.
std::string roff(const std::string& text) {
  const std::string escaped =
      absl::StrReplaceAll(text, {{"\\", "\\e"}, {"-", "\\-"}, {"'", "\\(aq"}, {"\n.", "\n\\&."}});
  return escaped.starts_with('.') ? "\\&" + escaped : escaped;
}

std::string man_usage(const Command& command) {
  return cat("\\fBheapledger ", command.name, "\\fR ", roff(command.usage), "\n");
}

std::string man_option(const Option& option) {
  std::string term;
  for (const std::string& flag : option.flags) {
    term += cat(term.empty() ? "" : ", ", "\\fB", roff(flag), "\\fR");
  }
  if (!option.value.empty())
    term += cat(term.empty() ? "" : " ", "\\fI", roff(option.value), "\\fR");
  return cat(".TP\n", term, "\n", roff(option.help), "\n",
             option.fallback.empty() ? "" : cat("[default: ", roff(option.fallback), "]\n"));
}

constexpr std::string_view kAboutPreloading =
    "A program can also be recorded without this command, by naming libheapledger.so in\n"
    "LD_PRELOAD. Each recording option of run is then the variable that its description names.";

constexpr std::array<std::pair<const char*, const char*>, 2> kVariables = {{
    {"HEAPLEDGER_COLLECTOR",
     "where a preloaded program streams to: unix:PATH or tcp:HOST:PORT; "
     "without it, each process writes a ledger file"},
    {"HEAPLEDGER_TOKEN", "the word by which a collector admits a program"},
}};

constexpr std::string_view kManEnding = R"(.SH EXAMPLES
.nf
heapledger doctor ./app
heapledger run \-o app.ledger \-\- ./app input.txt
heapledger report \-\-format html \-\-out app.html app.ledger
heapledger run \-\-fail\-on leak,finding \-\- ./tests
.fi
.SH SEE ALSO
.BR ld.so (8),
and the manual in
.I share/doc/heapledger
under the installation's prefix.
)";

}  // namespace

std::string options_page(const Manual& manual) {
  std::string page =
      cat("# Commands and options\n\n"
          "<!-- Made by `build/bin/heapledger --options-page > docs/options.md`. -->\n\n",
          manual.footer, "\n");
  for (const Command& command : manual.commands) {
    page += cat("\n## ", command.name, "\n\n", command.summary, "\n\n```\nUsage: heapledger ",
                command.name, " ", command.usage, "\n```\n",
                option_table(command, manual.commands.front()));
    if (!command.footer.empty()) page += cat("\n", command.footer, "\n");
  }
  page += cat("\n## Environment\n\n", kAboutPreloading, "\n\n| Variable | Meaning |\n|---|---|\n");
  for (const auto& [name, help] : kVariables) page += cat("| `", name, "` | ", help, " |\n");
  return page;
}

std::string man_page(const Manual& manual) {
  std::string page = cat(".TH HEAPLEDGER 1 \"\" \"heapledger ", manual.version,
                         "\" \"User Commands\"\n.nh\n.ad l\n.SH NAME\n"
                         "heapledger \\- find leaks and heap corruption\n.SH SYNOPSIS\n.nf\n");
  for (const Command& command : manual.commands) page += man_usage(command);
  page += cat("\\fBheapledger \\-\\-help\\fR | \\fB\\-\\-version\\fR\n.fi\n.SH DESCRIPTION\n",
              roff(manual.summary), "\n.PP\n", roff(manual.footer), "\n.SH COMMANDS\n");
  for (const Command& command : manual.commands) {
    page +=
        cat(".SS ", command.name, "\n", man_usage(command), ".PP\n", roff(command.summary), ".\n");
    for (const Option& option : command.options) page += man_option(option);
    if (!command.footer.empty()) page += cat(".PP\n", roff(command.footer), "\n");
  }
  page += cat(".SH ENVIRONMENT\n", kAboutPreloading, "\n");
  for (const auto& [name, help] : kVariables) page += man_option({{name}, "", "", help});
  return cat(page, kManEnding);
}

}  // namespace heapledger::manual
