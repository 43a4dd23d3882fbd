#include "report/page_markup.h"

#include <fmt/core.h>

#include <algorithm>

#include "log/outcome.h"
#include "support/text.h"

namespace autotune::html {
namespace {

// Should an escape ever be missed, the browser still runs nothing and loads nothing.
constexpr std::string_view kPolicy =
    "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'";

// Success is pale and every failure strong, so they differ without the sense of colour too.
constexpr std::string_view kStyle = R"(
:root { color-scheme: light dark; --paper: #fff; --card: #f4f6f8; --ink: #1c2128; --faint: #59636e;
  --rule: #d5dae0; --c: #2468c4; --fine: #b5dcc4; --good: #1a7f37; --doubt: #9a6700; --bad: #cf222e }
@media (prefers-color-scheme: dark) {
  :root { --paper: #12161c; --card: #1c222b; --ink: #e6eaef; --faint: #9ba6b2; --rule: #38414c;
    --c: #62a6f7; --fine: #2a523c; --good: #4cc262; --doubt: #dfa93a; --bad: #ff7b72 } }
body { max-width: 1000px; margin: 24px auto; padding: 0 16px; background: var(--paper); color: var(--ink);
  font: 14px/1.45 system-ui, sans-serif; overflow-wrap: anywhere }
h1 { margin: 0; font-size: 22px; color: var(--c) }
h2 { margin: 26px 0 4px; font-size: 17px }
h3 { margin: 10px 0 4px; font-size: 13px; color: var(--faint) }
p { margin: 4px 0 }
.note, th { color: var(--faint); font-size: 13px }
header { --c: var(--bad); padding: 12px 16px; background: var(--card); border-left: 6px solid var(--c) }
header.healthy { --c: var(--good) }
header.unknown, header.task { --c: var(--doubt) }
.curves { display: grid; grid-template-columns: repeat(auto-fill, minmax(230px, 1fr)); gap: 8px }
figure { margin: 0; padding: 6px 8px; background: var(--card) }
figcaption { font-size: 12px; white-space: nowrap; overflow: hidden; text-overflow: ellipsis }
svg { display: block; width: 100% }
svg text { fill: var(--faint); font-size: 11px }
svg .end { text-anchor: end }
svg rect { fill: var(--c); shape-rendering: crispEdges }
svg path { fill: none; stroke: var(--c); stroke-width: 2 }
svg .axis { stroke: var(--rule); stroke-width: 1 }
svg .untuned { stroke: var(--faint); stroke-width: 1; stroke-dasharray: 3 }
svg circle { fill: var(--c) }
svg path.alarm { stroke: var(--bad) }
svg text.alarm { fill: var(--bad); font-size: 13px; font-weight: bold }
.scroll { overflow-x: auto }
.scroll > * { min-width: 640px }
table { width: 100%; border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: 3px 14px 3px 0; border-bottom: 1px solid var(--rule); text-align: left; min-width: 6em }
.whole { white-space: nowrap }
p .whole { margin-right: 14px }
.swatch, .bar, .bar i { display: inline-block; height: 10px }
.swatch { width: 10px; margin-right: 5px; background: var(--c) }
.bar { width: 140px; margin-right: 8px; background: var(--card) }
.bar i { display: block; background: var(--c) }
.e { --c: #8b8f98 } .e0 { --c: var(--fine) } .e1 { --c: #3f8fe0 } .e2 { --c: #9a6ae0 } .e3 { --c: #17a2b0 }
.e4 { --c: #e03c3c } .e5 { --c: #e055b5 } .e6 { --c: #d1ac00 } .e7 { --c: #ee7d1a } .e8 { --c: #a06b4a }
)";

}  // namespace

std::string escaped(std::string_view text, size_t most) {
  size_t kept = 0;
  while (kept < std::min(text.size(), most)) kept += std::max<size_t>(utf8_length(text.substr(kept)), 1);
  std::string markup;
  for (const char each : printable(text.substr(0, kept))) {
    switch (each) {
      case '&': markup += "&amp;"; break;
      case '<': markup += "&lt;"; break;
      case '>': markup += "&gt;"; break;
      case '"': markup += "&quot;"; break;
      case '\'': markup += "&#39;"; break;
      default: markup += each;
    }
  }
  return kept < text.size() ? markup + "&hellip;" : markup;
}

double fraction(double part, double whole) {
  const double ratio = part / whole;
  return ratio > 0 ? std::min(ratio, 1.0) : 0;
}

std::string colour_of(size_t code) { return fmt::format("e e{}", code); }

std::string code_label(size_t code) {
  return fmt::format(R"(<span class="whole"><i class="swatch {}"></i>{}: {}</span>)", colour_of(code), code,
                     name_of(static_cast<ErrorNo>(code)));
}

std::string share_bar(double share, std::string_view colour) {
  return fmt::format(
      R"(<span class="whole {0}"><span class="bar"><i style="width:{1:.1f}%"></i></span>{1:.1f}%</span>)",
      colour, 100 * share);
}

std::string note(std::string_view markup) { return fmt::format("<p class=\"note\">{}</p>\n", markup); }

std::string row(const std::vector<std::string>& cells) {
  return fmt::format("<tr><td>{}</td></tr>\n", joined(cells, "</td><td>"));
}

std::string table(const std::vector<std::string>& headings, std::string_view rows) {
  if (rows.empty()) return {};
  return fmt::format("<div class=\"scroll\"><table>\n<tr><th>{}</th></tr>\n{}</table></div>\n",
                     joined(headings, "</th><th>"), rows);
}

std::string document(std::string_view title, std::string_view body) {
  return fmt::format(R"(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{}</title>
<style>{}</style>
</head>
<body>
{}</body>
</html>
)",
                     kPolicy, title, kStyle, body);
}

}  // namespace autotune::html
