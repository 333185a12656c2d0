// One page that works offline. It holds a compressed model, from which the scripts in page/ derive
// every view.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "analysis/diff/diff_report.h"
#include "analysis/report/json_writer.h"
#include "analysis/report/report.h"

namespace heapledger::analysis {

// Adds fields to the model's description.
using MoreFields = std::function<void(JsonWriter&)>;

std::string page_model(const Report& report, const MoreFields& more = {});
std::string page_model(const DiffReport& report);
// One without a profile.
std::string page_model(const MoreFields& fields);

// `plain_text` is for readers without JavaScript.
void write_page(std::string_view model, std::string_view plain_text, Output& out);

// For Report and DiffReport.
template <class Result>
std::string plain_text_of(const Result& result) {
  Output text;
  Page page(text, /*colour=*/false);
  write_text(result, page);
  return text.text();
}

void write_html(const auto& result, Output& out) {
  write_page(page_model(result), plain_text_of(result), out);
}

}  // namespace heapledger::analysis
