//! Acts on an agent's reply, which delegates work, asks a question or gives a result.

use crate::engine::{
    AskKind, AttemptFailure, Breakpoint, ContinuationKind, DelegationPlan, Engine, Event, Pace,
    RoundPhase, StepId, StepKind, StepOrigin, StepResult, StepRole, StepSpec,
};
use crate::protocol::{DelegationEntry, DelegationRequest, Intent, ParsedReply};
use crate::turn::Reply;

impl Engine {
    pub(in crate::engine) fn on_reply(&mut self, id: StepId, reply: Reply, heard: usize) {
        let parsed = self.parse_reply(id, &reply.text, reply.cut_short);
        let conversation = reply.conversation.map(|conversation| self.store_text(conversation));
        let text = self.store_text(reply.text);
        self.emit(Event::Replied { step: id, reply: text, conversation, heard });

        let step = &self.run[id];
        match parsed {
            _ if step.cancelling => self.on_cancelled(id),
            _ if step.interrupting => self.on_interrupted(id),
            _ if reply.paused => self.end_attempt(id, AttemptFailure::Paused),
            _ if !step.messages.is_empty() => self.end_attempt(id, AttemptFailure::MessagePending),
            // A merge's result is the merged tree, in which the hub has found no conflict markers.
            _ if step.spec.kind.merges() => self.end_step(id, StepResult::Completed),
            Ok(parsed) => match parsed.ambiguity {
                Some(ambiguity) => self.end_attempt(
                    id,
                    AttemptFailure::AmbiguousReply { question: ambiguity.to_string() },
                ),
                None => self.apply_reply(id, parsed),
            },
            Err(cause) => self.fail_attempt(id, &cause),
        }
    }

    pub(in crate::engine) fn reply_by_hand(&mut self, id: StepId, text: String) {
        match self.parse_reply(id, &text, false) {
            Ok(parsed) => {
                let reply = self.store_text(text);
                self.withdraw_asks(id);
                self.emit(Event::Replied { step: id, reply, conversation: None, heard: 0 });
                self.add_notice(id, "answered by hand");
                self.apply_reply(id, parsed);
            }
            Err(cause) => {
                self.emit(Event::StepOverridden { step: id, step_override: None });
                self.add_notice(id, format!("the answer by hand can't be used: {cause}"));
            }
        }
    }

    fn apply_reply(&mut self, id: StepId, parsed: ParsedReply) {
        let ParsedReply { intent, structured_output, notes, decisions, notices, ambiguity: _ } =
            parsed;
        if let Some(structured_output) = structured_output {
            self.emit(Event::StructuredOutputParsed { step: id, structured_output });
        }
        if intent != Intent::Done {
            self.count_success(id);
        }
        for notice in notices {
            self.add_notice(id, notice);
        }
        // An isolated step's notes aren't saved, because the other validators could read them.
        let is_isolated = self.run.policy(&self.run[id]).is_isolated;
        if !is_isolated && (notes.is_some() || !decisions.is_empty()) {
            let notes = notes.map(|notes| self.store_text(notes));
            self.emit(Event::NotesSaved { step: id, notes, decisions });
        }
        // What continues a step is planned before the step ends, so that its job stays open.
        match intent {
            Intent::Done => self.complete(id),
            Intent::Ask(question) => {
                let next = self.plan_continuation(id, None, ContinuationKind::Answer, Vec::new());
                self.end_step(id, StepResult::Completed);
                self.open_ask(Some(next), AskKind::Question(question));
            }
            Intent::Delegate(request) => {
                self.delegate(id, request);
                self.end_step(id, StepResult::Completed);
                if self.run.stepping.pace() == Pace::Plan
                    || self.run.stepping.breakpoints().contains(&Breakpoint::Plan)
                {
                    self.open_ask(Some(id), AskKind::Plan);
                }
            }
        }
    }

    fn delegate(&mut self, id: StepId, request: DelegationRequest) {
        let return_to = request.return_to.clone();
        let blocking = request.blocking;
        let StepSpec { stage, depth, .. } = self.run[id].spec;
        let jobs = self.plan_request(Some(id), request, stage, depth + 1);
        self.plan_continuation(id, return_to, ContinuationKind::Results, jobs);
        if !blocking {
            self.plan_continuation(id, None, ContinuationKind::OwnWork, Vec::new());
        }
    }

    pub(in crate::engine) fn begin_pasted(&mut self, request: DelegationRequest) {
        self.emit(Event::RoundBegan { phase: RoundPhase::Pasted, entry: None });
        self.plan_request(None, request, 0, 1);
    }

    fn plan_request(
        &mut self,
        by: Option<StepId>,
        request: DelegationRequest,
        stage: usize,
        depth: usize,
    ) -> Vec<StepId> {
        let DelegationRequest { plan, task_id, entries, context_file, fingerprint, .. } = request;
        let summary = plan.map(|plan| self.store_text(plan));
        let plan = DelegationPlan { summary, task_id, context_file, fingerprint };
        self.emit(Event::Delegated { step: by, plan });

        let mut jobs = Vec::with_capacity(entries.len());
        for DelegationEntry { agent, mut prompt, reason, after } in entries {
            if let Some(reason) = reason {
                prompt = format!("{prompt}\n\nWhy: {reason}");
            }
            let kind = StepKind::Agent { agent, prompt: Some(self.store_text(prompt)) };
            let origin = by.map_or(StepOrigin::Round, |by| StepOrigin::Delegated { by });
            let after = after.iter().filter_map(|entry| jobs.get(*entry)).copied().collect();
            jobs.push(self.plan_step(StepSpec {
                kind,
                origin,
                role: StepRole::Work,
                stage,
                depth,
                after,
                resumes: None,
            }));
        }
        jobs
    }

    fn plan_continuation(
        &mut self,
        of: StepId,
        agent: Option<String>,
        with: ContinuationKind,
        after: Vec<StepId>,
    ) -> StepId {
        let step = &self.run[of];
        let kind = StepKind::Agent {
            agent: agent.unwrap_or_else(|| step.name().to_owned()),
            prompt: None,
        };
        self.plan_step(StepSpec {
            kind,
            origin: StepOrigin::Continues { of, with },
            after,
            ..step.spec
        })
    }
}
