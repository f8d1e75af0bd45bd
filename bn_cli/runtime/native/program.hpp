// A whole plan of small steps on plain numbers, run for one case after another.
#pragma once

#include <cmath>
#include <deque>
#include <numeric>
#include <stdexcept>
#include <unordered_map>
#include <utility>

#include "contract.hpp"

namespace bn {

using Indices = std::vector<Index>;

// Weights of values * 2^scale, the last axis fastest.
struct Slot {
    Indices scope, shape;
    std::vector<double> values;
    Extent extent;
    double scale = 0;
    bool changed = false;  // since the last case
    Index readers = 0;     // yet to come, if there is only one case

    Index size() const { return std::accumulate(shape.begin(), shape.end(), Index{1}, std::multiplies()); }

    void measure() {
        double top = 0, bottom = kInfinity;
        for (const double x : values) top = std::max(top, x), bottom = std::min(bottom, x > 0 ? x : kInfinity);
        extent = {top, bottom};
    }

    // By a power of two, which rounds nothing.
    void bring_near_one() {
        if (extent.top == 0 || (0x1p-20 < extent.top && extent.top < 0x1p20)) return;
        const int shift = std::ilogb(extent.top);
        const double factor = std::ldexp(1.0, -shift);
        for (double& x : values) x *= factor;
        extent = {extent.top * factor, extent.bottom * factor}, scale += shift;
    }
};

class Step {
   public:
    Step(Slot& out, Slot& a, Slot& b, bool maximise) : out_(out), a_(a), b_(b), maximise_(maximise) {
        a.readers += 1 + maximise, b.readers += 1 + maximise;
        // The output's axes, then the others in order, so that ties go the way they do in traceback.py.
        variables_ = out.scope;
        for (const Slot* input : {&a, &b})
            for (const Index variable : input->scope)
                if (position(variable) == variables_.size()) variables_.push_back(variable);
        std::sort(variables_.begin() + out.scope.size(), variables_.end());
        axes_.resize(variables_.size(), {1, 0, 0, 0});
        enter(a, &Axis::a), enter(b, &Axis::b), enter(out, &Axis::out);
    }

    // False if some product might be too small for a double.
    bool run(bool in_any_case, double smallest, const Machine& machine) {
        if (!(out_.changed = in_any_case || a_.changed || b_.changed)) return true;
        if (a_.extent.bottom * b_.extent.bottom < smallest) return false;
        if (out_.values.empty()) allocate();
        const double *a = a_.values.data(), *b = b_.values.data();
        double* out = out_.values.data();
        for (const Place cell : cells_) {
            double total = 0;
            for (const Place term : terms_) {
                const double product = a[cell.a + term.a] * b[cell.b + term.b];
                total = maximise_ ? std::max(total, product) : total + product;
            }
            *out++ = total;
        }
        if (cells_.empty()) out_.extent = contract(out, a, b, axes_, {maximise_, false, false, false, {1, 1}}, machine);
        else out_.measure();
        out_.scale = a_.scale + b_.scale;
        out_.bring_near_one();
        return true;
    }

    void free_what_was_read() {
        for (Slot* input : {&a_, &b_})
            if (--input->readers == 0) input->values = std::vector<double>();
        cells_ = std::vector<Place>();
    }

    // Adds the best states of the variables that this step maximised out, given those that it kept.
    void choose(std::unordered_map<Index, Index>& states) const {
        if (!maximise_) return;
        const double *a = a_.values.data(), *b = b_.values.data();
        for (size_t i = 0; i < out_.scope.size(); ++i)
            a += states[variables_[i]] * axes_[i].a, b += states[variables_[i]] * axes_[i].b;
        const auto less = [&](Place x, Place y) { return a[x.a] * b[x.b] < a[y.a] * b[y.b]; };
        Index best = std::max_element(terms_.begin(), terms_.end(), less) - terms_.begin();
        for (size_t i = axes_.size(); i-- > out_.scope.size(); best /= axes_[i].size) states[variables_[i]] = best % axes_[i].size;
    }

   private:
    struct Place {
        std::int32_t a, b;
    };
    static constexpr size_t kWorthTiles = 2048;  // multiplications

    size_t position(Index variable) const { return std::find(variables_.begin(), variables_.end(), variable) - variables_.begin(); }

    void allocate() {
        out_.values.resize(out_.size());
        terms_ = places(out_.scope.size(), axes_.size());
        if (out_.values.size() * terms_.size() < kWorthTiles) cells_ = places(0, out_.scope.size());
    }

    void enter(const Slot& table, Index Axis::*stride) {
        for (Index i = table.scope.size(), step = 1; i--; step *= table.shape[i]) {
            Axis& axis = axes_[position(table.scope[i])];
            axis.size = table.shape[i], axis.*stride = step;
        }
    }

    // Where each combination of states of some axes lies in the inputs, the last axis fastest.
    std::vector<Place> places(size_t first, size_t end) const {
        std::vector<Place> all(1);
        for (size_t i = end; i-- > first;) {
            const size_t faster = all.size();
            const std::int32_t a = axes_[i].a, b = axes_[i].b;
            all.resize(faster * axes_[i].size);
            for (size_t at = faster; at < all.size(); ++at) all[at] = {all[at - faster].a + a, all[at - faster].b + b};
        }
        return all;
    }

    Slot &out_, &a_, &b_;
    bool maximise_;
    Indices variables_;
    std::vector<Axis> axes_;
    std::vector<Place> cells_, terms_;  // a step without cells goes to the tiled loops
};

// A case runs only the steps above the findings in which it differs from the last one, so the tables stay. Without
// indicators there is only one case, and they go as soon as they are read.
struct Program {
    std::unordered_map<Index, Slot> slots;
    std::deque<Step> steps;
    std::vector<Slot*> indicators;
    std::vector<const Slot*> results;  // the root first
    Indices maximised;
    double smallest;
    int vector_width;
    bool is_complete = false, has_run = false;
    std::unordered_map<Index, Index> states;

    // Writes log2 of the root's sum and then each result over its sum; and the best states. False as for a step.
    bool run(const Index* findings, double* numbers, Index* chosen) {
        for (Slot* slot : indicators) {
            const Index finding = *findings++;
            slot->changed = false;
            for (Index i = 0, states = slot->values.size(); i < states; ++i) {
                const double agrees = finding < 0 || finding == i;
                slot->changed |= std::exchange(slot->values[i], agrees) != agrees;
            }
        }
        const Machine machine{1, vector_width, [] { return true; }};
        const bool everything = !std::exchange(is_complete, false);
        if (indicators.empty() && std::exchange(has_run, true)) throw std::logic_error("the tables are gone");
        for (Step& step : steps) {
            if (!step.run(everything, smallest, machine)) return false;
            if (indicators.empty()) step.free_what_was_read();
        }
        for (const Slot* result : results) {
            const double total = std::accumulate(result->values.begin(), result->values.end(), 0.0);
            if (result == results[0]) *numbers++ = std::log2(total) + result->scale;
            for (const double x : result->values) *numbers++ = x / total;
        }
        if (!maximised.empty()) std::for_each(steps.rbegin(), steps.rend(), [&](const Step& step) { step.choose(states); });
        for (const Index variable : maximised) *chosen++ = states[variable];
        return is_complete = true;
    }
};

}  // namespace bn
