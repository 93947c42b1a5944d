//! Who can read and change what.

use harness_tui::store::RunId;
use harness_tui::store::memory::{
    AccessLevel, AgentIdentity, AgentMemory, Audience, Author, KeyQuery, LIFETIME,
};
use jiff::SignedDuration;

use super::*;

const OPEN: [AccessLevel; 4] =
    [AccessLevel::Agent, AccessLevel::Stage, AccessLevel::Team, AccessLevel::Project];

fn writer() -> AgentIdentity {
    AgentIdentity {
        run: RunId::random(),
        started: Timestamp::now(),
        team: "ours".into(),
        stage: 0,
        agent: "lead".into(),
    }
}

/// Other agents, each with the lowest level at which it can read what the writer stores.
fn others(writer: &AgentIdentity) -> [(AgentIdentity, u8); 5] {
    let run = |team: &str, hours| AgentIdentity {
        run: RunId::random(),
        started: writer.started + SignedDuration::from_hours(hours),
        team: team.into(),
        ..writer.clone()
    };
    [
        (AgentIdentity { agent: "peer".into(), ..writer.clone() }, 2),
        (AgentIdentity { agent: "judge".into(), stage: 1, ..writer.clone() }, 3),
        (run("ours", 1), 3),
        (run("ours", -1), 4),
        (run("theirs", 1), 4),
    ]
}

fn read(agent_memory: &AgentMemory) -> Vec<(u8, String)> {
    let entries = agent_memory.find(KeyQuery::Exactly("k"), 100).unwrap();
    assert_eq!(entries, agent_memory.find(KeyQuery::StartingWith(""), 100).unwrap());
    entries.into_iter().map(|entry| (entry.level, entry.value)).collect()
}

#[test]
fn what_an_agent_can_not_read_it_can_neither_notice_nor_change() {
    let writer = writer();
    for (other, lowest) in others(&writer) {
        let sandbox = Sandbox::new();
        let memory = Memory::of(&sandbox.layout());
        let (writer, other) = (memory.for_agent(writer.clone()), memory.for_agent(other));
        memory.set(&Author::Hub, &Audience::Hub, "k", "the hub's", None).unwrap();
        OPEN.into_iter().for_each(|level| writer.set("k", "first", level, LIFETIME).unwrap());
        let first = |level| (level, "first".to_owned());
        assert_eq!(read(&other), (lowest..=4).map(first).collect::<Vec<_>>());

        for level in OPEN {
            assert_eq!(other.delete("k", level).unwrap(), level.number() >= lowest);
            other.set("k", "second", level, LIFETIME).unwrap();
        }
        let mut kept = read(&writer);
        kept.retain(|(_, value)| value == "first");
        assert_eq!(kept, (1..lowest).map(first).collect::<Vec<_>>());
        assert!(other.delete("k", AccessLevel::Hub).is_err());
        assert_eq!(memory.find(KeyQuery::Exactly("k")).unwrap()[0].value, "the hub's");
    }
}

#[test]
fn the_hubs_and_the_operators_entries_are_neither_replaced_nor_shadowed() {
    for author in [Author::Hub, Author::Operator] {
        let sandbox = Sandbox::new();
        let memory = Memory::of(&sandbox.layout());
        let agent_memory = memory.for_agent(AgentIdentity { agent: "hub".into(), ..writer() });
        agent_memory.set("k", "planted", AccessLevel::Agent, LIFETIME).unwrap();
        memory.set(&author, &Audience::Project, "k", "fixed", None).unwrap();
        for level in OPEN {
            assert_has(
                &agent_memory.set("k", "other", level, LIFETIME).unwrap_err().to_string(),
                "stays so",
            );
            assert!(agent_memory.delete("k", level).is_err());
        }
        assert_eq!(read(&agent_memory), [(4, "fixed".into()), (1, "planted".into())]);
    }
}

#[test]
fn a_full_level_holds_up_nobody_else() {
    let sandbox = Sandbox::new();
    let writer = writer();
    let memory = Memory::of(&sandbox.layout());
    let set = |who: &AgentIdentity, key, level| {
        memory.for_agent(who.clone()).set(key, "v", level, LIFETIME)
    };
    set(&writer, "k", AccessLevel::Agent).unwrap();
    let file = std::fs::read_dir(sandbox.places().state.join("memory")).unwrap().next().unwrap();
    let fill = "WITH RECURSIVE n(i) AS (SELECT 2 UNION SELECT i + 1 FROM n WHERE i < 1000)
        INSERT INTO entries SELECT i, level, scope, since, author, fixed, written, expires, value
        FROM entries, n";
    rusqlite::Connection::open(file.unwrap().path()).unwrap().execute_batch(fill).unwrap();

    assert_has(&set(&writer, "new", AccessLevel::Agent).unwrap_err().to_string(), "1000 entries");
    set(&writer, "k", AccessLevel::Agent).unwrap();
    set(&writer, "new", AccessLevel::Stage).unwrap();
    set(&others(&writer)[0].0, "new", AccessLevel::Agent).unwrap();
}
