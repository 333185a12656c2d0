#include "analysis/top/screen.h"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <clocale>
#include <cwchar>

#include "analysis/base/output.h"
#include "analysis/base/text.h"

#define NCURSES_NOMACROS
#define NCURSES_WIDECHAR 1
#include <curses.h>

namespace heapledger::analysis {
namespace {

// With the 100 ms between a process's updates, these keep the screen less than a second behind.
constexpr std::chrono::milliseconds kRefreshInterval{400};
constexpr std::chrono::milliseconds kScreenPatience{250};

constexpr std::string_view kSortKeys = "brgfn";  // In the order of SortOrder.
constexpr int kEscape = 27;
constexpr short kBadColour = 1;
constexpr short kWarningColour = 2;

// Fills one line of the screen with as much of the text as fits.
void put_line(int y, std::string_view text, attr_t look) {
  std::wstring wide;
  int width = 0;
  while (!text.empty()) {
    char32_t character = 0;
    text.remove_prefix(std::max<size_t>(decode_utf8(text, character), 1));
    const int own_width = wcwidth(static_cast<wchar_t>(character));
    if (width + std::max(own_width, 1) > COLS) break;
    wide += own_width > 0 ? static_cast<wchar_t>(character) : L'?';
    width += std::max(own_width, 1);
  }
  wide.append(COLS - width, L' ');
  wattrset(stdscr, static_cast<int>(look));
  mvaddwstr(y, 0, wide.c_str());
}

attr_t look_of(const LiveRow& row) {
  if (row.findings != 0) return COLOR_PAIR(kBadColour) | A_BOLD;
  return row.total.counted_per_second != 0 ? COLOR_PAIR(kWarningColour) | A_BOLD : A_NORMAL;
}

class Screen {
 public:
  Screen(const TopOptions& options, LiveTable processes)
      : options_(options), order_(options.order) {
    levels_.push_back({std::move(processes)});
  }

  void run() {
    while (true) {
      if (os::Clock::now() >= next_refresh_) fetch();
      draw();
      const auto wait =
          std::chrono::ceil<std::chrono::milliseconds>(next_refresh_ - os::Clock::now());
      wtimeout(stdscr, static_cast<int>(std::max<int64_t>(wait.count(), 0)));
      const int key = wgetch(stdscr);
      pollfd input = {STDIN_FILENO, 0, 0};
      const bool has_hung_up = key == ERR && poll(&input, 1, 0) > 0;
      if (key == 'q' || has_hung_up) return;
      if (key != ERR) take_key(key);
    }
  }

 private:
  struct Level {
    LiveTable table;
    int cursor = 0;
    int first_shown = 0;
    // Once the user has moved, the cursor stays with its row wherever that is sorted to.
    std::optional<std::pair<TableRow::Kind, uint64_t>> chosen{};
  };

  static int page_rows() { return std::max(LINES - 4, 1); }

  void fetch() {
    next_refresh_ = os::Clock::now() + kRefreshInterval;
    absl::Status status = levels_.back().table.refresh(options_.collector, kScreenPatience);
    // The process or the collector has gone.
    if (!status.ok() && levels_.size() > 1) {
      notice_ = std::string(status.message());
      levels_.erase(levels_.begin() + 1, levels_.end());
      status = levels_.back().table.refresh(options_.collector, kScreenPatience);
    }
    failure_ = std::string(status.message());
    arrange();
  }

  void arrange() {
    Level& level = levels_.back();
    level.table.sort(order_);
    const std::vector<LiveRow>& rows = level.table.rows();
    const auto chosen =
        std::ranges::find_if(rows, [&](const LiveRow& row) { return row.key() == level.chosen; });
    if (chosen != rows.end()) level.cursor = static_cast<int>(chosen - rows.begin());
    level.cursor = std::max(std::min(level.cursor, static_cast<int>(rows.size()) - 1), 0);
  }

  void move_by(int distance) {
    Level& level = levels_.back();
    const std::vector<LiveRow>& rows = level.table.rows();
    if (rows.empty()) return;
    level.cursor = std::clamp(level.cursor + distance, 0, static_cast<int>(rows.size()) - 1);
    level.chosen = rows[level.cursor].key();
  }

  void open_row() {
    move_by(0);
    const Level& level = levels_.back();
    if (level.table.rows().empty()) return;
    std::optional<LiveTable> table = level.table.behind(level.table.rows()[level.cursor]);
    if (table) levels_.push_back({*std::move(table)});
    next_refresh_ = {};
  }

  void take_key(int key) {
    constexpr int kAllTheWay = 1 << 30;
    notice_.clear();
    switch (key) {
      case KEY_UP:
      case 'k':
        return move_by(-1);
      case KEY_DOWN:
      case 'j':
        return move_by(1);
      case KEY_PPAGE:
        return move_by(-page_rows());
      case KEY_NPAGE:
        return move_by(page_rows());
      case KEY_HOME:
        return move_by(-kAllTheWay);
      case KEY_END:
        return move_by(kAllTheWay);
      case KEY_RIGHT:
      case KEY_ENTER:
      case '\n':
        return open_row();
      case KEY_LEFT:
      case KEY_BACKSPACE:
      case kEscape:
        if (levels_.size() > 1) levels_.pop_back();
        next_refresh_ = {};
        return;
      default:
        const size_t order = key < KEY_MIN ? kSortKeys.find(static_cast<char>(key)) : SIZE_MAX;
        if (order >= kSortKeys.size()) return;
        order_ = static_cast<SortOrder>(order);
        arrange();
    }
  }

  [[nodiscard]] std::string message() const {
    const LiveTable& table = levels_.back().table;
    if (!failure_.empty()) return failure_ + "; trying again";
    if (!notice_.empty()) return notice_;
    return levels_.size() == 1 && table.rows().empty() ? "No process is connected."
                                                       : table.remark();
  }

  void draw() {
    Level& level = levels_.back();
    const LiveTable& table = level.table;
    const auto count = static_cast<int>(table.rows().size());
    level.first_shown = std::clamp(std::min(level.first_shown, count - page_rows()),
                                   std::max(level.cursor - page_rows() + 1, 0), level.cursor);
    const bool is_narrow = COLS < 120;
    werase(stdscr);
    const std::string place =
        levels_.size() > 1 ? table.title() : server::address_text(options_.collector.address);
    const char* order =
        std::array{"bytes", "rate", "growth", "findings", "name"}[static_cast<size_t>(order_)];
    put_line(0, cat("heapledger top, by ", order, ": ", place), A_BOLD);
    put_line(1, table.heading(is_narrow), A_UNDERLINE);
    for (int index = level.first_shown; index < std::min(count, level.first_shown + page_rows());
         ++index) {
      const LiveRow& row = table.rows()[index];
      put_line(2 + index - level.first_shown, table.line(row, is_narrow),
               look_of(row) | (index == level.cursor ? A_REVERSE : A_NORMAL));
    }
    put_line(LINES - 2, printable(message()), A_BOLD);
    put_line(LINES - 1,
             "Enter open  Left back  q quit  Sort: b bytes r rate g growth f findings n name",
             A_DIM);
    wrefresh(stdscr);
  }

  const TopOptions& options_;
  SortOrder order_;
  std::vector<Level> levels_;  // From the processes inwards.
  os::Deadline next_refresh_;
  std::string failure_;
  std::string notice_;  // Until the next key.
};

}  // namespace

absl::Status show_top(const TopOptions& options) {
  LiveTable processes = LiveTable::of_processes(options);
  if (absl::Status status = processes.refresh(options.collector, {}); !status.ok()) return status;
  std::setlocale(LC_CTYPE, "");
  SCREEN* terminal = newterm(nullptr, stdout, stdin);
  if (terminal == nullptr) return absl::UnimplementedError("the terminal's type is unknown");
  cbreak();
  noecho();
  curs_set(0);
  keypad(stdscr, true);
  set_escdelay(50);
  if (has_colors() && wants_colour()) {
    start_color();
    use_default_colors();
    init_pair(kBadColour, COLOR_RED, -1);
    init_pair(kWarningColour, COLOR_YELLOW, -1);
  }
  Screen(options, std::move(processes)).run();
  endwin();
  delscreen(terminal);
  return absl::OkStatus();
}

}  // namespace heapledger::analysis
