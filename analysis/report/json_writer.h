// Streaming JSON. A report can be far larger than memory would allow as a tree.
#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "analysis/base/output.h"
#include "analysis/profile/gates.h"

namespace heapledger::analysis {

// A JSON string for any bytes: what is not UTF-8 becomes U+FFFD. It holds no control character,
// and nothing that could end an HTML script element.
std::string json_string(std::string_view text);
// The same, but null for empty text.
std::string json_string_or_null(std::string_view text);

class JsonWriter {
 public:
  explicit JsonWriter(Output& out) : out_(out) {}

  JsonWriter& key(std::string_view name);
  // For a name that is not ours.
  JsonWriter& escaped_key(std::string_view name);
  // `text` is valid JSON.
  void raw(std::string_view text);

  void value(std::string_view text) { raw(json_string(text)); }
  void value(std::integral auto number) {
    if constexpr (std::is_same_v<decltype(number), bool>) {
      raw(number ? "true" : "false");
    } else {
      raw(std::to_string(number));
    }
  }
  void value(double number);
  template <class Value>
  void value(const std::optional<Value>& known) {
    known ? value(*known) : raw("null");
  }
  void value(const Amount& amount);
  void value(std::span<const uint64_t> numbers);
  void value(std::span<const std::string> texts);
  void value(std::span<const GateResult> gates);

  template <class Value>
  void field(std::string_view name, const Value& content) {
    key(name).value(content);
  }
  // Empty text becomes null.
  void optional_field(std::string_view name, std::string_view text);

  void tuple(const auto&... items) {
    open("[");
    (value(items), ...);
    close("]");
  }
  void object(auto&& write_fields) {
    open("{");
    write_fields();
    close("}");
  }
  // One item a line, which keeps a large file usable with text tools.
  void array(const auto& items, auto&& write_item) {
    open("[");
    for (const auto& item : items) {
      starts_line_ = true;
      write_item(item);
    }
    starts_line_ = false;
    close("]");
  }
  void open(std::string_view bracket);
  void close(std::string_view bracket);

 private:
  Output& out_;
  bool needs_comma_ = false;
  bool starts_line_ = false;
};

}  // namespace heapledger::analysis
