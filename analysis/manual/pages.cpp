// The manual as Markdown and as roff.
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

#include "analysis/base/text.h"
#include "analysis/manual/manual.h"

namespace heapledger::manual {
namespace {

using analysis::cat;

std::string cell(const std::string& text) {
  return absl::StrReplaceAll(text, {{"|", "\\|"}, {"\n", " "}});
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

constexpr std::string_view kManEnding = R"(.SH ENVIRONMENT
A program can also be recorded without this command, by naming
.I libheapledger.so
in
.BR LD_PRELOAD .
Each recording option of
.B run
is then the variable that its description names.
.TP
.B HEAPLEDGER_COLLECTOR
Where a preloaded program streams to: unix:PATH or tcp:HOST:PORT.
Without it, each process writes a ledger file.
.TP
.B HEAPLEDGER_TOKEN
The word by which a collector admits a program.
.SH EXAMPLES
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
                command.name, " ", command.usage,
                "\n```\n\n| Option | Default | Meaning |\n|---|---|---|\n");
    for (const Option& option : command.options) {
      const std::string gap = option.flags.empty() || option.value.empty() ? "" : " ";
      page += cat("| `", cell(cat(absl::StrJoin(option.flags, ","), gap, option.value)), "` | ",
                  option.fallback.empty() ? "" : cat("`", cell(option.fallback), "`"), " | ",
                  cell(option.help), " |\n");
    }
    if (!command.footer.empty()) page += cat("\n", command.footer, "\n");
  }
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
  return cat(page, kManEnding);
}

}  // namespace heapledger::manual
