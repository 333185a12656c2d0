#include "analysis/report/json_writer.h"

#include <array>
#include <charconv>

#include "analysis/base/text.h"

namespace heapledger::analysis {

std::string json_string(std::string_view text) {
  std::string result = "\"";
  while (!text.empty()) {
    char32_t character = 0;
    const size_t length = decode_utf8(text, character);
    if (length == 0) {
      result += "\\ufffd";
    } else if (character == '"' || character == '\\') {
      result += {'\\', text[0]};
    } else if (is_control(character) || text.starts_with("</") || text.starts_with("<!")) {
      result += "\\u" + hex(character, 4);
    } else {
      result += text.substr(0, length);
    }
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return result + "\"";
}

std::string json_string_or_null(std::string_view text) {
  return text.empty() ? "null" : json_string(text);
}

void JsonWriter::raw(std::string_view text) {
  if (needs_comma_) out_ << ",";
  if (starts_line_) out_ << "\n";
  out_ << text;
  needs_comma_ = true;
  starts_line_ = false;
}

JsonWriter& JsonWriter::key(std::string_view name) {
  open("\"");
  out_ << name << "\":";
  return *this;
}

JsonWriter& JsonWriter::escaped_key(std::string_view name) {
  open(json_string(name) + ":");
  return *this;
}

void JsonWriter::open(std::string_view bracket) {
  raw(bracket);
  needs_comma_ = false;
}

void JsonWriter::close(std::string_view bracket) {
  out_ << bracket;
  needs_comma_ = true;
}

void JsonWriter::value(double number) {
  std::array<char, 32> digits;
  raw({digits.data(), std::to_chars(digits.begin(), digits.end(), number).ptr});
}

void JsonWriter::value(std::span<const uint64_t> numbers) {
  open("[");
  for (const uint64_t number : numbers) value(number);
  close("]");
}

void JsonWriter::value(const Amount& amount) {
  raw("{\"bytes\":");
  out_ << amount.bytes << ",\"blocks\":" << amount.blocks << "}";
}

void JsonWriter::value(std::span<const std::string> texts) {
  open("[");
  for (const std::string& text : texts) value(text);
  close("]");
}

void JsonWriter::value(std::span<const GateResult> gates) {
  array(gates, [&](const GateResult& gate) {
    object([&] {
      field("name", gate.name);
      field("passed", gate.passed);
      field("checked", gate.checked);
      field("message", gate.message);
      if (gate.tests.empty()) return;
      key("tests").array(gate.tests, [&](const BlamedTest& test) {
        object([&] {
          field("name", test.name);
          field("amount", test.amount);
        });
      });
    });
  });
}

void JsonWriter::optional_field(std::string_view name, std::string_view text) {
  key(name).raw(json_string_or_null(text));
}

}  // namespace heapledger::analysis
