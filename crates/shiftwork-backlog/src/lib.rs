//! Who goes next in a shiftwork pool: plain data.
