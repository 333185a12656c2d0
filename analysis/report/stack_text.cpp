#include "analysis/report/stack_text.h"

#include <algorithm>
#include <string>
#include <vector>

#include "analysis/base/text.h"

namespace heapledger::analysis {
namespace {

constexpr size_t kTitleWidth = 56;
constexpr std::string_view kIndent = "      ";

class StackWriter {
 public:
  StackWriter(Page& page, const Scopes& scopes, const Stack& stack, const Owner& owner)
      : page_(page),
        scopes_(scopes),
        stack_(stack),
        owner_(owner),
        user_(user_frame(stack)),
        shown_(stack.size()) {}

  void write(Detail detail) {
    choose_frames(detail);
    size_t gap_start = 0;
    for (size_t position = 0; position < stack_.size(); ++position) {
      if (!shown_[position]) continue;
      if (gap_start != 0 && detail != Detail::kWhole) write_gap(gap_start, position);
      write_frame(position, detail);
      gap_start = position + 1;
    }
  }

 private:
  // Shows the listed frame at or after `position` and the next ones, `count` in all.
  void show_from(size_t position, size_t count) {
    for (; position < stack_.size() && count > 0; ++position) {
      if (!stack_[position]->is_listed()) continue;
      shown_[position] = true;
      --count;
    }
  }

  void choose_frames(Detail detail) {
    if (detail == Detail::kWhole) {
      shown_.flip();
      return;
    }
    const size_t user = std::ranges::find(stack_, user_) - stack_.begin();
    const bool is_brief = detail == Detail::kBrief;
    const size_t purpose = operator_position(stack_, owner_);
    shown_[purpose] = true;
    show_from(user, is_brief ? 1 : 3);
    if (is_brief) return;
    // What the owner called says what kind of block it is: strdup, std::vector::push_back.
    // The interpreter's frames do not, but where it stopped is worth knowing.
    if (stack_[owner_.frame]->is_python()) {
      shown_[0] = shown_[0] || owner_.was_running || stack_[0]->scope == kSystemScope;
    } else if (owner_.frame > 0) {
      shown_[owner_.frame - 1] = true;
    }
    shown_[owner_.frame] = true;
    show_from(purpose, 3);
    // The calls by which one scope entered the next: the innermost two, and the user's.
    size_t crossings = 0;
    size_t previous = owner_.frame;
    for (size_t position = previous + 1; position <= user && position < stack_.size(); ++position) {
      if (stack_[position]->role != FrameRole::kOwner) continue;
      const bool crosses = stack_[position]->scope != stack_[previous]->scope;
      if (crosses && (++crossings <= 2 || position == user))
        shown_[previous] = shown_[position] = true;
      previous = position;
    }
    if (user_ == nullptr) shown_[previous] = true;
    // A name says more than an address, so each nameless run also shows the first name after it.
    const auto named = std::find_if(
        stack_.begin() + static_cast<ptrdiff_t>(owner_.frame), stack_.end(),
        [](const Frame* frame) { return frame->is_listed() && !frame->function->name.empty(); });
    if (named != stack_.end()) shown_[named - stack_.begin()] = true;
  }

  void write_gap(size_t begin, size_t end) {
    std::vector<size_t> listed;
    std::vector<std::string> scopes;
    for (size_t position = begin; position < end; ++position) {
      if (!stack_[position]->is_listed()) continue;
      listed.push_back(position);
      const std::string& name = scopes_[stack_[position]->scope].name;
      if (std::ranges::find(scopes, name) == scopes.end()) scopes.push_back(name);
    }
    if (listed.size() == 1) write_frame(listed[0], Detail::kFolded);
    if (listed.size() <= 1) return;
    page_.line({{truncated(cat(kIndent, "... ", listed.size(), " frames in ", join_words(scopes)),
                           Page::kWidth),
                 Style::kDim}});
  }

  void write_frame(size_t position, Detail detail) {
    const Frame& frame = *stack_[position];
    std::string title = telling_title(frame);
    std::string place =
        frame.function->name.empty() && frame.file.empty() ? "" : frame_place(frame);
    if (!frame.probable_name().empty()) place = cat("probably ", frame.probable_name());
    if (frame.is_listed() && frame.scope != frame.module->scope && frame.file.empty()) {
      place += cat(place.empty() ? "" : " ", "[", scopes_[frame.scope].name,
                   is_inferred(frame.evidence) ? ", inferred]" : "]");
    }
    if (detail == Detail::kWhole && frame.inlined) place += " (inlined)";
    const size_t room = Page::kWidth - kIndent.size() - 2 - std::min<size_t>(place.size(), 64);
    if (detail != Detail::kWhole) title = shortened(title, std::max(kTitleWidth, room));
    const bool is_user = &frame == user_ && !marked_user_;
    marked_user_ |= is_user;
    const Style style = is_user ? Style::kUser : frame.is_listed() ? Style::kPlain : Style::kDim;
    page_.line({{is_user ? "    > " : std::string(kIndent), style},
                {place.empty() ? title : padded(title, std::min(kTitleWidth, room)) + "  ", style},
                {place, is_user ? style : Style::kDim}});
  }

  // The end of a long name says the most.
  static std::string shortened(const std::string& title, size_t width) {
    if (title.size() <= width) return title;
    const size_t part = title.find("::", title.size() - width + 3);
    return part == std::string::npos ? truncated(title, width) : "..." + title.substr(part);
  }

  Page& page_;
  const Scopes& scopes_;
  const Stack& stack_;
  Owner owner_;
  const Frame* user_;
  bool marked_user_ = false;
  std::vector<bool> shown_;
};

}  // namespace

Detail detail_in(const View& view, Detail usual) {
  if (view.all_sites) return Detail::kWhole;
  return view.is_narrowed() ? Detail::kFolded : usual;
}

void write_stack(Page& page, const Scopes& scopes, const Stack& stack, const Owner& owner,
                 Detail detail) {
  if (stack.empty()) {
    page.line({{cat(kIndent, "(no stack was recorded)"), Style::kDim}});
  } else {
    StackWriter(page, scopes, stack, owner).write(detail);
  }
}

void write_thread_origin(Page& page, const ProcessProfile& process, const wire::Site& site,
                         Detail detail) {
  const Stack origin = process.stack(site.thread_origin);
  if (origin.empty()) return;
  const Owner creator = owner_of_code(origin);
  const bool is_users_own =
      creator.scope == kAppScope && user_frame(process.stack(site.stack)) != nullptr;
  if (is_users_own && detail != Detail::kWhole) return;
  const Scopes& scopes = process.scope_table();
  page.line({cat("    on a thread that ", scopes[creator.scope].name, " created at")});
  write_stack(page, scopes, origin, creator, detail == Detail::kWhole ? detail : Detail::kBrief);
}

}  // namespace heapledger::analysis
