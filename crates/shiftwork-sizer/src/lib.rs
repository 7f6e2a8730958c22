//! How many threads an adaptive shiftwork pool runs: a plain function of samples.
