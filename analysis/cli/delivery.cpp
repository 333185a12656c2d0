#include "analysis/cli/delivery.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include "analysis/base/text.h"
#include "analysis/cli/exit_status.h"
#include "analysis/export/html.h"
#include "analysis/export/weighted_stacks.h"
#include "collector/os/descriptor.h"

namespace heapledger::cli {
namespace {

using analysis::Output;

absl::Status write_to(int fd, const std::string& name, const Writer& write) {
  Output out(fd);
  write(out, analysis::is_terminal(fd) && analysis::wants_colour());
  return out.finish(name);
}

// The files need not exist yet. Devices and pipes can take more than one output.
bool is_same_file(const std::string& left, const std::string& right) {
  namespace fs = std::filesystem;
  std::error_code error;
  if (fs::exists(left, error)) {
    return fs::is_regular_file(left, error) && fs::equivalent(left, right, error);
  }
  const auto resolved = [&](const std::string& path) {
    return fs::weakly_canonical(fs::absolute(path, error), error);
  };
  const fs::path place = resolved(left);
  return !place.empty() && place == resolved(right);
}

}  // namespace

Format format_of_name(std::string_view path) {
  if (path.ends_with(".json")) return Format::kJson;
  if (path.ends_with(".md")) return Format::kMarkdown;
  if (path.ends_with(".html")) return Format::kHtml;
  return path.ends_with(".xml") ? Format::kJunit : Format::kText;
}

absl::Status check_not_replaced(std::string_view content, const std::string& path,
                                const AnalysisOptions& options) {
  for (const auto& [flag, output] : {std::pair("--out", &options.out),
                                     {"--generate-suppressions", &options.generated_suppressions},
                                     {"--write-baseline", &options.written_baseline}}) {
    if (output->empty() || *output == "-" || !is_same_file(*output, path)) continue;
    return absl::InvalidArgumentError(
        analysis::cat(flag, " would replace ", content, " ", path, "; give it another file"));
  }
  return absl::OkStatus();
}

absl::Status write_to_path(const std::string& path, const Writer& write, bool is_private) {
  if (path == "-") return write_to(STDOUT_FILENO, "stdout", write);
  const os::Descriptor file(
      open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, is_private ? 0600 : 0666));
  // Not a device, nor the file behind /dev/stdout.
  if (struct stat old{}; is_private && lstat(path.c_str(), &old) == 0 && S_ISREG(old.st_mode))
    fchmod(file.get(), old.st_mode & S_IRWXU);
  return file ? write_to(file.get(), path, write) : os::system_error("cannot write " + path);
}

template <class Result>
absl::Status deliver(const Result& result, const analysis::Profile& newest,
                     const AnalysisOptions& options, int default_fd) {
  const Writer write = [&](Output& out, bool colour) {
    analysis::Page page(out, colour);
    switch (options.format) {
      case Format::kText:
        return write_text(result, page);
      case Format::kJson:
        return write_json(result, out);
      case Format::kHtml:
        return write_html(result, out);
      case Format::kPprof:
        return write_pprof(weighted_stacks(result), newest, out);
      case Format::kFolded:
        return write_folded(weighted_stacks(result), std::is_same_v<Result, analysis::DiffReport>,
                            out);
      case Format::kJunit:
        return write_junit(result, out);
      case Format::kMarkdown:
        return write_markdown(result, out);
    }
  };
  if (options.quiet && options.out.empty()) return absl::OkStatus();
  if (options.out.empty() && options.format == Format::kPprof && isatty(default_fd) != 0) {
    return absl::InvalidArgumentError("a pprof profile is not for a terminal; use --out FILE");
  }
  absl::Status status = options.out.empty()
                            ? write_to(default_fd, "the report", write)
                            : write_to_path(options.out, write, !options.is_for_others());
  if (!options.quiet && options.format == Format::kText &&
      format_of_name(options.out) != Format::kText) {
    tell(options.out + " holds plain text; --format chooses another form");
  }
  if (options.quiet ||
      (options.out.empty() && (options.format == Format::kText || default_fd == STDERR_FILENO)))
    return status;
  for (const analysis::GateResult& gate : result.gates) {
    if (!gate.passed)
      tell(analysis::printable(analysis::cat("gate failed: ", gate.name, ": ", gate.message)));
  }
  return status;
}

template absl::Status deliver(const analysis::Report&, const analysis::Profile&,
                              const AnalysisOptions&, int);
template absl::Status deliver(const analysis::DiffReport&, const analysis::Profile&,
                              const AnalysisOptions&, int);

}  // namespace heapledger::cli
