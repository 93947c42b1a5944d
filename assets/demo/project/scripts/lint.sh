#!/bin/sh
# Looks for calls that are easy to write and unsafe to ship.
if grep -nE 'innerHTML|eval\(|Math\.random' src/*.js web/*.js; then
  echo "lint: replace the calls above" >&2
  exit 1
fi
echo "lint: no unsafe calls"
