//! Config, agents, skills and teams, as users write them.
