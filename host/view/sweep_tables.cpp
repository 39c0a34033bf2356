// The tables of a sweep's page.
#include "host/view/exponent.hpp"
#include "host/view/sweep_page.hpp"

namespace warmstart::view {

void SweepPage::add_exponents() {
  if (!keys[0].counts_points()) return;
  Table table = exponent_table("exponents" + suffix, own_data);
  for (const Field& field : fields) {
    for (std::size_t c = 0; field.sweep.is_error && c < curves.size(); ++c) {
      const std::string fixed = settings(curves[c][0], 1, &SweptKey::words);
      add_exponent(table, field.sweep.label + (fixed.empty() ? "" : ", at " + fixed),
                   series_of(c, {}, field.name), own_data);
    }
  }
  page_.add(std::move(table));
}

/// A column for each value of the key of words, and before them any baseline that they all share.
void SweepPage::add_comparison() {
  const std::size_t across = key_of_words();
  const auto field = std::ranges::find(fields, compared, &Field::name);
  if (across == 0 || field == fields.end()) return;
  Table table{"comparison" + suffix,
              caption_of(*field) + subject +
                  (centre.empty() ? ". ± is one standard error." : ". Brackets " + spread + ".") +
                  caveat,
              {}};
  for (std::size_t k = keys.size(); k-- > 0;) {
    if (k != across) table.columns.push_back(keys[k].words);
  }
  for (const Companion& other : field->sweep.companions) table.columns.push_back(other.label);
  std::ranges::copy(keys[across].labels(), std::back_inserter(table.columns));
  for (const std::vector<std::size_t>& panel : curves_apart_from(across)) {
    for (std::size_t place = 0; place < curves[panel[0]].size(); ++place) {
      const std::size_t first = curves[panel[0]][place];
      std::vector<Cell>& row = table.rows.emplace_back();
      for (std::size_t k = keys.size(); k-- > 0;) {
        if (k != across) row.emplace_back(keys[k].label(keys[k].of[first]));
      }
      for (const Companion& other : field->sweep.companions) {
        row.push_back(share_a_curve(panel, other.name) ? cell(part(first, other.name), other.name)
                                                       : Cell(""));
      }
      for (const std::size_t c : panel)
        row.push_back(cell(part(curves[c].at(place), compared), compared));
    }
  }
  table.drop_empty_columns();
  page_.add(std::move(table));
}

void SweepPage::add_table(bool in_brief) {
  Fields shown = fields;
  std::erase_if(shown, [&](const Field& field) {
    return in_brief && !brief.empty() && std::ranges::count(brief, field.name) == 0;
  });
  const bool errors = !in_brief || centre.empty();
  const char* notation = errors ? ". ± is one standard error, and brackets " : ". Brackets ";
  const std::string caption = in_brief ? "The main results" : table_caption;
  Table table{(in_brief ? "main" : "points") + suffix,
              caption + subject + notation + spread + "." + table_note + caveat,
              {}};
  for (const SweptKey& key : keys) table.columns.push_back(in_brief ? key.words : key.name);
  for (const Field& field : shown) table.columns.emplace_back(field.sweep.label);
  table.columns.emplace_back("error");
  for (const std::vector<std::size_t>& curve : curves) {
    for (const std::size_t i : curve) {
      std::vector<Cell>& row = table.rows.emplace_back();
      for (const SweptKey& key : keys) {
        const Json& setting = key.values[key.of[i]];
        row.push_back(setting.is_number() ? Cell::number(number(setting), 6)
                                          : key.label(key.of[i]));
      }
      for (const Field& field : shown) row.push_back(cell(part(i, field.name), field.name));
      row.emplace_back(text(optional(points_[i], "error")));
    }
  }
  page_.add(std::move(table));
}

}  // namespace warmstart::view
