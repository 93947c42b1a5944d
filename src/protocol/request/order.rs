//! Works out which entries of a request wait for which.

use std::collections::BTreeSet;

use super::raw::{RawRequest, normalize_name};
use crate::protocol::error::quote_briefly;
use crate::protocol::{DelegationEntry, ReplyError};

/// A request's entries in an order in which they can run.
#[derive(Debug)]
pub struct OrderedEntries<'a> {
    /// The entries, each after all that it waits for. Agents' names are as they were written.
    pub entries: Vec<DelegationEntry>,
    /// The dependencies on names that have no entry, each as the waiting agent and the name.
    pub absent: Vec<(&'a str, &'a str)>,
    pub notices: Vec<String>,
}

/// Orders a request's entries by `depends_on`, the parallel groups and the list order. Fails if the
/// dependencies form a cycle.
pub fn order<'a>(raw: &RawRequest<'a>) -> Result<OrderedEntries<'a>, ReplyError> {
    let mut graph = Graph {
        raw,
        names: raw.entries.iter().map(|entry| normalize_name(entry.agent)).collect(),
        waits: vec![BTreeSet::new(); raw.entries.len()],
        absent: Vec::new(),
        notices: Vec::new(),
    };
    graph.add_dependencies()?;
    let groups = graph.groups();
    if raw.sequential {
        graph.add_list_order(&groups);
    }
    Ok(OrderedEntries { entries: graph.entries(), absent: graph.absent, notices: graph.notices })
}

/// The dependencies between entries, which are numbered as they are listed. There is never a cycle
/// in `waits`.
struct Graph<'a, 'd> {
    raw: &'d RawRequest<'a>,
    names: Vec<String>,
    waits: Vec<BTreeSet<usize>>,
    absent: Vec<(&'a str, &'a str)>,
    notices: Vec<String>,
}

impl Graph<'_, '_> {
    /// Adds the edges that `depends_on` asks for.
    ///
    /// In a sequential request, a name with several entries means the nearest earlier one, or else
    /// the first later one. In other requests it means all of them, except later ones that would
    /// make a cycle. In "build, review, fix", the review therefore waits only for the build.
    fn add_dependencies(&mut self) -> Result<(), ReplyError> {
        let mut optional = BTreeSet::new();
        for (index, entry) in self.raw.entries.iter().enumerate() {
            for &name in &entry.depends_on {
                let is_own_name = normalize_name(name) == self.names[index];
                let (earlier, mut later): (Vec<_>, Vec<_>) =
                    self.named(name).partition(|&other| other < index);
                if is_own_name {
                    later.clear();
                }
                let required = match (earlier.as_slice(), later.as_slice()) {
                    ([], []) if is_own_name => {
                        self.notices.push(format!(
                            "Dropped the dependency of {} on itself.",
                            quote_briefly(entry.agent)
                        ));
                        continue;
                    }
                    ([], []) => {
                        self.absent.push((entry.agent, name));
                        continue;
                    }
                    ([], later) => &later[..1],
                    ([.., nearest], _) if self.raw.sequential => std::slice::from_ref(nearest),
                    (earlier, _) => earlier,
                };
                for &other in required {
                    self.wait(index, other).map_err(|cycle| {
                        ReplyError::Cycle(
                            cycle
                                .into_iter()
                                .map(|at| quote_briefly(self.raw.entries[at].agent))
                                .collect(),
                        )
                    })?;
                }
                if !self.raw.sequential {
                    optional.extend(later.into_iter().map(|other| (index, other)));
                }
            }
        }
        for (index, other) in optional {
            let _ = self.wait(index, other);
        }
        Ok(())
    }

    /// Puts every entry in exactly one group, which is a group of its own unless `parallel_groups`
    /// names it. The groups are ordered by their first members.
    fn groups(&mut self) -> Vec<Vec<usize>> {
        let mut free: BTreeSet<usize> = (0..self.names.len()).collect();
        let mut groups = Vec::new();
        for names in &self.raw.groups {
            let candidates = |name, free: &BTreeSet<usize>| -> Vec<usize> {
                self.named(name).filter(|index| free.contains(index)).collect()
            };
            // A name with several entries means the one closest to a member that has only one.
            let anchor =
                names.iter().map(|name| candidates(name, &free)).find(|found| found.len() == 1);
            let anchor = anchor.map_or(0, |found| found[0]);
            let mut members = Vec::new();
            let mut dropped = Vec::new();
            for name in names {
                match candidates(name, &free).into_iter().min_by_key(|index| index.abs_diff(anchor))
                {
                    Some(index) => members.extend(free.take(&index)),
                    None => dropped.push(format!(
                        "Dropped {} from a parallel group, where it has no entry of its own.",
                        quote_briefly(name)
                    )),
                }
            }
            self.notices.extend(dropped);
            members.sort_unstable();
            if !members.is_empty() {
                groups.push(members);
            }
        }
        groups.extend(free.into_iter().map(|index| vec![index]));
        groups.sort();
        groups
    }

    /// Puts the groups in an order that agrees with `depends_on`, and makes each wait for the one
    /// before it.
    fn add_list_order(&mut self, groups: &[Vec<usize>]) {
        let needs = |group: &Vec<usize>| {
            let needed = |other: &usize| {
                group.iter().any(|&at| groups[*other].iter().any(|o| self.waits[at].contains(o)))
            };
            (0..groups.len()).filter(needed).collect()
        };
        let sequence = topological_order(&groups.iter().map(needs).collect::<Vec<_>>());
        for (position, &group) in sequence.iter().enumerate() {
            for &index in &groups[group] {
                // If the previous group depends on this entry, the entry waits for an earlier
                // group.
                for &earlier in sequence[..position].iter().rev() {
                    let mut waits_for_group = false;
                    for &other in &groups[earlier] {
                        waits_for_group |= self.wait(index, other).is_ok();
                    }
                    if waits_for_group {
                        break;
                    }
                }
            }
        }
    }

    fn entries(&self) -> Vec<DelegationEntry> {
        let sequence = topological_order(&self.waits);
        let entry = |&index: &usize| {
            let written = &self.raw.entries[index];
            DelegationEntry {
                agent: written.agent.to_owned(),
                prompt: written.prompt.to_owned(),
                reason: written.reason.map(Into::into),
                after: (0..sequence.len())
                    .filter(|&at| self.waits[index].contains(&sequence[at]))
                    .collect(),
            }
        };
        sequence.iter().map(entry).collect()
    }

    /// The indices of the entries for the agent of that name.
    fn named(&self, name: &str) -> impl Iterator<Item = usize> {
        let name = normalize_name(name);
        (0..self.names.len()).filter(move |&index| self.names[index] == name)
    }

    /// Makes `index` wait for `other`, or returns the cycle that this would close.
    fn wait(&mut self, index: usize, other: usize) -> Result<(), Vec<usize>> {
        if self.waits[index].contains(&other) {
            return Ok(());
        }
        if let Some(mut cycle) = self.path_back(other, index, &mut vec![false; self.names.len()]) {
            cycle.push(index);
            cycle.reverse();
            return Err(cycle);
        }
        self.waits[index].insert(other);
        Ok(())
    }

    /// A chain by which `from` waits for `to`, starting at `to`.
    fn path_back(&self, from: usize, to: usize, seen: &mut [bool]) -> Option<Vec<usize>> {
        if from == to {
            return Some(vec![to]);
        }
        if std::mem::replace(&mut seen[from], true) {
            return None;
        }
        let mut path = self.waits[from].iter().find_map(|&next| self.path_back(next, to, seen))?;
        path.push(from);
        Some(path)
    }
}

/// Sorts topologically. The indices keep their order, except that those which an index needs are
/// moved in front of it.
fn topological_order(needs: &[BTreeSet<usize>]) -> Vec<usize> {
    fn place(
        index: usize,
        needs: &[BTreeSet<usize>],
        seen: &mut [bool],
        sequence: &mut Vec<usize>,
    ) {
        if !std::mem::replace(&mut seen[index], true) {
            for &needed in &needs[index] {
                place(needed, needs, seen, sequence);
            }
            sequence.push(index);
        }
    }
    let mut seen = vec![false; needs.len()];
    let mut sequence = Vec::new();
    for index in 0..needs.len() {
        place(index, needs, &mut seen, &mut sequence);
    }
    sequence
}
