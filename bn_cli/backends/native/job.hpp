// One step, as its threads see it.
#pragma once

#include <atomic>
#include <functional>
#include <limits>

#include "layout.hpp"

namespace bn {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

struct Arithmetic {
    bool maximise, logarithmic;  // logarithms are to base 2
    bool a_needs_log, b_needs_log;
    double rescale[2];  // multiplied into b in turn (added, in logs): their product may be out of range
};

// The largest entry, and the smallest that does not stand for zero.
struct Extent {
    double top = -kInfinity, bottom = kInfinity;
    void include(Extent other) { top = std::max(top, other.top), bottom = std::min(bottom, other.bottom); }
};

// What the threads of one step share.
struct Job {
    const double *a, *b;
    double* out;
    Arithmetic arithmetic;
    Layout layout;
    std::atomic<Index> next_task{0};
};

// Asked after every so much work whether to go on.
using Watch = std::function<bool()>;

}  // namespace bn
