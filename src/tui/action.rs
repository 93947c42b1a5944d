//! The table of all actions. Key dispatch, the footer, help and the command palette all read it.

/// The context in which a group of actions applies. If several active scopes bind a key, the first
/// one wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Ask,
    Text,
    TaskBox,
    MessageBox,
    Attachments,
    Home,
    Board,
    Conversation,
    Diff,
    Race,
    Files,
    Run,
    Step,
    Reading,
    Move,
    Leaving,
    Setup,
    App,
}

impl Scope {
    pub fn title(self) -> &'static str {
        match self {
            Self::Ask => "Answering a request",
            Self::Text => "Typing",
            Self::TaskBox => "The task box",
            Self::MessageBox => "The message box",
            Self::Attachments => "Attaching files to a task or a message",
            Self::Home => "Home",
            Self::Board => "The board's list of runs",
            Self::Conversation => "Talking to agents",
            Self::Diff => "The diff",
            Self::Race => "The contestants of a race",
            Self::Files => "Files",
            Self::Run => "The run",
            Self::Step => "The selected step",
            Self::Reading => "Reading",
            Self::Move => "Moving",
            Self::Leaving => "Quitting while runs are active",
            Self::Setup => "Proposed workspace settings",
            Self::App => "Anywhere",
        }
    }
}

/// The name, default keys and descriptions of one action.
pub struct ActionSpec {
    pub action: Action,
    pub scope: Scope,
    /// The action's name in `[ui.keys]` and in the command palette.
    pub name: &'static str,
    /// The names of the default keys.
    pub keys: &'static [&'static str],
    /// The action's label in the footer. If it is empty, the action appears only in help and the
    /// command palette.
    pub hint: &'static str,
    pub about: &'static str,
}

macro_rules! actions {
    ($($scope:ident { $($action:ident $name:literal [$($key:literal),*] $hint:literal $about:literal,)* })*) => {
        /// Something that the operator can do with a key or from the command palette.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Action {
            $($($action,)*)*
        }

        /// All actions, in the order of [`Action`]'s variants. The footer uses the same order.
        pub const ACTIONS: &[ActionSpec] = &[$($(ActionSpec {
            action: Action::$action,
            scope: Scope::$scope,
            name: $name,
            keys: &[$($key),*],
            hint: $hint,
            about: $about,
        },)*)*];
    };
}

actions! {
    Ask {
        Yes "yes" ["y"] "" "Take the first choice: allow, approve, retry",
        No "no" ["n"] "" "Decline, which never ends the run",
        Always "always" ["A"] "" "Allow, and save a rule for this project",
        Explain "deny_with_reason" ["N"] "" "Deny, and tell the agent why",
        Choose "choose" ["1", "2", "3", "4", "5", "6", "7", "8", "9"] "" "Take one of the other choices",
    }
    Text {
        Submit "submit" ["enter"] "submit" "Submit the text",
        Newline "newline" ["ctrl-j", "alt-enter", "shift-enter"] "" "Start a new line",
        Editor "editor" ["ctrl-g"] "" "Edit the text in $EDITOR",
    }
    TaskBox {
        StartAndOpen "start_and_open" ["ctrl-s"] "start and open" "Start the task, and open its run",
    }
    MessageBox {
        InterruptAndSend "interrupt_and_send" ["ctrl-s"] "" "Interrupt the agent, and send the message",
        EditMessage "edit_message" ["ctrl-r"] "" "Edit an earlier message, and send it again",
        ScrollUp "scroll_up" ["pageup"] "" "Scroll the conversation a page up",
        ScrollDown "scroll_down" ["pagedown"] "" "Scroll the conversation a page down",
    }
    Attachments {
        PasteImage "paste_image" ["ctrl-v"] "" "Attach the image on the clipboard",
        RemoveAttachment "remove_attachment" ["ctrl-x"] "remove file" "Remove an attached file",
    }
    Home {
        NextPace "next_pace" ["ctrl-p"] "pace" "Change the pace of new runs",
        Backend "backend" ["ctrl-o"] "backend" "Choose the default backend",
        TaskOptions "task_options" ["ctrl-t"] "model" "Choose the host, backend, model and effort for this task only",
        CancelStart "cancel_start" ["f4"] "cancel the start" "Give up the runs that are waiting for a host",
        Issues "issues" ["I", "f3"] "issues" "Pick issues from GitHub, and start a run for each",
        AllProjects "all_projects" ["*", "f2"] "" "List the runs of all projects, or of this one",
    }
    Board {
        Filter "filter" ["/"] "filter" "List only the runs that match some words",
        Rename "rename" ["r"] "rename" "Give the run another title",
        Archive "archive" ["x"] "" "Archive the run, or bring it back",
        ShowArchived "show_archived" ["v"] "" "Show or hide the archived runs",
        Discard "discard" ["X"] "discard" "Discard the run's changes",
    }
    Conversation {
        Message "message" ["m"] "message" "Write to the selected agent, or else to the lead",
        Fix "fix" ["ctrl-f"] "fix" "Ask for a fix of the failed check or the findings",
        Interrupt "interrupt" ["ctrl-s"] "interrupt" "Interrupt the selected agent, keeping its work",
    }
    Diff {
        AcceptFinding "accept_finding" ["+"] "accept" "Turn the finding into a comment to send",
        DismissFinding "dismiss_finding" ["-"] "dismiss" "Dismiss the finding",
        Comment "comment" ["m", "enter"] "comment" "Comment on the selected lines, or edit the comment",
        DeleteComment "delete_comment" ["backspace", "delete"] "delete" "Delete the comment",
        SendComments "send_comments" ["s"] "send" "Send all comments to the agents that wrote the lines",
        SelectLines "select_lines" ["V"] "range" "Start or cancel a range of lines",
        ToggleViewed "viewed" ["v"] "viewed" "Mark the file as viewed, or remove the mark",
        NextFile "next_file" ["]", "l", "right", "tab"] "file" "Go to the next file",
        PreviousFile "previous_file" ["[", "h", "left", "backtab"] "" "Go to the previous file",
        NextHunk "next_hunk" ["J"] "hunk" "Go to the next hunk",
        PreviousHunk "previous_hunk" ["K"] "" "Go to the previous hunk",
        NextNote "next_comment" ["}"] "next comment" "Go to the next comment or finding",
        DropHunk "drop_hunk" ["x"] "drop" "Drop the hunk from the result",
        DropFile "drop_file" ["X"] "" "Drop the file's changes from the result",
        EditLine "edit_line" ["e"] "edit" "Edit the result at this line in $EDITOR",
        SinceLastLook "since_last_look" ["L"] "last look" "Show only what changed since your last look, or all",
    }
    Race {
        NextContestant "next_contestant" ["l", "right", "tab"] "contestant" "Select the next contestant",
        PreviousContestant "previous_contestant" ["h", "left", "backtab"] "" "Select the previous contestant",
        PickContestant "pick" ["w"] "pick" "Make this contestant the winner",
        DiffContestant "diff_contestant" ["enter", "D"] "its diff" "Review this contestant's changes",
    }
    Files {
        EditFile "edit_file" ["e"] "edit" "Edit the file in $EDITOR",
    }
    Run {
        Step "step" ["space"] "step" "Start the next step",
        Continue "continue" ["c"] "continue" "Continue without pausing, or resume",
        Pause "pause" ["p"] "pause" "Pause before each step",
        DispatchReady "dispatch_ready" ["S"] "" "Start every step that is ready",
        Inbox "inbox" ["i"] "" "Open the inbox, with every ask in full",
        Apply "apply" ["a"] "apply" "Apply the run's changes to your files",
        DiffRun "diff" ["d"] "diff" "Review the changes of the whole run",
        Contestants "contestants" ["V"] "race" "Compare the contestants of the race",
        Commit "commit" ["="] "commit" "Commit the run's changes",
        PullRequest "pull_request" ["#"] "PR" "Push the run, and open or update its pull request",
        FixPullRequest "fix_pull_request" ["&"] "" "Send its failing CI and its comments to the agent",
        Rebase "rebase" ["^"] "" "Bring the run onto the project's current state",
        Try "try" ["t"] "try" "Open a shell in a worktree of the result",
        Serve "serve" ["L"] "" "Start the dev server on the result",
        UndoApply "undo_apply" ["Z"] "undo apply" "Undo the last apply",
        FollowUp "follow_up" ["F"] "new task" "Start a new task from this result",
        ApprovePlan "approve_plan" ["P"] "" "Approve all the steps of the plan",
        EditPlan "edit_plan" ["E"] "" "Edit all the prompts of the plan as one text",
        AnswerPlan "answer_plan" ["W"] "" "Skip the plan, and answer its author instead",
        SetMode "mode" [] "" "Switch the consensus loop to another mode",
        MoveHeld "move_held" ["M"] "" "Move waiting steps to another backend",
        ResetBreaker "reset_breaker" [] "" "Close an agent's circuit breaker",
        Breakpoints "breakpoints" ["B"] "" "Set and clear breakpoints of any kind",
        UndoRewind "undo_rewind" ["U"] "" "Undo the last rewind",
        Notices "notices" [] "" "Read the notices about this run",
        StopRun "stop" ["ctrl-x"] "" "Stop the run, keeping its work",
        GoHome "home" ["H"] "board" "Go to the board, while the run goes on",
    }
    Step {
        Dispatch "dispatch" ["s"] "" "Start the step as soon as it is ready",
        EditPrompt "edit" ["e"] "edit" "Edit the step's prompt, or the message that it answers",
        Reroute "reroute" ["r"] "reroute" "Change the step's agent, backend or model",
        Skip "skip" ["x"] "skip" "Skip the step, or undo a skip or an answer",
        AnswerByHand "answer" ["w"] "" "Write the step's answer yourself",
        Cancel "cancel" ["X"] "cancel" "Cancel the step, while the others continue",
        Break "break" ["b"] "break" "Set or clear a breakpoint on the step",
        Retry "retry" ["R"] "retry" "Retry the step after a failure",
        Rewind "rewind" ["u"] "rewind" "Redo the step and those that depend on it",
        TakeOver "take_over" ["!"] "" "Take the step over in a shell",
        TakeOverInEditor "take_over_in_editor" ["I"] "" "Take the step over in $EDITOR",
        OpenSession "open_session" ["C"] "" "Take it over in Claude Code or Codex",
        Takes "takes" ["T"] "takes" "View the step's earlier takes",
        AddStep "add_step" ["o"] "" "Add a step of your own",
        Sent "sent" ["v"] "sent" "Show exactly what was sent to the model",
        DiffStep "diff_step" ["D"] "" "Review the step's changes",
        Timeline "timeline" ["]", "["] "" "Switch between the steps and the timeline",
        ShowFiles "files" ["f"] "" "Go to the files pane",
        Zoom "zoom" ["z"] "zoom" "Maximize the pane, or restore it",
    }
    Reading {
        Search "search" ["/"] "search" "Search the text",
        NextMatch "next_match" ["ctrl-n"] "next" "Go to the next match",
        PreviousMatch "previous_match" ["ctrl-p"] "" "Go to the previous match",
        NextBlock "next_block" ["J"] "" "Go to the next block or tool call",
        PreviousBlock "previous_block" ["K"] "" "Go to the previous block or tool call",
        FoldAll "fold_all" ["O"] "" "Unfold or fold every tool call",
        Copy "copy" ["Y"] "copy" "Copy the block under the cursor, or else all",
    }
    Move {
        Down "down" ["j", "down"] "" "Move down",
        Up "up" ["k", "up"] "" "Move up",
        PageDown "page_down" ["pagedown", "ctrl-d"] "" "Move a page down",
        PageUp "page_up" ["pageup", "ctrl-u"] "" "Move a page up",
        Top "top" ["g", "home"] "" "Go to the top",
        Bottom "bottom" ["G", "end"] "" "Go to the end, and follow it",
        Open "open" ["enter"] "open" "Open what is selected, or unfold it",
    }
    Leaving {
        Detach "detach" ["d"] "" "Keep the runs going in the background",
    }
    Setup {
        EditSetup "edit_setup" ["e"] "" "Edit the settings before they are tried",
    }
    App {
        NextPane "next_pane" ["tab"] "pane" "Go to the next pane",
        PreviousPane "previous_pane" ["backtab"] "" "Go to the previous pane",
        Back "back" ["esc"] "back" "Go back one level",
        NextWaiting "next_waiting" [">", "ctrl-l"] "next" "Go to the next run that needs you",
        Palette "commands" [":"] "commands" "Find any action by name",
        Help "help" ["?", "f1"] "help" "List the keys",
        Hub "hub" [] "" "Carry out a delegation request that you paste",
        Pace "pace" [] "" "Choose the pace, and remember it",
        Theme "theme" [] "" "Choose a theme",
        Mouse "mouse" [] "" "Switch the mouse on or off",
        Stats "stats" [] "" "See how all runs went, and what they cost",
        Sandbox "sandbox" [] "" "See how the sandbox restricts commands",
        Setup "setup" [] "" "Work out how to install and test the project",
        Warnings "warnings" [] "" "Read what is wrong with agent, skill and team files",
        Suspend "suspend" ["ctrl-z"] "" "Suspend to the shell",
        Quit "quit" ["q", "ctrl-c"] "" "Quit",
    }
}

impl Action {
    pub fn spec(self) -> &'static ActionSpec {
        &ACTIONS[self as usize]
    }

    /// The key, if any, that the config can neither remove from this action nor give to another.
    pub fn fixed_key(self) -> Option<&'static str> {
        use Action::*;
        let is_fixed = matches!(self, Step | Continue | Pause | Yes | No | Help | Palette | Quit);
        self.spec().keys.first().copied().filter(|_| is_fixed)
    }
}

/// The actions of these scopes, in their order.
pub fn specs(scopes: &[Scope]) -> impl Iterator<Item = &'static ActionSpec> {
    scopes.iter().flat_map(|scope| ACTIONS.iter().filter(|spec| spec.scope == *scope))
}
