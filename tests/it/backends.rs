//! The model APIs and programs, driven over real sockets and pipes.
