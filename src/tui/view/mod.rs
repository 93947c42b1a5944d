//! What the screen is made of. A view draws what it is given, and does no I/O.
