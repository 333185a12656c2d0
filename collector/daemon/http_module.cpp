#include <httplib.h>

#include "collector/daemon/http_message.h"

namespace heapledger::daemon {
namespace {

// The library's own sockets put no bound on a request's size or on how slowly it may come.
class MemoryStream : public httplib::Stream {
 public:
  MemoryStream(std::string_view in, std::string& out) : in_(in), out_(out) {}

  [[nodiscard]] bool is_readable() const override { return true; }
  [[nodiscard]] bool is_writable() const override { return true; }
  ssize_t read(char* bytes, size_t size) override {
    const size_t count = in_.copy(bytes, size);
    in_.remove_prefix(count);
    return static_cast<ssize_t>(count);
  }
  ssize_t write(const char* bytes, size_t size) override {
    out_.append(bytes, size);
    return static_cast<ssize_t>(size);
  }
  void get_remote_ip_and_port(std::string& /*ip*/, int& /*port*/) const override {}
  void get_local_ip_and_port(std::string& /*ip*/, int& /*port*/) const override {}
  [[nodiscard]] socket_t socket() const override { return 0; }

 private:
  std::string_view in_;
  std::string& out_;
};

class Exchange : private httplib::Server {
 public:
  explicit Exchange(const HttpHandler& handler) {
    set_pre_routing_handler([&handler](const httplib::Request& request, httplib::Response& out) {
      HttpResponse response = handler({request.method,
                                       request.path,
                                       {request.params.begin(), request.params.end()},
                                       request.get_header_value("Host"),
                                       request.get_header_value("Authorization")});
      out.status = response.status;
      out.body = std::move(response.body);
      out.headers.insert(response.headers.begin(), response.headers.end());
      out.set_header("Content-Type", response.content_type);
      return HandlerResponse::Handled;
    });
  }

  void answer(httplib::Stream& stream) {
    bool was_closed = false;
    process_request(stream, /*close_connection=*/true, was_closed, [](httplib::Request& request) {
      // Ranges could multiply the response, and Brotli would take seconds over a report.
      request.ranges.clear();
      const bool takes_gzip =
          request.get_header_value("Accept-Encoding").find("gzip") != std::string::npos;
      request.headers.erase("Accept-Encoding");
      if (takes_gzip) request.set_header("Accept-Encoding", "gzip");
    });
  }
};

}  // namespace

void heapledger_answer_http(std::string_view head, const HttpHandler& handler,
                            std::string& response) {
  MemoryStream stream(head, response);
  Exchange(handler).answer(stream);
}

}  // namespace heapledger::daemon
