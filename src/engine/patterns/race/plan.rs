//! Plans the rounds of a race.

use super::decision::Decision;
use super::{Contestant, Race, Role, Standings};
use crate::engine::patterns::{JobAction, NextAction, Parents, PlannedJob};
use crate::engine::{Run, StageRun, StepRole};

impl Race {
    pub(super) fn plan_round(&self, stage_run: StageRun) -> NextAction {
        let run = stage_run.run;
        if stage_run.rounds.is_empty() {
            // A race is held once. If the work comes back to the stage, the winner revises it.
            let earlier = run.race_of_stage(stage_run.index);
            return NextAction::Assign(match earlier.as_ref().and_then(Standings::winner) {
                Some(winner) => vec![resume(run, winner, StepRole::Work, None)],
                None => self.first_round(),
            });
        }
        match Standings::of(stage_run) {
            Some(standings) if standings.winner().is_none() => self.next_round(&standings),
            _ if stage_run.last_round_succeeded() => NextAction::Done,
            _ => NextAction::Fail,
        }
    }

    /// Each contestant's work, followed by its check, which waits for no other contestant.
    fn first_round(&self) -> Vec<PlannedJob> {
        let work = self.contestants.iter().map(|contestant| PlannedJob {
            route: contestant.route(),
            ..PlannedJob::agent(&contestant.agent, Role::Compete)
        });
        work.chain((0..self.contestants.len()).map(|job| gate(Parents::SameRound(job)))).collect()
    }

    fn next_round(&self, standings: &Standings) -> NextAction {
        let run = standings.run;
        let send_back = |contestant: &Contestant, role: StepRole, prompt| {
            let parents = Parents::Jobs(contestant.job_ids());
            let work = PlannedJob { parents, ..resume(run, contestant, role, prompt) };
            vec![work, gate(Parents::SameRound(0))]
        };
        NextAction::Assign(match standings.decide() {
            Decision::Check(contestants) => {
                contestants.into_iter().map(|it| gate(Parents::Jobs(it.job_ids()))).collect()
            }
            Decision::Repair(best) => send_back(best, StepRole::Repair, None),
            Decision::CrossCheck(pairs) => {
                pairs.into_iter().filter_map(|(code, tests)| cross_check(code, tests)).collect()
            }
            Decision::Judge => {
                // The judge starts from the same files as the contestants did.
                let start = standings.contestants.first().map(|it| it.first.spec.after.clone());
                let parents = Parents::Jobs(start.unwrap_or_default());
                vec![PlannedJob { parents, ..PlannedJob::agent(&self.judge, Role::Compare) }]
            }
            Decision::Revise(best, reason) => {
                let prompt = super::prompt::rejection(standings.candidate_number(best), reason);
                send_back(best, Role::AnswerJudge.into(), Some(prompt))
            }
            Decision::Win(winner, _) => {
                let parents = Parents::Jobs(standings.jobs_to_keep(winner));
                vec![PlannedJob { parents, ..PlannedJob::new(JobAction::Merge, Role::KeepWinner) }]
            }
            Decision::NoResult => return NextAction::Fail,
        })
    }
}

fn gate(parents: Parents) -> PlannedJob {
    PlannedJob { parents, ..PlannedJob::new(JobAction::Gate, StepRole::Gate) }
}

fn cross_check(code: &Contestant, tests: &Contestant) -> Option<PlannedJob> {
    let action = JobAction::CrossCheck { tests_of: tests.gate()?.id };
    let parents = Parents::Jobs(vec![code.gate()?.id]);
    Some(PlannedJob { parents, ..PlannedJob::new(action, Role::CrossCheck) })
}

/// A job in the contestant's own conversation.
fn resume(
    run: &Run,
    contestant: &Contestant,
    role: StepRole,
    prompt: Option<String>,
) -> PlannedJob {
    let action = JobAction::Agent { agent: contestant.first.name().to_owned(), prompt };
    let resumes = Some(run.recipient(contestant.first).id);
    PlannedJob { resumes, ..PlannedJob::new(action, role) }
}
