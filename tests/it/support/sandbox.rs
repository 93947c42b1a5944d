//! A throwaway home and project for the real binary.
