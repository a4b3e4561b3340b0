#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <fstream>
#include <ostream>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

/// The values along one side of a chart, widened to round numbers.
struct ChartAxis {
  ChartAxis(double least, double most, double finest_step) {
    const double rough = std::max((most - least) / 6, finest_step);
    const double power = std::pow(10, std::floor(std::log10(rough)));
    const double lead = rough / power;
    step = power * (lead <= 1 ? 1 : lead <= 2 ? 2 : lead <= 5 ? 5 : 10);
    low = std::floor(least / step) * step;
    intervals = std::max(1, int(std::ceil((most - low) / step)));
  }

  double tick(int index) const { return low + index * step; }
  double fraction(double value) const { return (value - low) / (intervals * step); }

  double low;
  double step;
  int intervals;
};

/// The loss and the held-out accuracy of each epoch, side by side in an SVG file.
class TrainingCurve {
 public:
  void add(double loss, double accuracy) {
    losses_.push_back(loss);
    accuracies_.push_back(accuracy);
  }

  /// Throws std::runtime_error if the file cannot be written.
  void write(const std::string& path) const {
    std::ofstream svg{path};
    svg << "<svg xmlns='http://www.w3.org/2000/svg' width='" << 2 * panel_width << "' height='"
        << panel_height << "' font-family='sans-serif' font-size='12' fill='#333'>\n"
        << "<rect width='" << 2 * panel_width << "' height='" << panel_height
        << "' fill='white'/>\n";
    draw_panel(svg, margin, "Training loss", "#1f6fb2", losses_);
    draw_panel(svg, panel_width + margin, "Held-out accuracy (%)", "#c8571b", accuracies_);
    svg << "</svg>\n";
    if (!svg.flush()) throw std::runtime_error(path + ": cannot write the curve");
  }

 private:
  static constexpr double panel_width = 440;
  static constexpr double panel_height = 320;
  static constexpr double margin = 56;
  static constexpr double plot_width = panel_width - margin - 24;
  static constexpr double top = 44;
  static constexpr double bottom = panel_height - 48;

  static void draw_text(std::ostream& svg, double x, double y, std::string_view style,
                        const auto& text) {
    svg << "<text x='" << x << "' y='" << y << "' " << style << '>' << text << "</text>\n";
  }

  /// The epochs of a run that has diverged have no finite value, and are left out.
  static void draw_panel(std::ostream& svg, double left, std::string_view title,
                         std::string_view colour, std::span<const double> values) {
    std::vector<double> finite(values.begin(), values.end());
    std::erase_if(finite, [](double value) { return !std::isfinite(value); });
    if (finite.empty()) finite.push_back(0);
    const auto [least, most] = std::ranges::minmax(finite);
    const ChartAxis across{0, double(values.size()), 1};
    const ChartAxis up{least, most, std::max(std::abs(most) / 1000, 1e-6)};
    const auto x_of = [&](double epoch) { return left + plot_width * across.fraction(epoch); };
    const auto y_of = [&](double value) { return std::lerp(bottom, top, up.fraction(value)); };

    draw_text(svg, left, top - 18, "font-size='15' font-weight='bold'", title);
    draw_text(svg, left + plot_width / 2, bottom + 38, "text-anchor='middle'", "Epoch");
    for (int i = 0; i <= across.intervals; ++i) {
      draw_text(svg, x_of(across.tick(i)), bottom + 18, "text-anchor='middle'", across.tick(i));
    }
    for (int i = 0; i <= up.intervals; ++i) {
      const double y = y_of(up.tick(i));
      svg << "<path d='M" << left << ' ' << y << 'h' << plot_width << "' stroke='#ddd'/>\n";
      draw_text(svg, left - 8, y + 4, "text-anchor='end'", up.tick(i));
    }
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (!std::isfinite(values[i])) continue;
      const double x = x_of(double(i + 1));
      const double y = y_of(values[i]);
      svg << "<circle cx='" << x << "' cy='" << y << "' r='2.5' fill='" << colour << "'/>\n";
      if (i == 0 || !std::isfinite(values[i - 1])) continue;
      svg << "<path d='M" << x_of(double(i)) << ' ' << y_of(values[i - 1]) << 'L' << x << ' ' << y
          << "' stroke='" << colour << "' stroke-width='2'/>\n";
    }
  }

  std::vector<double> losses_;
  std::vector<double> accuracies_;
};
