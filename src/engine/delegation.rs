//! Carries out what an agent's reply asks for: a plan, a question, or nothing more.

use super::{
    Breakpoint, Duty, Ending, Engine, Event, Kind, Matter, Origin, Pace, Phase, Plan, Sequel,
    Setback, Spec, StepId,
};
use crate::protocol::{Entry, Intent, Reading, Request};
use crate::turn::Reply;

impl Engine {
    pub(super) fn on_reply(&mut self, id: StepId, reply: Reply, heard: usize) {
        let reading = self.read(id, &reply.text, reply.cut_short);
        let conversation = reply.conversation.map(|conversation| self.text(conversation));
        let text = self.text(reply.text);
        self.emit(Event::Replied { step: id, reply: text, conversation, heard });

        let step = &self.run[id];
        match reading {
            _ if step.cancelling => self.on_cancelled(id),
            _ if reply.paused => self.set_back(id, Setback::Paused),
            _ if !step.messages.is_empty() => self.set_back(id, Setback::Unheard),
            // Its work is the merged tree, which the hub has found free of markers.
            _ if step.spec.kind.merges() => self.end_step(id, Ending::Completed),
            Ok(reading) => match reading.doubt {
                Some(doubt) => self.set_back(id, Setback::Unclear { question: doubt.to_string() }),
                None => self.carry_out(id, reading),
            },
            Err(cause) => self.fail_attempt(id, &cause),
        }
    }

    pub(super) fn reply_by_hand(&mut self, id: StepId, text: String) {
        match self.read(id, &text, false) {
            Ok(reading) => {
                let reply = self.text(text);
                self.withdraw_asks(id);
                self.emit(Event::Replied { step: id, reply, conversation: None, heard: 0 });
                self.notice(id, "answered by hand");
                self.carry_out(id, reading);
            }
            Err(cause) => {
                self.emit(Event::StepPreset { step: id, preset: None });
                self.notice(id, format!("the answer by hand can't be used: {cause}"));
            }
        }
    }

    fn carry_out(&mut self, id: StepId, reading: Reading) {
        let Reading { intent, statement, notes, decisions, notices, doubt: _ } = reading;
        if let Some(statement) = statement {
            self.emit(Event::Stated { step: id, statement });
        }
        if intent != Intent::Done {
            self.count_success(id);
        }
        for notice in notices {
            self.notice(id, notice);
        }
        // A validator's would be filed where the other validators can read them.
        let is_secret = matches!(self.run[id].spec.duty, Duty::Score(_));
        if !is_secret && (notes.is_some() || !decisions.is_empty()) {
            let notes = notes.map(|notes| self.text(notes));
            self.emit(Event::Noted { step: id, notes, decisions });
        }
        // What continues a step is planned before the step ends, so that its job stays open.
        match intent {
            Intent::Done => self.complete(id),
            Intent::Ask(question) => {
                let next = self.plan_sequel(id, None, Sequel::Answer, Vec::new());
                self.end_step(id, Ending::Completed);
                self.open_ask(Some(next), Matter::Question(question));
            }
            Intent::Delegate(request) => {
                self.delegate(id, request);
                self.end_step(id, Ending::Completed);
                if self.run.pace == Pace::Plan || self.run.breakpoints.contains(&Breakpoint::Plan) {
                    self.open_ask(Some(id), Matter::Plan);
                }
            }
        }
    }

    fn delegate(&mut self, id: StepId, request: Request) {
        let (return_to, blocking) = (request.return_to.clone(), request.blocking);
        let Spec { stage, depth, .. } = self.run[id].spec;
        let jobs = self.plan_request(Some(id), request, stage, depth + 1);
        self.plan_sequel(id, return_to, Sequel::Results, jobs);
        if !blocking {
            self.plan_sequel(id, None, Sequel::Meanwhile, Vec::new());
        }
    }

    pub(super) fn begin_pasted(&mut self, request: Request) {
        self.emit(Event::RoundBegan { phase: Phase::Pasted, entry: None });
        self.plan_request(None, request, 0, 1);
    }

    fn plan_request(
        &mut self,
        by: Option<StepId>,
        request: Request,
        stage: usize,
        depth: usize,
    ) -> Vec<StepId> {
        let Request { plan, task_id, entries, context_file, fingerprint, .. } = request;
        let summary = plan.map(|plan| self.text(plan));
        let plan = Plan { summary, task_id, context_file, fingerprint };
        self.emit(Event::Delegated { step: by, plan });

        let mut jobs = Vec::with_capacity(entries.len());
        for Entry { agent, mut prompt, reason, after } in entries {
            if let Some(reason) = reason {
                prompt = format!("{prompt}\n\nWhy: {reason}");
            }
            let kind = Kind::Agent { agent, prompt: Some(self.text(prompt)) };
            let origin = by.map_or(Origin::Round, |by| Origin::Delegated { by });
            let after = after.iter().filter_map(|entry| jobs.get(*entry)).copied().collect();
            jobs.push(self.plan(Spec {
                kind,
                origin,
                duty: Duty::Work,
                stage,
                depth,
                after,
                resumes: None,
            }));
        }
        jobs
    }

    fn plan_sequel(
        &mut self,
        of: StepId,
        agent: Option<String>,
        with: Sequel,
        after: Vec<StepId>,
    ) -> StepId {
        let step = &self.run[of];
        let kind =
            Kind::Agent { agent: agent.unwrap_or_else(|| step.name().to_owned()), prompt: None };
        self.plan(Spec { kind, origin: Origin::Continues { of, with }, after, ..step.spec })
    }
}
