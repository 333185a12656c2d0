#include "analysis/export/html.h"

#include <absl/strings/escaping.h>

#include <array>

#include "analysis/base/embedded_files.h"
#include "analysis/base/text.h"
#include "analysis/export/model_writer.h"

namespace heapledger::analysis {

std::string page_model(const MoreFields& fields) { return ModelWriter().finish(fields); }

void write_page(std::string_view model, std::string_view plain_text, Output& out) {
  const std::array<std::pair<std::string_view, std::string>, 6> parts = {{
      {"/*style*/", std::string(page_style_text())},
      {"/*text*/", markup_text(plain_text)},
      {"/*licence*/", markup_text(d3_licence_text())},
      {"/*model*/", absl::Base64Escape({model.data(), model.size()})},
      {"/*d3*/", std::string(d3_script_text())},
      {"/*script*/", std::string(page_script_text())},
  }};
  std::string_view rest = page_template_text();
  for (const auto& [placeholder, content] : parts) {
    const size_t at = rest.find(placeholder);
    out << rest.substr(0, at) << content;
    rest.remove_prefix(at + placeholder.size());
  }
  out << rest;
}

}  // namespace heapledger::analysis
