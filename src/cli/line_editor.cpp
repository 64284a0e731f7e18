// libedit's own signal handling stays off: it passes a signal such as SIGTERM on to the whole process group.
// Ctrl-C and Ctrl-Z are keys here instead, and the window's size is checked at each key.
#include "cli/line_editor.hpp"

#include <histedit.h>
#include <langinfo.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <clocale>
#include <csignal>
#include <cstdio>
#include <cwchar>
#include <new>
#include <span>
#include <string_view>
#include <utility>

#include "base/file.hpp"
#include "base/utf8.hpp"
#include "cli/console.hpp"

namespace pestle::cli {
namespace {

constexpr int history_size = 1000;

constexpr const wchar_t* paste_start = L"\x1b[200~";
constexpr std::wstring_view paste_end = L"\x1b[201~";

using KeyAction = unsigned char (*)(EditLine*, wint_t);

std::FILE* screen() { return ::isatty(STDERR_FILENO) == 1 || !output_is_terminal() ? stderr : stdout; }

/// Raw keys, and bracketed paste: the terminal marks pasted text, whose newlines then need not send the
/// message.
void set_editing(EditLine* editor, bool editing) {
  el_wset(editor, EL_PREP_TERM, static_cast<int>(editing));
  if (::isatty(::fileno(screen())) != 1 || environment("TERM") == "dumb") return;
  std::fputs(editing ? "\x1b[?2004h" : "\x1b[?2004l", screen());
  std::fflush(screen());
}

void follow_window_size(EditLine* editor) {
  static unsigned short columns = 0;
  winsize window{};
  if (::ioctl(STDIN_FILENO, TIOCGWINSZ, &window) != 0) return;
  const unsigned short before = std::exchange(columns, window.ws_col);
  if (before == 0 || before == columns) return;
  el_resize(editor);
  std::fputc('\r', screen());
  el_wset(editor, EL_REFRESH);
}

/// 1 for a key, and 0 on SIGINT or when the terminal is gone. Bytes that form no character are skipped.
int read_key(EditLine* editor, wchar_t* key) {
  std::mbstate_t state{};
  for (char byte = 0; read_some_input(std::span(&byte, 1)) == 1;) {
    std::size_t length = std::mbrtowc(key, &byte, 1, &state);
    if (length == static_cast<std::size_t>(-1)) {
      state = {};
      length = std::mbrtowc(key, &byte, 1, &state);
    }
    if (length > 1) continue;
    follow_window_size(editor);
    return 1;
  }
  return 0;
}

const wchar_t* prompt(EditLine* /*editor*/) { return L"> "; }

unsigned char insert_paste(EditLine* editor, wint_t /*key*/) {
  std::wstring pasted;
  wchar_t previous = 0;
  for (wchar_t next = 0; !pasted.ends_with(paste_end); previous = next) {
    if (el_wgetc(editor, &next) != 1) return CC_EOF;
    const bool ends_crlf = previous == L'\r' && next == L'\n';
    if (next != 0 && !ends_crlf) pasted += next == L'\r' ? L'\n' : next;
  }
  pasted.resize(pasted.size() - paste_end.size());
  el_winsertstr(editor, pasted.c_str());
  return CC_REFRESH;
}

unsigned char insert_newline(EditLine* editor, wint_t /*key*/) {
  el_winsertstr(editor, L"\n");
  return CC_REFRESH;
}

/// Types the keys that empty the line and send it.
unsigned char discard_line(EditLine* editor, wint_t /*key*/) {
  el_wpush(editor, L"\x15\n");
  return CC_NORM;
}

unsigned char suspend(EditLine* editor, wint_t /*key*/) {
  set_editing(editor, false);
  ::kill(0, SIGTSTP);
  set_editing(editor, true);
  return CC_REDISPLAY;
}

void bind(EditLine* editor, const wchar_t* keys, const wchar_t* action) {
  el_wset(editor, EL_BIND, keys, action, nullptr);
}

void bind(EditLine* editor, const wchar_t* keys, const wchar_t* name, KeyAction action) {
  el_wset(editor, EL_ADDFN, name, name, action);
  bind(editor, keys, name);
}

/// Keys are decoded by the locale, which in a container is often plain ASCII whatever the terminal sends.
EditLine* open_editor() {
  std::setlocale(LC_CTYPE, "");
  if (std::string_view(::nl_langinfo(CODESET)) == "ANSI_X3.4-1968") std::setlocale(LC_CTYPE, "C.UTF-8");
  return el_init("pestle", stdin, screen(), stderr);
}

}  // namespace

LineEditor::LineEditor() : history_(history_winit(), history_wend), editor_(open_editor(), el_end) {
  if (!history_ || !editor_) throw std::bad_alloc();
  HistEventW event{};
  history_w(history_.get(), &event, H_SETSIZE, history_size);
  history_w(history_.get(), &event, H_SETUNIQUE, 1);

  EditLine* editor = editor_.get();
  el_wset(editor, EL_EDITOR, L"emacs");
  el_wset(editor, EL_HIST, history_w, history_.get());
  el_wset(editor, EL_PROMPT, prompt);
  el_wset(editor, EL_GETCFN, read_key);
  el_wset(editor, EL_SETTY, L"-d", L"-intr", L"-susp", L"-icrnl", L"-inlcr", nullptr);
  bind(editor, paste_start, L"insert-paste", insert_paste);
  bind(editor, L"\x1b\r", L"insert-newline", insert_newline);
  bind(editor, L"^C", L"discard-line", discard_line);
  bind(editor, L"^Z", L"suspend", suspend);
  bind(editor, L"^I", L"ed-insert");
  bind(editor, L"^R", L"em-inc-search-prev");
  bind(editor, L"^W", L"ed-delete-prev-word");
  bind(editor, L"\x1b[3~", L"ed-delete-next-char");
}

std::optional<std::string> LineEditor::read() {
  // Left to itself, libedit shows the prompt first, and keys that come at once meet the terminal's own
  // editing.
  set_editing(editor_.get(), true);
  int length = 0;
  const wchar_t* typed = el_wgets(editor_.get(), &length);
  set_editing(editor_.get(), false);
  if (typed == nullptr) {
    std::fputc('\n', screen());
    return std::nullopt;
  }

  std::wstring line(typed, length);
  if (line.ends_with(L'\n')) line.pop_back();
  HistEventW event{};
  if (!line.empty()) history_w(history_.get(), &event, H_ENTER, line.c_str());
  std::string message;
  for (const wchar_t character : line) utf8::append(message, character);
  return message;
}

}  // namespace pestle::cli
